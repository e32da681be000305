"""Muon (Jordan et al., 2024): the update of a hidden matrix is its orthogonalized momentum.

torch's own always multiplies in bf16, which most laptops emulate at a fraction of their speed.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_QUINTIC_COEFFICIENTS = 3.4445, -4.775, 2.0315
_ITERATIONS = 5
_ADAMW_UPDATE_RMS = 0.2
"""Updates are scaled to this, so that one learning rate serves both (Liu et al., 2025)."""
_MIN_DIMENSION = 32
"""Narrower matrices give a few scores, not a hidden state."""
_MAX_BATCH_BYTES = {"cpu": 0}
"""By device type. On the CPU a batch saves no time and costs memory, so it has one matrix."""
_DEFAULT_MAX_BATCH_BYTES = 2**28


def orthogonalize_matrices(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of a matrix, or of a batch, near 1 by Newton-Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalize_matrices(matrices.mT, dtype).mT
    a, b, c = _QUINTIC_COEFFICIENTS
    multiply_add = torch.addmm if matrices.dim() == 2 else torch.baddbmm
    norms = torch.linalg.vector_norm(matrices, dim=(-2, -1), keepdim=True)
    X: Tensor = (matrices / (norms + 1e-7)).to(dtype)
    for _ in range(_ITERATIONS):
        gram = X @ X.mT
        X = multiply_add(X, multiply_add(gram, gram, gram, beta=b, alpha=c), X, beta=a)
    return X


def batch_by_shape(weights: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """Yield batches of `weights` that have one shape and fit their device's size limit."""
    by_shape = defaultdict[torch.Size, list[Tensor]](list)
    for weight in weights:
        by_shape[weight.shape].append(weight)
    for group in by_shape.values():
        max_bytes = _MAX_BATCH_BYTES.get(group[0].device.type, _DEFAULT_MAX_BATCH_BYTES)
        batch_size = max(1, max_bytes // group[0].nbytes)
        for start in range(0, len(group), batch_size):
            yield group[start : start + batch_size]


class Muon(torch.optim.Adam):
    """Embeddings, biases and the groups whose `muon` is false are left to AdamW."""

    def __init__(
        self, groups: list[dict[str, Any]], model: nn.Module, bf16: bool, **options: Any
    ) -> None:
        super().__init__(groups, **options)
        self.dtype = torch.bfloat16 if bf16 else torch.float32
        self.matrices = {
            weight
            for module in model.modules()
            if isinstance(module, nn.Linear | nn.RNNBase)
            for weight in module.parameters()
            if weight.dim() == 2 and min(weight.shape) >= _MIN_DIMENSION
        }

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not group["muon"]:
                continue
            weights = [w for w in group["params"] if w in self.matrices and w.grad is not None]
            for batch in batch_by_shape(weights):
                self._apply_muon_update(batch, group["lr"], group["weight_decay"])
        super().step()

    def _apply_muon_update(
        self, weights: list[Tensor], learning_rate: float, weight_decay: float
    ) -> None:
        """Update `weights`, which have one shape, and clear their gradients so Adam skips them."""
        gradients: list[Any] = [weight.grad for weight in weights]
        momenta = [self._get_momentum(weight) for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, _MOMENTUM)
        if len(weights) == 1:
            updates = [orthogonalize_matrices(gradients[0], self.dtype)]
        else:
            # A foreach kernel needs the weights' dtype and strides, or it runs once per tensor.
            stacked = orthogonalize_matrices(torch.stack(gradients), self.dtype)
            updates = list(stacked.contiguous().to(weights[0].dtype).unbind())
        step_size = learning_rate * _ADAMW_UPDATE_RMS * max(weights[0].shape) ** 0.5
        torch._foreach_mul_(weights, 1 - learning_rate * weight_decay)
        torch._foreach_add_(weights, updates, alpha=-step_size)
        for weight in weights:
            weight.grad = None

    def _get_momentum(self, weight: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:  # Adam loads no state that lacks a step
            state |= {"step": weight.new_zeros(()), "momentum": torch.zeros_like(weight)}
        momentum: Tensor = state["momentum"]
        return momentum
