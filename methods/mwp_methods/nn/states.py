"""References to frozen hidden states that are cached on disk."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np
from safetensors import safe_open
from torch import Tensor

T = TypeVar("T")


class StoredStates(NamedTuple):
    """The row range of one text in a cache file. It is read on demand."""

    path: Path
    start: int
    stop: int

    def load(self) -> Tensor:
        return self.load_batch([self])[0]

    @staticmethod
    def load_batch(batch: Sequence["Tensor | StoredStates"]) -> list[Tensor]:
        """Return the states of `batch` in fp32, opening each file once."""
        paths = {states.path for states in batch if isinstance(states, StoredStates)}
        loaded = list(batch)
        for path in paths:
            with safe_open(path, "pt") as file:
                table = file.get_slice("read/states")
                for index, states in enumerate(batch):
                    if isinstance(states, StoredStates) and states.path == path:
                        loaded[index] = table[states.start : states.stop].float()
        return [cast("Tensor", states).float() for states in loaded]


class Store(Protocol):
    """The cache of frozen hidden states that `Stage.precompute` receives."""

    def __call__(
        self,
        name: str,
        texts: Sequence[T],
        lengths: Sequence[int],
        compute: Callable[[Sequence[T]], list[Tensor]],
    ) -> list[StoredStates]:
        """Cache the output of `compute` for `texts` under `name`, unless it is cached."""


def name_states(weights: Iterable[Tensor], texts: Iterable[Sequence[int]]) -> str:
    """Return a `Store` key: the checksums of `weights` and of the token ids in `texts`."""
    weight_checksum = text_checksum = 0
    for weight in weights:
        weight_checksum = zlib.crc32(
            weight.detach().cpu().contiguous().numpy().data, weight_checksum
        )
    for ids in texts:
        text_checksum = zlib.crc32(np.array([len(ids), *ids]).data, text_checksum)
    return f"states-{weight_checksum:08x}{text_checksum:08x}-"
