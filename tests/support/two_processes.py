"""Started by torchrun: each method runs, is stopped and resumes, in every process at once."""

import sys
from pathlib import Path

import torch

from mwp_harness.runs.execution.execute import execute_run
from mwp_harness.runs.execution.request import Request
from mwp_methods.training.trainer import Training

# Without dropout, and in batches of 15, so that the two shards are unequal.
OPTIONS = {"epochs": 2, "batch_size": 15, "dropout": 0, "checkpoint_seconds": 0}
NO_DROPOUT = {
    "graph2tree": {"graph_dropout": 0},
    "deduct": {"step_dropout": 0},
    "laptop": {"reader_dropout": 0},
}
PRETRAINING = {"key_dropout": 0, "pretrain_batch_size": 15, "pretrain_epochs": 2}


def build_request(name):
    options = OPTIONS | PRETRAINING if name == "mathsolver" else OPTIONS
    options = options | NO_DROPOUT.get(name, {})
    return Request(name, "demo", profile="smoke", options=options, limit=45, device="cpu")


def interrupt_every_stage_once():
    original_step, stopped = Training.step, set()

    def step(self, batch):
        key = self.checkpoints.latest.resolve()
        if self.trainer_state.step == 4 and key not in stopped:
            stopped.add(key)
            raise KeyboardInterrupt
        return original_step(self, batch)

    Training.step = step


if __name__ == "__main__":
    interrupt_every_stage_once()
    for name in sys.argv[1:]:
        while True:
            try:
                execute_run(build_request(name), Path("two", name))
                break
            except KeyboardInterrupt:
                torch.distributed.barrier()
    torch.distributed.barrier()
