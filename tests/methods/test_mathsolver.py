import copy
import json
from collections import deque
from math import exp, log
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from mwp_methods import Training
from mwp_methods.mathsolver import TCDP, Queue, compute_problem_vectors
from mwp_methods.training.distributed import Machine
from support import models, read_lines

SHORT = "demo --profile smoke --limit 45 --set epochs=1"


def build_pretraining(train, **options):
    settings = models.build_settings("mathsolver", **options)
    student, teacher = (
        settings.build_model(train, models.build_context()).encoder for _ in range(2)
    )
    for weight in teacher.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return TCDP(student, teacher, train, settings, Machine("cpu")), teacher


def embed_text(encoder, text):
    mean = encoder([text]).states[0].mean(0)
    return mean / mean.norm()


def compute_reference_contrast(vector, template, queue):
    similarities = [(exp(float(vector @ key) / 0.07), key_template) for key, key_template in queue]
    total = sum(similarity for similarity, _ in similarities)
    positives = [
        similarity for similarity, key_template in similarities if key_template == template
    ]
    return -sum(log(similarity / total) for similarity in positives) / len(positives)


@pytest.mark.parametrize("weights", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.5, 2, 3)])
@pytest.mark.parametrize("encoder", ["tiny", "gru"])
@torch.no_grad()
def test_losses_match_paper(demo, encoder, weights):
    train, batch = demo.train[:20], [3, 14, 0, 15]
    options = dict(zip(("scl_weight", "tcl_weight", "sr_weight"), weights, strict=True))
    stage, teacher = build_pretraining(train, encoder=encoder, key_dropout=0, **options)
    stage.precompute(models.build_store())
    stage.eval().start()
    texts, templates = stage.texts, [example.template for example in train]
    initial = copy.deepcopy(stage.student)
    for weight in stage.student.parameters():
        weight += 0.05 * torch.randn_like(weight)

    filled = torch.randperm(20, generator=torch.Generator().manual_seed(0)).tolist()
    Q_m = deque([(embed_text(initial, texts[i]), templates[i]) for i in filled + batch], maxlen=20)
    Q_t = [
        (embed_text(teacher, text), template)
        for text, template in zip(texts, templates, strict=True)
    ]
    L_scl, L_tcl = (
        sum(
            compute_reference_contrast(embed_text(stage.student, texts[i]), templates[i], Q)
            for i in batch
        )
        / 4
        for Q in (Q_m, Q_t)
    )
    differences = [
        stage.student([texts[i]]).states[0] - teacher([texts[i]]).states[0] for i in batch
    ]
    L_sr = float(torch.cat(differences).square().mean())
    expected = weights[0] * L_scl + weights[1] * L_tcl + weights[2] * L_sr
    assert float(next(stage.losses(batch))) == pytest.approx(expected, rel=1e-4)


def test_momentum_encoder_updates_after_step(demo):
    stage, _ = build_pretraining(demo.train[:20], momentum=0.9)
    stage.precompute(models.build_store())
    stage.start()
    before = copy.deepcopy(stage.momentum_encoder)
    Training("pretrain", stage, stage.method, models.build_context()).step([0, 1, 2])
    modules = before, stage.student, stage.momentum_encoder
    for old, student, new in zip(*(module.parameters() for module in modules), strict=True):
        assert not torch.equal(old, student) or not old.any()
        assert_close(new, 0.9 * old + 0.1 * student)


def test_queue_is_fifo():
    queue, reference, pushed = Queue(5, 1), deque(maxlen=5), 0
    for count in (5, 2, 4, 1, 7, 3):
        numbers = torch.arange(pushed, pushed := pushed + count)
        queue.push(numbers.float().unsqueeze(1), numbers)
        reference.extend(numbers.tolist())
        assert sorted(queue.templates.tolist()) == [*reference]
        assert queue.keys[:, 0].tolist() == queue.templates.tolist()


@pytest.mark.parametrize("encoder", ["tiny", "gru"])
def test_pretraining_clusters_templates(demo, encoder):
    stage, _ = build_pretraining(demo.train[:300], encoder=encoder, tcl_weight=0, sr_weight=0)
    texts = stage.student.read([example.problem for example in demo.valid])
    same = torch.tensor([[a.template == b.template for a in demo.valid] for b in demo.valid])

    def compute_margin():
        vectors = compute_problem_vectors(stage.student.eval()(texts)).detach()
        cosines = vectors @ vectors.T
        return cosines[same].mean() - cosines[~same].mean()

    before = compute_margin()
    Training("pretrain", stage, stage.method, models.build_context()).run()
    assert compute_margin() > before + 0.2


def test_external_teacher_equals_internal_and_adds_cost(mwp):
    mwp("run bert2tree", SHORT, "--out teacher")
    record = Path("teacher/run.json")
    spent = {"seconds": {"train": 1000, "decode": 1}, "hardware": {"device": "a GPU"}}
    record.write_text(json.dumps(json.loads(record.read_bytes()) | spent))
    mwp("run mathsolver", SHORT, "--out external --set teacher=teacher")
    mwp("run mathsolver", SHORT, "--out internal")
    external, internal = (
        json.loads(Path(run, "run.json").read_bytes()) for run in ("external", "internal")
    )
    assert [p["loss"] for p in external["curve"]] == [p["loss"] for p in internal["curve"][1:]]
    assert read_lines("external/predictions.jsonl") == read_lines("internal/predictions.jsonl")
    assert external["seconds"]["train"] > 1000
    assert [hardware["device"] for hardware in external["notes"]["earlier_hardware"]] == ["a GPU"]
    assert "other problems" in mwp.expect_error(
        "run mathsolver", SHORT, "--set teacher=teacher --limit 9"
    )
