"""The base class of encoder-decoder models, and their preprocessed items."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from mwp_harness import Problem
from mwp_harness.toolkit import Report, Tree
from mwp_methods.decoders.symbols import Symbols
from mwp_methods.encoders.base import Encoder, Encoding, Padded, Text, assign_shared_number_token
from mwp_methods.encoders.gru import GruOnTop
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.nn.layers import full_precision
from mwp_methods.nn.states import Store
from mwp_methods.training.model import Model
from mwp_methods.training.settings import TrainingSettings
from mwp_methods.training.trainer import Group

_log = logging.getLogger(__name__)


class Item(NamedTuple):
    """A preprocessed problem: token ids, symbol ids and target."""

    text: Text
    canonical_ids: list[int]
    """For each symbol, the representative of all symbols with its value; see `Symbols.read`."""
    target: Sequence[Any]
    """The gold, by default as symbols in prefix order. Empty if absent or not expressible."""
    extra: Any = None

    @property
    def length(self) -> int:
        return len(self.text.ids)


class EncoderDecoder(Model[Item]):
    """An encoder-decoder model. A subclass adds the decoder's weights, `loss` and `decode`."""

    NUMBER_TOKENS: ClassVar[int] = 1

    def __init__(self, encoder: Encoder, symbols: Symbols, settings: EncoderSettings) -> None:
        super().__init__()
        self.encoder, self.symbols = encoder, symbols
        self.on_top = GruOnTop(encoder.size, settings) if settings.gru_layers else None
        size = settings.hidden_size if self.on_top else encoder.size
        self.projection = self.make_projection(size, settings.hidden_size)

    def make_projection(self, inputs: int, outputs: int) -> nn.Module:
        return nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)

    def project(self, encoding: Encoding, items: Sequence[Item]) -> Encoding:
        """Map the encoder's output to the states that the decoder attends to."""
        states, root = self.projection(encoding.states), self.projection(encoding.root)
        return Encoding(states, encoding.mask, root)

    def number_tokens(self, problem: Problem) -> Sequence[int]:
        """Return each quantity's number token, in `range(NUMBER_TOKENS)`."""
        return assign_shared_number_token(problem)

    def complete(self, item: Item, problem: Problem) -> Item:
        """Return `item` with a transformed target or with `extra` data. A hook for subclasses."""
        return item

    def read(self, problems: Sequence[Problem], trees: Sequence[Tree | None] = ()) -> list[Item]:
        texts = self.encoder.read(problems, self.number_tokens)
        items = []
        for problem, text, gold in zip(problems, texts, trees or [None] * len(texts), strict=True):
            canonical_ids, nodes = self.symbols.read(problem, gold)
            items.append(self.complete(Item(text, canonical_ids, nodes or []), problem))
        return items

    def precompute(self, items: Sequence[Item], store: Store) -> list[Item]:
        texts = self.encoder.precompute([item.text for item in items], store)
        return [item._replace(text=text) for item, text in zip(items, texts, strict=True)]

    def encode(self, items: Sequence[Item], texts: Padded | None = None) -> Encoding:
        texts = texts or self.encoder.pad([item.text for item in items])
        encoding = self.encoder(texts)
        if self.on_top:
            encoding = self.on_top(encoding, texts)
        with full_precision(self.device):
            return self.project(encoding, items)

    def embed(self, items: Sequence[Item]) -> Tensor:
        encoding: Encoding = self.encoder([item.text for item in items])
        return encoding.mean_state()

    def save(self, folder: Path) -> dict[str, Any]:
        self.encoder.save(folder)
        return {"symbols": self.symbols.to_json()}

    def fixed_tensors(self) -> dict[str, Tensor]:
        return {f"encoder.{name}": tensor for name, tensor in self.encoder.fixed_tensors().items()}

    def describe(self, report: Report, items: Sequence[Item]) -> None:
        report.encoder = self.encoder.describe()
        report.notes["train_overlong"] = self.encoder.count_overlong([item.text for item in items])
        if overlong_count := report.notes["train_overlong"]:
            _log.info(
                "%d training texts are long, and are read in several windows.", overlong_count
            )

    def parameter_groups(self, settings: TrainingSettings) -> list[Group]:
        decoder_weights = [
            w for name, w in self.named_parameters() if not name.startswith("encoder.")
        ]
        return [
            Group([*self.encoder.parameters()], settings.encoder_lr, self.encoder.pretrained),
            Group(decoder_weights, settings.decoder_lr),
        ]
