"""The encoder that keeps its frozen layers' output. Its reference is transformers' own pass."""

from pathlib import Path

import pytest
import torch
import transformers
from torch.testing import assert_close

from mwp_harness import UserError
from mwp_harness.problems.english import read_english
from mwp_methods.encoders.cached import CachedEncoder
from mwp_methods.encoders.transformer import TransformerEncoder
from mwp_methods.scl import SelfCompetition, get_weight_matrices
from support import MINILM, ROBERTA, example, models

CACHED = {"frozen_layers": 1, "cache_frozen": True}
OPTIONS = "--profile smoke --limit 48 --set frozen_layers=1 --set cache_frozen=true"
LONG = example("从前" * 150 + "有3个和4个", "3+4", "7")


@pytest.mark.parametrize("name", ["tiny", MINILM, ROBERTA])
def test_states_and_gradients_match_uncached_model(pretrained, demo, name):
    train = [*demo.train[:5], LONG] if name == "tiny" else demo.train[:5]
    name = name if name == "tiny" else pretrained(name)
    plain, cached = (
        models.build_settings("bert2tree", encoder=name, frozen_layers=1, cache_frozen=cache)
        .build_model(train, models.build_context())
        .encoder.eval()
        for cache in (False, True)
    )
    cached.marks.requires_grad_(False).weight.zero_()
    texts = plain.read([example.problem for example in train])
    expected = plain(texts)
    weights = torch.randn_like(expected.states) * expected.mask.unsqueeze(2)
    gradients = models.compute_gradients(
        (expected.states * weights).sum() + expected.root.sum(), plain
    )
    for inputs, tolerance in (
        (texts, 1e-4),
        (cached.precompute(texts, models.build_store()), 2e-3),
    ):
        actual = cached(inputs)
        actual_gradients = models.compute_gradients(
            (actual.states * weights).sum() + actual.root.sum(), cached
        )
        pairs = (
            (actual.states[actual.mask], expected.states[expected.mask]),
            (actual_gradients, gradients),
        )
        for first, second in (*pairs, (actual.root, expected.root)):
            assert (first - second).norm() < tolerance * second.norm()


def test_step_skips_frozen_layers(demo):
    stage = models.build_stage(models.build_settings("bert2tree", **CACHED), demo.train[:9]).train()
    stage.precompute(models.build_store())
    ran = []
    for index, layer in enumerate(stage.model.encoder.model.encoder.layer):
        layer.output.register_forward_hook(lambda *_, index=index: ran.append(index))
    next(stage.losses([0, 1]))
    assert ran == [1]


@pytest.mark.parametrize("name", ["bert2tree", "mathsolver", "scl", "scl --set gru_layers=1"])
def test_resume_is_exact(mwp, interrupt, name):
    models.assert_resumes(mwp, interrupt, f"run {name} demo {OPTIONS} --set epochs=2", "train")


def test_loaded_model_has_frozen_layers(demo):
    settings, context = (
        models.build_settings("bert2tree", epochs=1, **CACHED),
        models.build_context(),
    )
    trained = settings.fit(demo.train[:9], [], context)
    problems = [example.problem for example in demo.test[:5]]
    assert_close(settings.load(context).embed(problems), trained.embed(problems))


def test_scl_masks_only_trainable_weights_and_trains_rank_tokens(demo):
    stage = models.build_stage(
        models.build_settings("scl", **CACHED), demo.train[:9], SelfCompetition
    )
    assert not any("layer:0" in name for name in get_weight_matrices(stage.model))
    next(stage.losses([0, 1])).backward()
    learned = stage.model.encoder.marks.weight.grad.abs().sum(1) > 0
    assert learned[:3].tolist() == [False, True, True]


def test_teacher_with_other_frozen_layers_is_refused(mwp):
    mwp(f"run bert2tree demo {OPTIONS} --set epochs=1 --set frozen_layers=2 --out teacher")
    refusal = mwp.expect_error(f"run mathsolver demo {OPTIONS} --set teacher=teacher")
    assert "differs from the student in frozen_layers" in refusal


def test_uncacheable_encoder_is_refused(demo):
    with pytest.raises(UserError, match="needs frozen_layers"):
        models.build_settings("bert2tree", cache_frozen=True)
    train = demo.train[:9]
    tokenizer = models.build_stage(
        models.build_settings("bert2tree"), train
    ).model.encoder.tokenizer
    config = transformers.DistilBertConfig(vocab_size=len(tokenizer), dim=12, n_layers=2)
    for part in (tokenizer, transformers.DistilBertModel(config)):
        part.save_pretrained("other")
    with pytest.raises(UserError, match="other is a distilbert"):
        models.build_stage(models.build_settings("bert2tree", encoder="other", **CACHED), train)


def test_uncased_tokens_are_position_independent(pretrained):
    problem = read_english("1", "Julia has 3 . Julia")
    settings = models.build_settings(
        "bert2tree", encoder=pretrained(ROBERTA), layers=1, uncased=True
    )
    encoder = TransformerEncoder.build([problem], 1, settings)
    (text,) = encoder.read([problem])
    expected = encoder.tokenizer(" julia has no . julia")["input_ids"]
    expected[text.positions[0]] = encoder.first_number_id
    assert text.ids == expected


def test_mathsolver_stages_share_cache(mwp, interrupt, monkeypatch):
    read, original_method = [], CachedEncoder.compute_frozen_states
    monkeypatch.setattr(
        CachedEncoder,
        "compute_frozen_states",
        lambda self, texts: read.append(len(texts)) or original_method(self, texts),
    )
    command = f"run mathsolver demo {OPTIONS} --set epochs=2 --set checkpoint_seconds=0 --out run"
    interrupt(command, "train", 2)
    assert read == [48, 48]  # train and valid
    for path in Path("run/checkpoints").glob("states-*"):
        path.write_bytes(path.read_bytes()[:-2] + b"no")
    mwp(command)
    assert read == [48] * 4
