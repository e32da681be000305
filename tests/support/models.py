"""Small models and stages, built as a run builds them."""

import json
import os
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from mwp_harness import Context
from mwp_harness.plugins.registry import list_plugins
from mwp_harness.runs.execution.request import Request, resolve_request
from mwp_methods.training.distributed import Machine
from mwp_methods.training.state_store import StateStore
from mwp_methods.training.supervised import Supervised
from support import ROOT, example, run_program

METHODS = [plugin.name for plugin in list_plugins() if plugin.module.startswith("mwp_methods.")]
SYSTEMS = [
    example(f"和是{a}，差是{b}", f"x+y={a};x-y={b}", str((a + b) / 2), str((a - b) / 2), id=f"s{a}")
    for a, b in ((10, 2), (30, 8))
]
REPEATS = [example("甲有5个，乙有5个，丙有1个", "(5+5)*1-1", "9", id="repeats")]


def build_settings(name, profile="smoke", dataset="demo", **options):
    return resolve_request(Request(name, dataset, profile=profile, options=options)).method


def build_context(directory="."):
    return Context(0, "cpu", Path(directory, "model"), Path(directory, "checkpoints"))


def build_store(directory="."):
    return StateStore(Machine("cpu"), build_context(directory))


def build_stage(settings, train, stage_class=Supervised, valid=()):
    model = settings.build_model(train, build_context())
    return stage_class(model, train, valid, settings, settings.machine(build_context()))


def compute_gradients(loss, module):
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in gradients])


def run_on_simulated_device(*cases):
    """See on_simulated_device.py."""
    command = sys.executable, "-m", "support.on_simulated_device", *cases
    return json.loads(run_program(*command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}))


def assert_same_run(first, second):
    weights = [load_file(f"{run}/model/weights.safetensors") for run in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    curves = [json.loads(Path(run, "run.json").read_bytes())["curve"] for run in (first, second)]
    for actual, expected in zip(*curves, strict=True):
        assert actual | {"seconds": 0} == expected | {"seconds": 0}


def assert_resumes(mwp, interrupt, command, stage):
    """Run `command` into `uninterrupted`, and into `stopped` with an interrupt in `stage`."""
    command += " --set checkpoint_seconds=0 --out"
    mwp(command, "uninterrupted")
    interrupt(f"{command} stopped", stage, 4)
    mwp(command, "stopped")
    assert_same_run("uninterrupted", "stopped")
