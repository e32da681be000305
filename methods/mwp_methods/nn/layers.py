"""Layers and tensor helpers that the encoders and decoders share."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

IMPOSSIBLE = -1e9
"""The logit of a masked choice. Unlike -inf, it keeps 0 * log 0 at 0."""


class Dropout(nn.Dropout):
    """Dropout with a faster CPU path, which draws four mask values per 64-bit random number."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        count = input.numel()
        random = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        kept = random.numpy().view(np.int16)[:count] >= int(self.p * 2**16) - 2**15
        # In the input's dtype: an fp32 mask would promote all later bf16 operations.
        mask = torch.from_numpy(kept.view(np.uint8)).to(input.dtype).mul_(1 / (1 - self.p))
        return input * mask.view(input.shape)


def use_fast_dropout(model: nn.Module) -> None:
    """Replace every `nn.Dropout` in `model` by `Dropout`, in place."""
    for module in list(model.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Dropout:
                setattr(module, name, Dropout(child.p))


class Gate(nn.Module):
    """Gate(x) = tanh(Lin x) * sigmoid(Lin' x), with both maps in one matrix."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, 2 * outputs)

    def forward(self, *parts: Tensor) -> Tensor:
        value, gate = self.linear(torch.cat(parts, -1)).chunk(2, -1)
        return torch.tanh(value) * torch.sigmoid(gate)


def full_precision(device: torch.device) -> torch.autocast:
    """Return a context that disables autocast, for recurrences and small matmuls."""
    return torch.autocast(device.type, enabled=False)


def indices(values: ArrayLike, device: torch.device) -> Tensor:
    """Return `values` as an int64 tensor on `device`."""
    return torch.from_numpy(np.array(values, dtype=np.int64)).to(device)


def send(device: torch.device, *tables: ArrayLike) -> list[Tensor]:
    """Return `tables` as int64 tensors on `device`, with a single host-to-device copy."""
    arrays = [np.asarray(table, dtype=np.int64) for table in tables]
    parts = indices(np.concatenate(arrays, axis=None), device).split([a.size for a in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]


def padded(rows: Sequence[Sequence[int]], filler: int) -> list[list[int]]:
    """Return `rows` right-padded with `filler` to the length of the longest."""
    width = max(map(len, rows))
    return [[*row, *[filler] * (width - len(row))] for row in rows]
