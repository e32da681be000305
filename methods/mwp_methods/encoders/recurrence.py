"""A bidirectional GRU for the CPU, equal to `torch.nn.GRU` on packed sequences.

torch's own CPU kernel forms a weight gradient at every time step. This one forms it once, in one
large matmul. Its matmuls can be in bf16, while its gates and states stay in fp32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mwp_methods.nn.matmul import GRU_IN_BF16, addmm, linear


def run_gru(
    gru: nn.GRU, hidden_states: Tensor, batch_sizes: list[int], dropout: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Return each direction's states. Tensors are packed, with `batch_sizes` rows per time step."""

    def run_direction(hidden_states: Tensor, layer: int, reverse: bool) -> Tensor:
        weights: Sequence[Tensor] = gru.all_weights[2 * layer + reverse]
        w_input, w_state, b_input, b_state = weights
        if GRU_IN_BF16.get():
            hidden_states, w_input, w_state = (
                hidden_states.bfloat16(),
                w_input.bfloat16(),
                w_state.bfloat16(),
            )
            input_projection = b_input + linear(hidden_states, w_input)
        else:
            input_projection = linear(hidden_states, w_input, b_input)
        apply_recurrence: Callable[..., Tensor] = _Recurrence.apply
        return apply_recurrence(input_projection, w_state, b_state, batch_sizes, reverse)

    for layer in range(gru.num_layers):
        forward, backward = (
            run_direction(hidden_states, layer, False),
            run_direction(hidden_states, layer, True),
        )
        if layer + 1 < gru.num_layers:
            hidden_states = dropout(torch.cat([forward, backward], -1))
    return forward, backward


def _split_time_steps(
    batch_sizes: list[int], reverse: bool, *packed: Tensor
) -> list[tuple[Tensor, ...]]:
    steps = list(zip(*(tensor.split(batch_sizes) for tensor in packed), strict=True))
    return steps[::-1] if reverse else steps


class _Recurrence(torch.autograd.Function):
    """r, z = sigmoid(x + W h);  n = tanh(x_n + r * (W_n h));  h' = (1 - z) * n + z * h."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor,
        batch_sizes: list[int],
        reverse: bool,
    ) -> Tensor:
        size = weight.shape[1]
        gates = torch.empty_like(inputs)  # r, z, W_n h
        previous, candidates, states = (inputs.new_empty(len(inputs), size) for _ in range(3))
        state, transposed = inputs.new_zeros(batch_sizes[0], size), weight.t()
        parts = inputs[:, : 2 * size], inputs[:, 2 * size :], gates, gates[:, : 2 * size]
        for (
            x,
            x_n,
            gate,
            r_and_z,
            r,
            z,
            hidden_n,
            previous_state,
            n,
            next_state,
        ) in _split_time_steps(
            batch_sizes, reverse, *parts, *gates.chunk(3, 1), previous, candidates, states
        ):
            active_state = state[: len(x)]
            addmm(bias, previous_state.copy_(active_state), transposed, out=gate)
            r_and_z.add_(x).sigmoid_()
            torch.addcmul(x_n, r, hidden_n, out=n).tanh_()
            active_state.copy_(torch.lerp(n, previous_state, z, out=next_state))
        ctx.batch_sizes, ctx.reverse = batch_sizes, reverse
        ctx.save_for_backward(gates, previous, candidates, weight)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        gates, previous, candidates, weight = ctx.saved_tensors
        d_gates, d_candidates = torch.empty_like(gates), torch.empty_like(candidates)
        carried = gates.new_zeros(ctx.batch_sizes[0], weight.shape[1])
        values = *gates.chunk(3, 1), previous, candidates
        gradients = d_states, d_gates, *d_gates.chunk(3, 1), d_candidates
        for (
            r,
            z,
            hidden_n,
            previous_state,
            n,
            d_next_state,
            d_gate,
            d_r,
            d_z,
            d_hidden_n,
            d_n,
        ) in _split_time_steps(ctx.batch_sizes, not ctx.reverse, *values, *gradients):
            d_state = carried[: len(r)].add_(d_next_state)
            d_candidate = torch.addcmul(d_state, d_state, z, value=-1)
            torch.addcmul(d_candidate, d_candidate * n, n, value=-1, out=d_n)
            torch.mul((previous_state - n).mul_(d_candidate), z, out=d_z)
            torch.mul(d_n, r, out=d_hidden_n)
            torch.mul(torch.addcmul(hidden_n, hidden_n, r, value=-1), d_hidden_n, out=d_r)
            addmm(d_state.sub_(d_candidate), d_gate, weight, out=d_state)
        d_weight = linear(d_gates.to(weight.dtype).t(), previous.to(weight.dtype).t())
        d_bias = d_gates.sum(0)
        d_gates.chunk(3, 1)[2].copy_(d_candidates)  # the input's term of n is not scaled by r
        return d_gates, d_weight, d_bias, None, None
