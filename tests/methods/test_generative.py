"""Real pretrained models, of both kinds. The tiny one goes through every method's tests."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from mwp_harness import Example, UserError, load_solver
from mwp_harness.problems.english import read_english
from mwp_harness.toolkit import parse
from support import ROBERTA, models, write_lines

PROBLEMS = [
    read_english("1", "Bo has 3 figs and gets 4."),
    read_english("2", "A square has sides of 5. What is its area?"),
]
EQUATIONS = ["3+4", "5^2"]
TREES = list(map(parse, EQUATIONS))


def build_generator(name, **options):
    train = [Example(p, e, ()) for p, e in zip(PROBLEMS, EQUATIONS, strict=True)]
    return models.build_settings("generative", model=name, **options).build_model(
        train, models.build_context()
    )


def test_t5_targets_and_loss_match_transformers(pretrained):
    model = build_generator(pretrained("google/flan-t5-small")).eval()
    items = model.read(PROBLEMS, TREES)
    assert [
        model.tokenizer.decode(item.target, skip_special_tokens=True).strip() for item in items
    ] == ["n0 + n1", "n0 ** 2"]
    with torch.no_grad():
        expected = [
            model.model(torch.tensor([i.source]), labels=torch.tensor([i.target])).loss
            * len(i.target)
            for i in items
        ]
        assert model.loss(items).item() == pytest.approx(sum(expected).item(), rel=1e-4)


def test_stored_t5_loads_every_weight(pretrained, mwp):
    """Flan-T5's output layer is not its embeddings, though a T5 made from its config has it so."""
    record = {"text": "Bo has 3 figs and gets 4.", "equation": "3+4", "answer": 7}
    for split in ("train", "test"):
        write_lines(f"custom/{split}.jsonl", [record])
    name = pretrained("google/flan-t5-small")
    mwp(f"run generative custom --profile cpu --out run --set model={name} --set epochs=1")
    loaded = load_solver("run").solver.model.state_dict()
    stored = load_file("run/model/weights.safetensors")
    assert "model/model.lm_head.weight" in stored
    assert all(loaded[key.removeprefix("model/")].equal(stored[key]) for key in stored)


def test_causal_model_with_tied_weights_learns_and_loads(pretrained, mwp):
    name = pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 8,
    }
    config = AutoConfig.from_pretrained(name, num_hidden_layers=1, **sizes)
    for part in (AutoModelForCausalLM.from_config(config), AutoTokenizer.from_pretrained(name)):
        part.save_pretrained("causal")
    lines = [
        {"text": "Add 3 to 4.", "equation": "3+4", "answer": 7},
        {"text": "What is twice as much as 9 in all?", "equation": "9*2", "answer": 18},
    ]
    for split in ("train", "test"):
        write_lines(f"custom/{split}.jsonl", lines)
    options = "--set model=causal --set epochs=70 --set decoder_lr=0.03 --set precision=fp32"
    assert (
        mwp.json("run generative custom --profile smoke --out run", options)["answer_correct"] == 2
    )
    assert mwp.json("solve run", ["Add 5 to 6."])["answer"] == ["11"]


def test_encoder_only_model_is_refused(pretrained):
    with pytest.raises(UserError, match="cannot write"):
        build_generator(pretrained(ROBERTA))
