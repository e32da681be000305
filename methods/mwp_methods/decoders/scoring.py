"""The top-k symbol selection that the beam searches share."""

from math import inf

import torch
from torch import Tensor


def best_symbols(
    probs: Tensor, canonical_ids: Tensor, growth: Tensor, room: Tensor, width: int
) -> list[list[tuple[float, int, int]]]:
    """Return each hypothesis's `width` best (log-probability, symbol, growth) tuples.

    `probs`, `canonical_ids` and `growth` are [hypotheses, symbols]. The probabilities of
    equal-valued leaves are summed. A symbol is masked if its growth exceeds `room`, the remaining
    tree size.
    """
    by_value = torch.zeros_like(probs).scatter_add_(1, canonical_ids.clamp(min=0), probs)
    is_masked = canonical_ids != torch.arange(probs.shape[1], device=probs.device)
    is_masked |= growth > room.unsqueeze(1)
    # The clamp leaves a choice where all allowed symbols underflow, or training has diverged.
    log_probs = by_value.nan_to_num().clamp(1e-37, 1).log().masked_fill(is_masked, -inf)
    best, symbols = log_probs.topk(min(width, probs.shape[1]))
    tables = best.tolist(), symbols.tolist(), growth.gather(1, symbols).tolist()
    return [list(zip(*row, strict=True)) for row in zip(*tables, strict=True)]
