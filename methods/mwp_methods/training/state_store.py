"""The disk cache of frozen hidden states, in a run's checkpoint directory."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import torch
from torch import Tensor

from mwp_harness import Context
from mwp_methods.nn.states import StoredStates
from mwp_methods.training.distributed import Machine
from mwp_methods.training.serialization import CorruptFileError, load_tensors, save_tensors

T = TypeVar("T")
_TEXTS_PER_FILE = 1000


class StateStore:
    """A `Store` that shards the files over the processes, and computes only missing ones."""

    def __init__(self, machine: Machine, context: Context) -> None:
        self.machine, self.context = machine, context
        self.cached_seconds = 0.0
        """The time that a previous attempt spent on the files that were reused."""

    def __call__(
        self,
        name: str,
        texts: Sequence[T],
        lengths: Sequence[int],
        compute: Callable[[Sequence[T]], list[Tensor]],
    ) -> list[StoredStates]:
        parts = [
            (
                self.context.checkpoint_dir / f"{name}{offset}.safetensors",
                slice(offset, offset + _TEXTS_PER_FILE),
            )
            for offset in range(0, len(texts), _TEXTS_PER_FILE)
        ]
        local_parts = self.machine.get_shard(parts)
        with self.context.progress("read", len(local_parts), 0) as advance:
            for completed_count, (path, part) in enumerate(local_parts, 1):
                try:
                    self.cached_seconds += load_tensors(path)[1]["seconds"]
                except CorruptFileError:
                    started = self.machine.read_clock()
                    with torch.no_grad(), self.machine.autocast():
                        states = compute(texts[part])
                    metadata = {"seconds": self.machine.read_clock() - started}
                    save_tensors(path, {"read": {"states": torch.cat(states)}}, metadata)
                advance(completed_count, "")
        self.machine.wait_for_all_processes()
        return [
            StoredStates(path, *rows)
            for path, part in parts
            for rows in pairwise(accumulate(lengths[part], initial=0))
        ]
