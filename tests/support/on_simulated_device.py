"""A script that trains, interrupts, resumes, loads and runs each named method on the device."""

import json
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import torch

from mwp_harness import UserError, load_dataset, load_solver
from mwp_harness.runs.execution.execute import execute_run
from mwp_harness.runs.execution.request import Request
from mwp_methods.nn.layers import Gate
from mwp_methods.training.trainer import Training
from support import simulated_device

TEXT = "每箱装24个篮球，5箱一共装多少个？"


def run_lifecycle(name, directory, **options):
    """Return the run's results, with the maximum transfer counts of any step."""
    options |= {"epochs": 2, "checkpoint_seconds": 0}
    if name == "mathsolver":
        options["pretrain_epochs"] = 2
    request = Request(name, "demo", profile="smoke", options=options, limit=20)
    original_step, stopped_stages, max_counts = Training.step, set(), Counter()

    def step(self, batch):
        nonlocal max_counts
        if self.trainer_state.step == 3 and self.name not in stopped_stages:
            stopped_stages.add(self.name)
            raise KeyboardInterrupt
        simulated_device.COUNTS.clear()
        loss = original_step(self, batch)
        max_counts |= simulated_device.COUNTS
        return loss

    Training.step, run = step, None
    while run is None:
        with suppress(KeyboardInterrupt):
            run = execute_run(request, Path(directory))
    Training.step = original_step
    solver = load_solver(directory)
    problems = [example.problem for example in load_dataset("demo").test[:20]]
    return {
        "devices": [run.record.hardware["device"], solver.solver.model.device.type],
        "stops": len(stopped_stages),
        "losses": [point.loss for point in run.record.curve],
        "reloads": solver(problems) == [row.prediction for row in run.score.rows],
        "solved": solver.candidates(TEXT)[0].expression,
        **max_counts,
    }


def inject_error(error_name):
    """Patch in a device error that goes unnoticed on the CPU."""
    errors = {
        "host tensor": lambda x: x + torch.zeros(x.shape[-1]),
        "host index": lambda x: x.index_select(0, torch.arange(len(x))),
        "numpy": lambda x: x + x.detach().numpy().sum(),
        "host mask": lambda x: x.masked_fill(torch.zeros(x.shape, dtype=torch.bool), 0),
    }
    Gate.forward = lambda self, *parts: errors[error_name](original_forward(self, *parts))


if __name__ == "__main__":
    original_forward, results = Gate.forward, {}
    with simulated_device.install_device():
        for number, case in enumerate(sys.argv[1:]):
            name, *pairs = case.split(",")
            options = dict(pair.split("=") for pair in pairs)
            if error_name := options.pop("error", None):
                inject_error(error_name)
            step = Training.step
            try:
                results[case] = run_lifecycle(name, f"run{number}", **options)
            except UserError as error:
                if not error_name:
                    raise
                results[case] = str(error)
            Gate.forward, Training.step = original_forward, step
    print(json.dumps(results))
