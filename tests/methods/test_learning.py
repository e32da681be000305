"""Each method end to end: it learns, and loads again from its run directory alone."""

import json
import os
import shutil
import sys

import pytest
import torch

from mwp_harness import load_solver
from mwp_methods import Training
from support import BERT, MINILM, models, read_lines, run_program

RELOAD = """import json, sys, mwp_harness as mwp
problems = [each.problem for each in mwp.load_dataset("demo").test][: int(sys.argv[2])]
print(json.dumps(mwp.load_solver(sys.argv[1])(problems)))
"""


def check_reloads(run):
    stored = [line["prediction"] for line in read_lines(f"{run}/predictions.jsonl")]
    shutil.move(run, "moved")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": "empty", "HF_HUB_CACHE": "empty"}
    assert (
        json.loads(run_program(sys.executable, "-c", RELOAD, "moved", len(stored), env=offline))
        == stored
    )


@pytest.mark.parametrize("name", models.METHODS)
def test_learns_demo_set_and_reloads(mwp, demo, name):
    baseline = mwp.json("run majority demo")["answer_correct"]
    assert mwp.json(f"run {name} demo --profile smoke --out run")["answer_correct"] > 2.5 * baseline
    text = "一批画册原价800元，降价１５％后是多少元？"
    solved = mwp.json("solve run --candidates", [text])
    assert (solved["quantities"], solved["answer"]) == (["800", "3/20"], ["680"])
    assert solved["expression"] == solved["candidates"][0]["expression"] == "800*(1-15%)"
    assert solved["steps"] == (["1-15% = 17/20", "800*(1-15%) = 680"] if name == "deduct" else [])
    assert "└─ 15%" in mwp("solve run", [text])
    stored = [line["prediction"] for line in read_lines("run/predictions.jsonl")]
    assert (
        load_solver(shutil.move("run", "moved"))([example.problem for example in demo.test])
        == stored
    )


@pytest.mark.parametrize("encoder", ["gru", MINILM])
def test_run_reloads_offline_in_new_process(mwp, pretrained, encoder):
    encoder = encoder if encoder == "gru" else pretrained(encoder)
    settings = f"--set encoder={encoder} --set layers=1 --set epochs=1"
    mwp("run scl demo --profile cpu --limit 30 --out run", settings)
    check_reloads("run")


@pytest.mark.parametrize(
    "name", ["cm17k --protocol lowres", "ape210k --protocol lowres", "hmwp --fold 0", "svamp"]
)
@pytest.mark.parametrize("method", ["gts --set epochs=1", "majority", "retrieval"])
def test_runs_on_real_data(mwp, data_dir, name, method):
    options = "--profile smoke --limit 100 --split valid --data-dir"
    result = mwp.json("run", method, name, options, data_dir)
    assert result["n"] == 100
    assert result["failures"].get("unparsable", 0) <= 2  # a baseline may copy an odd gold


def test_step_at_paper_size_lowers_loss(pretrained, demo):
    settings = models.build_settings("bert2tree", "paper", encoder=pretrained(BERT))
    stage = models.build_stage(settings, demo.train[:2]).eval()
    training = Training("train", stage, settings, models.build_context())
    assert training.step([0, 1]) > training.step([0, 1])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("name", models.METHODS)
def test_learns_on_cuda(name):
    command = f"-m mwp_harness run {name} demo --profile smoke --device cuda --set precision=bf16"
    assert (
        json.loads(run_program(sys.executable, *command.split(), "--json"))["answer_correct"] > 100
    )


@pytest.mark.parametrize("name", models.METHODS)
def test_runs_on_english_with_no_option(mwp, data_dir, name):
    result = mwp.json(
        f"run {name} mawps --fold 1 --profile smoke --limit 40 --set epochs=1 --data-dir", data_dir
    )
    allowed = {"wrong_value", "undefined"}
    if name == "generative":
        allowed |= {"missing", "underdetermined"}
    assert (result["n"], result["failures"].keys() - allowed) == (40, set())
