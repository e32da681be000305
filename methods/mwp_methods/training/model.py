"""The interface of a trainable model: preprocessing, loss and decoding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor, nn

from mwp_harness import Problem
from mwp_harness.toolkit import Report, Tree
from mwp_methods.nn.states import Store
from mwp_methods.training.settings import TrainingSettings
from mwp_methods.training.trainer import Group


class Sized(Protocol):
    """A preprocessed problem."""

    @property
    def length(self) -> int:
        """The token count. Batches contain problems of similar length."""

    @property
    def target(self) -> Sequence[object]:
        """The units that the loss sums over. Empty if there is no expressible gold."""


class Found(NamedTuple):
    """A hypothesis: a decoded `tree`, with its `log_probability`."""

    tree: Tree
    log_probability: float
    steps: Sequence[Tree] = ()
    """The intermediate results, if the model builds its tree in steps."""


ItemT = TypeVar("ItemT", bound=Sized)


class Model(nn.Module, ABC, Generic[ItemT]):
    """A network that the trainer can train: it implements `read`, `loss` and `decode`."""

    @abstractmethod
    def read(self, problems: Sequence[Problem], trees: Sequence[Tree | None] = ()) -> list[ItemT]:
        """Return an item for each of `problems`, with its target from `trees`, if given."""

    def precompute(self, items: Sequence[ItemT], store: Store) -> list[ItemT]:
        """Return `items` with data that is reused in every epoch, cached in `store`."""
        return list(items)

    @abstractmethod
    def loss(self, items: Sequence[ItemT]) -> Tensor:
        """Return the loss summed over the targets of `items`."""

    @abstractmethod
    def decode(self, items: Sequence[ItemT], beam: int, every_candidate: bool) -> list[list[Found]]:
        """Return each item's hypotheses, best first. An empty list means no prediction."""

    def embed(self, items: Sequence[ItemT]) -> Tensor:
        """Return a vector per item for the report's t-SNE plot. The default has no dimensions."""
        return torch.empty(len(items), 0)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the files that `empty_model` needs to `folder`, and return its JSON metadata."""
        return {}

    def fixed_tensors(self) -> dict[str, Tensor]:
        """Return the frozen tensors, which are saved with the model but not in checkpoints."""
        return {}

    def describe(self, report: Report, items: Sequence[ItemT]) -> None:
        """Add the model's metadata to `report`, given the training `items`."""

    def parameter_groups(self, settings: TrainingSettings) -> list[Group]:
        return [Group([*self.parameters()], settings.decoder_lr)]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
