"""Each `paper` profile, setting by setting, and what it must not do to a pretrained encoder."""

from pathlib import Path

import pytest
import torch
import transformers
from torch.testing import assert_close

from mwp_harness.runs.execution.request import Request, resolve_request
from mwp_methods import Training
from mwp_methods.nn.batching import inference_batches
from mwp_methods.training.checkpoints import Checkpoints
from mwp_methods.training.distributed import Machine
from support import models

GTS = {
    "encoder": "gru",
    "layers": 2,
    "frozen_layers": 0,
    "embedding_size": 128,
    "min_word_count": 5,
    "hidden_size": 512,
    "operator_size": 128,
    "dropout": 0.5,
    "beam": 5,
    "epochs": 80,
    "batch_size": 64,
    "optimizer": "adam",
    "encoder_lr": 1e-3,
    "decoder_lr": 1e-3,
    "weight_decay": 1e-5,
    "schedule": "halve",
    "halve_every": 20,
    "warmup": 0,
    "clip_norm": 0,
    "valid_every": 1,
    "precision": "auto",
}
BERT2TREE = GTS | {
    "encoder": "hfl/chinese-bert-wwm",
    "layers": 0,
    "hidden_size": 768,
    "optimizer": "adamw",
    "encoder_lr": 1e-5,
    "decoder_lr": 1e-4,
    "halve_every": 25,
    "batch_size": 8,
    "epochs": 100,
}
NO_TREE = {key: value for key, value in GTS.items() if key != "operator_size"}
PAPERS = {
    "gts": GTS,
    "graph2tree": GTS | {"graph_dropout": 0.3},
    "bert2tree": BERT2TREE,
    "mathsolver": BERT2TREE
    | {
        "scl_weight": 1,
        "tcl_weight": 1,
        "sr_weight": 1,
        "temperature": 0.07,
        "momentum": 0.999,
        "key_dropout": 0.2,
        "queue_size": 0,
        "pretrain_epochs": 10,
        "pretrain_batch_size": 8,
        "pretrain_lr": 1e-4,
    },
    "scl": GTS
    | {
        "encoder": "hfl/chinese-roberta-wwm-ext",
        "layers": 0,
        "hidden_size": 1024,
        "operator_size": 1024,
        "pruning_rate": 0.2,
        "alpha": 0.005,
        "mask_every_epoch": True,
        "optimizer": "adamw",
        "encoder_lr": 5e-5,
        "decoder_lr": 5e-5,
        "weight_decay": 0.01,
        "batch_size": 16,
        "schedule": "drop",
        "warmup": 2000,
    },
    "seq2seq": NO_TREE
    | {
        "hidden_size": 256,
        "dropout": 0.1,
        "encoder_lr": 5e-4,
        "decoder_lr": 5e-4,
        "batch_size": 8,
        "epochs": 50,
        "schedule": "flat",
    },
    "deduct": NO_TREE
    | {
        "encoder": "hfl/chinese-roberta-wwm-ext",
        "layers": 0,
        "hidden_size": 768,
        "beam": 1,
        "dropout": 0.1,
        "step_dropout": 0.1,
        "loss": "margin",
        "constants": 8,
        "epochs": 100,
        "optimizer": "adamw",
        "encoder_lr": 2e-5,
        "decoder_lr": 2e-5,
        "weight_decay": 0.01,
        "batch_size": 30,
        "schedule": "linear",
        "clip_norm": 1,
    },
}


@pytest.mark.parametrize("dataset", ["math23k", "ape210k", "svamp"])
@pytest.mark.parametrize("name", PAPERS)
def test_paper_profile_settings(name, dataset):
    expected = dict(PAPERS[name])
    if dataset == "svamp" and expected["encoder"] != "gru":
        expected["encoder"] = "FacebookAI/roberta-base"
    if (name, dataset) == ("scl", "ape210k"):
        expected["epochs"] = 50
    record = resolve_request(Request(name, dataset, profile="paper")).record
    assert {key: record.settings[key] for key in expected} == expected
    assert set(record.settings) - set(expected) <= set(record.at_default)


@pytest.fixture
def saved_encoders(demo):
    """Save an encoder as `pretrained`, and as `converted` with TensorFlow's transposed layout."""
    encoder = models.build_stage(models.build_settings("bert2tree"), demo.train).model.encoder
    model = transformers.BertModel(encoder.model.config)
    for directory in ("pretrained", "converted"):
        model.save_pretrained(directory)
        encoder.tokenizer.save_pretrained(directory)
    Path("converted/model.safetensors").unlink()
    weights = {
        k: v.t().contiguous().t() if "dense.weight" in k else v
        for k, v in model.state_dict().items()
    }
    torch.save(weights, "converted/pytorch_model.bin")


def test_transposed_weights_train_and_resume_as_plain_ones(mwp, saved_encoders, interrupt, demo):
    loaded = models.build_stage(
        models.build_settings("bert2tree", encoder="converted"), demo.train[:9]
    )
    assert not all(weight.is_contiguous() for weight in loaded.parameters())
    command = (
        "run bert2tree demo --profile smoke --limit 48 --set epochs=3 --set checkpoint_seconds=0"
    )
    mwp(command, "--set encoder=pretrained --out plain")
    interrupt(f"{command} --set encoder=converted --out resumed", "train", 4)
    mwp(command, "--set encoder=converted --out resumed")
    models.assert_same_run("plain", "resumed")


@pytest.mark.parametrize("name", ["gts", "bert2tree"])
def test_unused_embedding_rows_do_not_decay(saved_encoders, demo, name):
    """Under GTS's Adam too. Its L2 would move an unused row by the whole rate at each step."""
    settings = models.build_settings(
        name, "paper", encoder="pretrained", layers=1, hidden_size=16, encoder_lr=3e-3
    )
    stage = models.build_stage(settings, demo.train[:15])
    encoder = stage.model.encoder
    rare = torch.tensor(sorted(set(stage.items[14].text.ids) - set(stage.items[0].text.ids)))
    before = encoder.model.get_input_embeddings()(rare).detach()
    training = Training("train", stage, settings, models.build_context())
    for _ in range(40):
        training.step([0])
    assert_close(encoder.model.get_input_embeddings()(rare), before, rtol=1e-4, atol=0)


def test_hub_kernels_are_disabled(saved_encoders, demo, monkeypatch):
    requests = []
    record = lambda model, use_kernels, *more, **named: requests.append(use_kernels)  # noqa: E731
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", record)
    models.build_stage(models.build_settings("bert2tree", encoder="pretrained"), demo.train[:9])
    assert requests == [False]


def test_device_and_precision_are_per_fit(demo, monkeypatch):
    monkeypatch.setattr("mwp_methods.training.distributed.detect_best_device", lambda: "meta")
    monkeypatch.delenv("MWP_DEVICE")
    assert Machine("auto").device.type == "meta"
    for precision in ("bf16", "fp32"):
        context = models.build_context(precision)
        models.build_settings("bert2tree", epochs=1, precision=precision).fit(
            demo.train[:9], [], context
        )
        assert [context.report.hardware[key] for key in ("device", "precision")] == [
            "cpu",
            precision,
        ]


def test_gpu_decodes_in_larger_batches(monkeypatch):
    properties = type("Properties", (), {"total_memory": 16 << 30})
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    sizes = [len(next(inference_batches([32] * 5000, torch.device(d)))) for d in ("cpu", "cuda")]
    assert sizes == [64, 1024]


def test_slow_checkpoints_take_under_three_percent_of_time(monkeypatch):
    now, saving = [0.0], []

    def save_slowly(*arguments):
        now[0] += 20
        saving.append(20)

    monkeypatch.setattr("mwp_methods.training.checkpoints.time.monotonic", lambda: now[0])
    monkeypatch.setattr("mwp_methods.training.checkpoints.save_tensors", save_slowly)
    checkpoints = Checkpoints(Path(), "train", 120)
    for step in range(20_000):
        now[0] += 1
        if checkpoints.is_due(at_end_of_epoch=step % 50 == 0):
            checkpoints.save({}, {})
    assert 0.02 < sum(saving) / now[0] < 0.03
