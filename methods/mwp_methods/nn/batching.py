"""Length-bucketed batching, which minimizes padding."""

from collections.abc import Iterator, Sequence
from math import ceil

import numpy as np
import torch

_BATCHES_PER_POOL = 50


def make_training_batches(
    lengths: Sequence[int], batch_size: int, seed: int, epoch: int
) -> list[list[int]]:
    """Return an epoch's batches of indices. Their sizes differ by at most one.

    The problems are shuffled, sorted by length within pools and split; then the batches are
    shuffled.
    """
    generator = np.random.default_rng([seed, epoch])
    batches = np.array_split(generator.permutation(len(lengths)), ceil(len(lengths) / batch_size))
    length_array = np.asarray(lengths)
    sorted_batches: list[list[int]] = []
    for start in range(0, len(batches), _BATCHES_PER_POOL):
        pooled = batches[start : start + _BATCHES_PER_POOL]
        pool = np.concatenate(pooled)
        pool = pool[length_array[pool].argsort(kind="stable")]
        sorted_batches += (batch.tolist() for batch in np.array_split(pool, len(pooled)))
    return [sorted_batches[index] for index in generator.permutation(len(sorted_batches))]


def get_inference_token_limit(device: torch.device) -> int:
    """Return the tokens per batch that fit a CPU's cache or saturate an accelerator."""
    if device.type == "cuda":
        gibibytes = torch.cuda.get_device_properties(device).total_memory >> 30
        return int(2048 * min(max(gibibytes, 1), 32))
    return 2048 if device.type == "cpu" else 8192


def inference_batches(lengths: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, shortest first, sized for `device`."""
    token_limit = get_inference_token_limit(device)
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > token_limit:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
