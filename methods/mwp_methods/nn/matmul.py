"""Large matmuls on the CPU: in bf16, or in fp32 on oneDNN where it beats torch's default."""

import os
import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

GRU_IN_BF16 = ContextVar("GRU_IN_BF16", default=False)
"""A flag separate from torch's autocast, which would also affect a decoder's small matmuls."""

_CPU_INFO = Path("/proc/cpuinfo")
_MIN_ONEDNN_FLOP = 50e6
"""Below this, setting up oneDNN's call costs more than it saves."""

# oneDNN, and torch in front of it, each keep kernels for 1,024 shapes. Few batches have an earlier
# one's shape, and the kernels pin gigabytes of the heap. Both read these before their first call.
for _variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_variable, "64")


@cache
def is_onednn_preferred() -> bool:
    """Decide by processor model, not by timing, so that a resumed run rounds identically."""
    return (
        is_zen_5_or_later(_CPU_INFO.read_text("utf-8") if _CPU_INFO.exists() else "")
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
    )


def is_zen_5_or_later(cpu_info: str) -> bool:
    """Return True for AMD processors whose full-width AVX-512 units MKL leaves unused."""
    family = re.search(r"AuthenticAMD\s+cpu family\s*: (\d+)", cpu_info)
    return family is not None and int(family[1]) >= 26


def _should_use_onednn(rows: Tensor, columns: int) -> bool:
    return (
        is_onednn_preferred()
        and 2 * rows.numel() * columns >= _MIN_ONEDNN_FLOP
        and (rows.device.type, rows.dtype) == ("cpu", torch.float32)
        and bool(torch.backends.mkldnn.enabled)
        and not torch.is_autocast_enabled("cpu")
    )


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute a linear layer with oneDNN, without autograd support."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return output


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return onednn_linear(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        rows_need_grad, weight_needs_grad, bias_needs_grad = ctx.needs_input_grad
        return (
            onednn_linear(d_output, weight.t()) if rows_need_grad else None,
            onednn_linear(d_output.t(), rows.t()) if weight_needs_grad else None,
            d_output.sum(0) if bias_needs_grad else None,
        )


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `torch.nn.functional.linear`, with oneDNN where that is faster."""
    if not _should_use_onednn(rows, len(weight)):
        return nn.functional.linear(rows, weight, bias)
    apply: Callable[..., Tensor] = _Linear.apply
    output = apply(rows.reshape(-1, rows.shape[-1]), weight, bias)
    return output.view(*rows.shape[:-1], -1)


def addmm(start: Tensor, left: Tensor, right: Tensor, out: Tensor) -> None:
    """Compute `torch.addmm` into `out`, without autograd. The product uses `right`'s dtype."""
    if right.dtype != left.dtype:
        torch.add(start, left.to(right.dtype) @ right, out=out)
    elif _should_use_onednn(left, right.shape[1]):
        torch.add(start, onednn_linear(left, right.t()), out=out)
    else:
        torch.addmm(start, left, right, out=out)


class _RoutedLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def route_linear_layers(model: nn.Module) -> None:
    """Make every `nn.Linear` in `model` call `linear`, in place, if oneDNN is preferred."""
    for module in model.modules() if is_onednn_preferred() else ():
        if type(module) is nn.Linear:
            module.__class__ = _RoutedLinear
