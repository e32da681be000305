"""The encoder interface, and its input and output types."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mwp_harness import Problem
from mwp_methods.nn.batching import inference_batches
from mwp_methods.nn.layers import padded, send
from mwp_methods.nn.states import Store, StoredStates

NumberTokens = Callable[[Problem], Sequence[int]]
"""A function that returns the number token of each quantity of a problem."""


def assign_shared_number_token(problem: Problem) -> list[int]:
    return [0] * len(problem.quantities)


class Text(NamedTuple):
    """A problem's token ids."""

    ids: list[int]
    positions: list[int]
    """The index of each quantity in `ids`."""
    closing: int = 0
    """The number of trailing special tokens, such as [SEP]."""
    words: Sequence[str] = ()
    """The word of each id, if the encoder maps rare words to one id."""
    frozen_states: Tensor | StoredStates | None = None
    """The output of the frozen layers; see `Encoder.precompute`."""


class Padded(NamedTuple):
    """A padded batch of texts on the device, which several forward passes can share."""

    ids: Tensor  # [problems, tokens]
    mask: Tensor
    lengths: list[int]
    by_step: Tensor
    """The non-padding indices of the flattened ids: time-major, longest text first."""
    frozen_states: Tensor | None = None
    """[tokens, size], in the order of `by_step`."""
    added: Tensor | None = None
    """[tokens, size]: features added to the GRU's word embeddings or to `frozen_states`."""

    def pack(self, table: Tensor) -> Tensor:
        """Return the non-padding rows of `table` [problems, tokens, ...], ordered as `by_step`."""
        return table.flatten(0, 1).index_select(0, self.by_step)

    def unpack(self, hidden_states: Tensor) -> Tensor:
        """Invert `pack`: return [problems, tokens, size], with zeros at padding."""
        table = hidden_states.new_zeros(self.ids.numel(), hidden_states.shape[1]).index_copy_(
            0, self.by_step, hidden_states
        )
        return table.view(*self.ids.shape, -1)


class Encoding(NamedTuple):
    """An encoder's output: the token `states`, their `mask`, and the `root` of the tree."""

    states: Tensor  # h_s: [problems, tokens, size]
    mask: Tensor  # [problems, tokens], False at padding
    root: Tensor  # u: [problems, size]

    def mean_state(self) -> Tensor:
        mask = self.mask.unsqueeze(-1)
        return (self.states * mask).sum(1) / mask.sum(1)


class Encoder(nn.Module, ABC):
    """The encoder interface: `read` tokenizes problems, and `forward` returns an `Encoding`."""

    size: int
    pretrained = False

    @abstractmethod
    def read(
        self, problems: Sequence[Problem], number_tokens: NumberTokens = assign_shared_number_token
    ) -> list[Text]: ...

    @abstractmethod
    def encode(self, batch: Padded) -> Encoding: ...

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the encoder's name and revision, for the run's record."""

    @abstractmethod
    def save(self, directory: Path) -> None:
        """Write the configuration and vocabulary to `directory`, without the weights."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def count_overlong(self, texts: Sequence[Text]) -> int:
        return 0

    def precompute(self, texts: Sequence[Text], store: Store) -> list[Text]:
        """Return `texts` with their frozen hidden states, if any, cached in `store`."""
        return list(texts)

    @torch.no_grad()
    def states_by_text(
        self, texts: Sequence[Text], compute_states: Callable[[Padded], Tensor]
    ) -> list[Tensor]:
        """Return each text's [tokens, size] output of `compute_states`, on the CPU in fp16."""
        results: dict[int, Tensor] = {}
        for rows in inference_batches([len(text.ids) for text in texts], self.device):
            batch = self.pad([texts[row] for row in rows])
            states = compute_states(batch).to("cpu", torch.float16)
            for row, text_states, length in zip(rows, states, batch.lengths, strict=True):
                results[row] = text_states[:length]
        return [results[row] for row in range(len(texts))]

    def fixed_tensors(self) -> dict[str, Tensor]:
        """Return the frozen tensors, which are saved with the model but not in checkpoints."""
        return {}

    def pad(self, texts: Sequence[Text]) -> Padded:
        table = np.array(padded([text.ids for text in texts], -1))
        lengths = [len(text.ids) for text in texts]
        order = np.argsort([-length for length in lengths], kind="stable")
        step, rank = (table[order].T >= 0).nonzero()
        ids, by_step = send(self.device, table, order[rank] * table.shape[1] + step)
        batch = Padded(ids.clamp(min=0), ids >= 0, lengths, by_step)
        cached = [text.frozen_states for text in texts if text.frozen_states is not None]
        if len(cached) < len(texts):
            return batch
        rows = torch.from_numpy((np.cumsum(lengths) - lengths)[order[rank]] + step)
        states = torch.cat(StoredStates.load_batch(cached))
        return batch._replace(frozen_states=states[rows].to(self.device))

    def forward(self, texts: Sequence[Text] | Padded) -> Encoding:
        return self.encode(texts if isinstance(texts, Padded) else self.pad(texts))
