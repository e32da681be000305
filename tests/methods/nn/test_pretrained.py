"""A pretrained model loads completely, or is refused with the cause."""

import json
import threading
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from mwp_harness import UserError
from mwp_methods import stock_model
from support import models

WEIGHTS = Path("saved/model.safetensors")
PICKLED_WEIGHTS = Path("saved/pytorch_model.bin")
EMBEDDINGS = "embeddings.word_embeddings.weight"


@pytest.fixture
def weights(demo):
    """The weights of a small BERT, which is in the directory `saved`."""
    encoder = models.build_stage(models.build_settings("bert2tree"), demo.train[:9]).model.encoder
    transformers.BertModel(encoder.model.config).save_pretrained("saved")
    encoder.tokenizer.save_pretrained("saved")
    return {name: tensor.clone() for name, tensor in load_file(WEIGHTS).items()}


def build_model(demo):
    return models.build_stage(
        models.build_settings("bert2tree", encoder="saved"), demo.train[:9]
    ).model


def test_prefixed_weights_are_refused(demo, weights):
    save_file({f"module.{name}": tensor for name, tensor in weights.items()}, WEIGHTS)
    with pytest.raises(UserError, match=r"37 of its 39 weights did not load, such as embeddings\."):
        build_model(demo)


def test_one_missing_weight_is_refused(demo, weights):
    del weights["encoder.layer.1.output.dense.weight"]
    save_file(weights, WEIGHTS)
    with pytest.raises(UserError, match=r"such as encoder\.layer\.1\.output\.dense\.weight"):
        build_model(demo)


def test_pooler_and_task_head_may_be_missing(demo, weights):
    save_file({name: tensor for name, tensor in weights.items() if "pooler" not in name}, WEIGHTS)
    assert build_model(demo).encoder.model.pooler is None
    model, *_ = stock_model(
        "saved", "model", lambda config: transformers.AutoModelForSequenceClassification
    )
    assert_close(model.get_input_embeddings().weight, weights[EMBEDDINGS])


def test_mismatched_embedding_table_is_refused(demo, weights):
    save_file(weights | {EMBEDDINGS: torch.zeros(7, 48)}, WEIGHTS)
    with pytest.raises(UserError, match=rf"\[7, 48\].*\[{len(weights[EMBEDDINGS])}, 48\]"):
        build_model(demo)


def test_tokenizer_larger_than_embedding_table_is_refused(demo, weights):
    save_file(weights | {EMBEDDINGS: torch.zeros(7, 48)}, WEIGHTS)
    config = Path("saved/config.json")
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"vocab_size": 7}))
    with pytest.raises(UserError, match="embedding table has 7 rows"):
        build_model(demo)


def test_missing_tokenizer_is_refused(demo, weights):
    for path in Path("saved").glob("tokenizer*"):
        path.unlink()
    with pytest.raises(UserError, match="tokenizer"):
        build_model(demo)


@pytest.mark.parametrize("path", [WEIGHTS, PICKLED_WEIGHTS], ids=str)
@pytest.mark.parametrize("content", ["half", "empty", "pointer"])
def test_unreadable_weights_file_is_named(demo, weights, path, content):
    if path == PICKLED_WEIGHTS:
        WEIGHTS.unlink()
        torch.save(weights, path)
    contents = {
        "half": path.read_bytes()[: path.stat().st_size // 2],
        "empty": b"",
        "pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    }
    path.write_bytes(contents[content])
    cause = "a Git LFS pointer" if content == "pointer" else "truncated or corrupt"
    with pytest.raises(UserError, match=f"{path} is {cause}"):
        build_model(demo)


def test_plan_reads_no_weights(demo, weights):
    WEIGHTS.unlink()
    settings = models.build_settings("bert2tree", encoder="saved", epochs=3)
    plan = settings.plan_training(demo.train[:9], models.build_context())
    assert (plan.encoder, plan.stages) == ("saved", {"train": 3})
    with pytest.raises(UserError, match="Cannot load the encoder 'saved'"):
        build_model(demo)


@pytest.mark.parametrize(("variable", "request_count"), [(None, 0), ("0", 1)])
def test_pickled_hub_weights_start_no_conversion(weights, monkeypatch, variable, request_count):
    """The Hub is replaced by the directory. With the variable at 0, transformers does convert."""
    from transformers import modeling_utils

    def find_cached_file(repository, filename, **options):
        return str(PICKLED_WEIGHTS) if filename == PICKLED_WEIGHTS.name else None

    class HubModel:
        @staticmethod
        def from_pretrained(name, **options):
            return transformers.BertModel.from_pretrained(
                "owner/model", local_files_only=True, **options
            )

    torch.save(weights, PICKLED_WEIGHTS)
    requests = []
    monkeypatch.setenv("DISABLE_SAFETENSORS_CONVERSION", variable or "")
    if variable is None:
        monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION")
    monkeypatch.setattr(modeling_utils, "cached_file", find_cached_file)
    monkeypatch.setattr(modeling_utils, "has_file", lambda *arguments, **options: False)
    monkeypatch.setattr(modeling_utils, "auto_conversion", lambda name, **_: requests.append(name))
    stock_model("saved", "encoder", lambda config: HubModel)
    for thread in threading.enumerate():
        if thread.name == "Thread-auto_conversion":
            thread.join()
    assert len(requests) == request_count
