"""Device selection, precision, and communication between the processes of a run."""

import atexit
import copy
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, distributed, nn

from mwp_harness import UserError
from mwp_harness.toolkit import EARLIER_HARDWARE, Report, processes
from mwp_methods.nn.matmul import GRU_IN_BF16

T = TypeVar("T")
_PROCESS_GROUP_TIMEOUT = timedelta(days=7)
"""Timeout for collective operations. A rank can block while another trains an ensemble member."""
_log = logging.getLogger(__name__)


def detect_best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def resolve_device(name: str) -> str:
    """Return the device type for `name`, which may be `auto`. Raise `UserError` if it is absent."""
    if name not in ("auto", "cpu", detect_best_device()):
        raise UserError(f"This machine has no {name} device. Use --device cpu or --device auto.")
    if name == "auto" and (requested := os.environ.get("MWP_DEVICE", "auto")) != "auto":
        return resolve_device(requested)
    device = detect_best_device() if name == "auto" else name
    if device == "mps" and processes()[1] > 1:  # gloo cannot sum its tensors
        if name == "mps":
            raise UserError("Several processes cannot train on mps. Use one, or --device cpu.")
        return "cpu"
    return device


def _has_native_bf16(device: torch.device) -> bool:
    """Return True if `device` has bf16 instructions. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and bool(has_instructions())


@contextmanager
def fast_kernels() -> Iterator[None]:
    """Decorator for `fit` that sets torch's global performance flags, and restores them on exit."""
    flushes_denormals, uses_cudnn_attention = (
        sys.float_info.min / 2 == 0,
        torch.backends.cuda.cudnn_sdp_enabled(),
    )
    torch.set_flush_denormal(True)
    # cuDNN's attention makes a new plan for each shape, and our batches have many shapes.
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushes_denormals)
        torch.backends.cuda.enable_cudnn_sdp(uses_cudnn_attention)


def _select_backend(device: torch.device) -> str:
    """Return the backend for `device`: NCCL needs one GPU per process, and gloo does not."""
    local_world_size = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    has_dedicated_gpu = device.type == "cuda" and local_world_size <= torch.cuda.device_count()
    return "cpu:gloo,cuda:nccl" if has_dedicated_gpu else "gloo"


def _join_process_group(device: torch.device) -> tuple[int, int]:
    """Initialize the process group if necessary. Return the rank and the world size."""
    if processes()[1] == 1:
        return 0, 1
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    if not distributed.is_initialized():
        distributed.init_process_group(_select_backend(device), timeout=_PROCESS_GROUP_TIMEOUT)
        atexit.register(
            lambda: distributed.is_initialized() and distributed.destroy_process_group()
        )
    return distributed.get_rank(), distributed.get_world_size()


@dataclass
class MicroBatch:
    """One of the `count` parts of a process's shard, under gradient accumulation."""

    index: int = 0
    count: int = 1
    is_used: bool = False
    """True once the stage has restricted its batch to this part."""


class Machine:
    """The distributed context: device, precision, rank and world size.

    It keeps no global state except the process group.
    """

    def __init__(
        self, device: str, precision: str = "fp32", autocasts: bool = True, *, join: bool = True
    ) -> None:
        """Resolve `device` and, if `join` is true, join the run's process group.

        If `autocasts` is false, bf16 applies only to the matmuls of the CPU GRU and of Muon.
        """
        self.autocasts = autocasts
        self.device = torch.device(resolve_device(device))
        self.rank, self.world_size = _join_process_group(self.device) if join else (0, 1)
        self.micro_batch = MicroBatch()
        if self.device.type == "cuda":
            self.device = torch.device("cuda", torch.cuda.current_device())
        self.bf16 = precision == "bf16" or (precision == "auto" and _has_native_bf16(self.device))
        self.wait_for_all_processes()  # until rank 0 has prepared the run directory

    def describe(self) -> dict[str, str | int]:
        """Return the hardware fields of the run's record."""
        cuda = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(self.device) if cuda else self.device.type,
            "threads": torch.get_num_threads(),
            "processes": self.world_size,
            "precision": "bf16" if self.bf16 else "fp32",
        }

    def record_previous_hardware(self, hardware: Mapping[str, Any], report: Report) -> None:
        """Add `hardware` to `report` and warn, if previous training used other hardware."""
        current = self.describe()
        previous = {key: hardware.get(key, value) for key, value in current.items()}
        if previous == current or previous in report.notes.get(EARLIER_HARDWARE, []):
            return
        report.notes.setdefault(EARLIER_HARDWARE, []).append(previous)
        changes = [
            f"{k} {previous[k]}, now {current[k]}" for k in current if previous[k] != current[k]
        ]
        _log.warning(
            "Earlier training had %s. This run's time mixes the two, and one command will not "
            "repeat it bit for bit.",
            "; ".join(changes),
        )

    def as_single_process(self) -> Self:
        """Return a copy with world size 1, for work that involves no other process."""
        machine = copy.copy(self)
        machine.rank, machine.world_size = 0, 1
        return machine

    @contextmanager
    def autocast(self) -> Iterator[None]:
        token, enabled = GRU_IN_BF16.set(self.bf16), self.bf16 and self.autocasts
        try:
            # An older torch would cache a cast made under no_grad, and its weight would not learn.
            with torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False):
                yield
        finally:
            GRU_IN_BF16.reset(token)

    def read_clock(self) -> float:
        """Return seconds on the clock of the run's cost: CPU time per thread, or elapsed time."""
        if self.device.type == "cpu" and processes()[1] == 1:
            return time.process_time() / torch.get_num_threads()
        return time.monotonic()

    @contextmanager
    def select_micro_batch(self, micro_batch: MicroBatch | None = None) -> Iterator[None]:
        """Restrict `get_shard` to `micro_batch`, or with None lift that restriction."""
        previous, self.micro_batch = self.micro_batch, micro_batch or MicroBatch()
        try:
            yield
        finally:
            self.micro_batch = previous

    def get_shard(self, items: Sequence[T]) -> Sequence[T]:
        """Return the `items` of this process and of the selected micro-batch."""
        self.micro_batch.is_used = True
        return items[self.rank :: self.world_size][self.micro_batch.index :: self.micro_batch.count]

    def all_reduce_sum(self, tensor: Tensor) -> Tensor:
        """Return the sum of `tensor` over all processes."""
        if self.world_size == 1:
            return tensor
        summed = tensor.clone()
        distributed.all_reduce(summed)
        return summed

    def wait_for_all_processes(self) -> None:
        self.all_reduce_sum(torch.zeros(1))

    def gather_shards(self, shard: Tensor, count: int) -> Tensor:
        """Return all `count` rows in order, from each process's `shard`. Inverts `get_shard`."""
        if self.micro_batch.count > 1:
            raise UserError(
                "This method's loss needs the entire batch at once, so micro_batch_size must be 0."
            )
        if self.world_size == 1:
            return shard
        rows = shard.new_zeros(count, *shard.shape[1:])
        rows[self.rank :: self.world_size] = shard
        return self.all_reduce_sum(rows)

    def gather(self, text: str) -> list[str]:
        """Return the `text` of every process, by rank, without pickling it."""
        encoded = torch.tensor([list(text.encode())], dtype=torch.uint8)
        sizes = self.gather_shards(torch.tensor([encoded.numel()]), self.world_size).tolist()
        rows = self.gather_shards(
            nn.functional.pad(encoded, (0, max(sizes) - encoded.numel())), len(sizes)
        )
        return [bytes(row[:size].tolist()).decode() for row, size in zip(rows, sizes, strict=True)]

    def sum_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        if self.world_size == 1:
            return
        # A weight that no process used keeps no gradient, as in one process.
        weights = list(parameters)
        usage_counts = self.all_reduce_sum(
            torch.tensor([float(weight.grad is not None) for weight in weights])
        )
        used = [
            weight for weight, count in zip(weights, usage_counts.tolist(), strict=True) if count
        ]
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in used
        ]
        summed = self.all_reduce_sum(torch.cat([gradient.flatten() for gradient in gradients]))
        for weight, part in zip(
            used, summed.split([weight.numel() for weight in used]), strict=True
        ):
            weight.grad = part.view_as(weight)
