"""GTS's encoder: word embeddings under a bidirectional GRU."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from mwp_harness import Problem, UserError
from mwp_harness.toolkit import write_json
from mwp_methods.encoders.base import (
    Encoder,
    Encoding,
    NumberTokens,
    Padded,
    Text,
    assign_shared_number_token,
)
from mwp_methods.encoders.recurrence import run_gru
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.nn.layers import Dropout, full_precision

_UNKNOWN = 0


class GruEncoder(Encoder):
    """The token ids are ordered: the unknown word, the vocabulary, then the number tokens."""

    FILES = ("words.json",)

    def __init__(
        self, words: list[str], number_token_count: int, settings: EncoderSettings
    ) -> None:
        super().__init__()
        if not settings.layers:
            raise UserError("encoder=gru needs layers=1 or more, not 0.")
        self.size = settings.hidden_size
        self.ids = {word: index for index, word in enumerate(words, 1)}
        self.embedding = nn.Embedding(1 + len(words) + number_token_count, settings.embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.3)  # at 1, rare words stay mostly noise
        self.dropout = Dropout(settings.dropout)
        self.gru = build_bidirectional_gru(settings.embedding_size, settings.layers, settings)

    @classmethod
    def build(
        cls, train: Sequence[Problem], number_token_count: int, settings: EncoderSettings
    ) -> Self:
        counts = Counter(word for problem in train for word in problem.words)
        words = [word for word, count in counts.items() if count >= settings.min_word_count]
        return cls(sorted(words), number_token_count, settings)

    @classmethod
    def load(cls, directory: Path, number_token_count: int, settings: EncoderSettings) -> Self:
        return cls(
            json.loads((directory / "words.json").read_bytes()), number_token_count, settings
        )

    def save(self, directory: Path) -> None:
        write_json(directory / "words.json", list(self.ids))

    def describe(self) -> dict[str, Any]:
        return {"name": "gru", "revision": None}

    def read(
        self, problems: Sequence[Problem], number_tokens: NumberTokens = assign_shared_number_token
    ) -> list[Text]:
        texts = []
        for problem in problems:
            words = problem.words
            ids = [self.ids.get(word, _UNKNOWN) for word in words] or [_UNKNOWN]
            positions = [quantity.position for quantity in problem.quantities]
            for position, token in zip(positions, number_tokens(problem), strict=True):
                ids[position] = 1 + len(self.ids) + token
            texts.append(Text(ids, positions, words=words))
        return texts

    def encode(self, batch: Padded) -> Encoding:
        words = batch.pack(self.dropout(self.embedding(batch.ids)))
        if batch.added is not None:
            words = words + batch.added
        return run_bidirectional_gru(self.gru, words, batch, self.dropout)


class GruOnTop(nn.Module):
    """A bidirectional GRU over a pretrained encoder's states, as in Patel et al."""

    def __init__(self, inputs: int, settings: EncoderSettings) -> None:
        super().__init__()
        self.dropout = Dropout(settings.dropout)
        self.gru = build_bidirectional_gru(inputs, settings.gru_layers, settings)

    def forward(self, encoding: Encoding, batch: Padded) -> Encoding:
        return run_bidirectional_gru(
            self.gru, self.dropout(batch.pack(encoding.states)), batch, self.dropout
        )


def build_bidirectional_gru(inputs: int, layers: int, settings: EncoderSettings) -> nn.GRU:
    between_layers = settings.dropout if layers > 1 else 0.0
    return nn.GRU(inputs, settings.hidden_size, layers, dropout=between_layers, bidirectional=True)


def run_bidirectional_gru(gru: nn.GRU, words: Tensor, batch: Padded, dropout: Dropout) -> Encoding:
    """Encode the packed `words`. Each output state is the sum of the two directions."""
    mask, lengths = batch.mask, batch.lengths
    batch_sizes = (np.array(lengths)[:, None] > np.arange(max(lengths))).sum(0).tolist()
    with full_precision(mask.device):
        if mask.is_cpu:
            packed = run_gru(gru, words, batch_sizes, dropout)
        else:
            packed = gru(PackedSequence(words, torch.tensor(batch_sizes)))[0].data.chunk(2, -1)
    forward, backward = map(batch.unpack, packed)
    last = forward[torch.arange(len(mask), device=mask.device), mask.sum(1) - 1]
    return Encoding(forward + backward, mask, root=last + backward[:, 0])
