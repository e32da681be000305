"""The supervised training stage, which minimizes a model's loss on the gold."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from mwp_harness import Example, UserError
from mwp_harness.toolkit import answer_is_correct
from mwp_methods.nn.states import Store
from mwp_methods.training.distributed import Machine
from mwp_methods.training.model import Model
from mwp_methods.training.settings import TrainingSettings
from mwp_methods.training.solver import ModelSolver
from mwp_methods.training.trainer import Group, Stage


class Supervised(Stage):
    """The stage that trains a model on its own loss, and selects on valid."""

    def __init__(
        self,
        model: Model[Any],
        train: Sequence[Example],
        valid: Sequence[Example],
        settings: TrainingSettings,
        machine: Machine,
    ) -> None:
        super().__init__()
        self.model, self.valid, self.settings, self.machine = model, valid, settings, machine
        model.to(machine.device)
        self._all_items = model.read(
            [example.problem for example in train], [example.tree for example in train]
        )
        self.items = [item for item in self._all_items if item.target]
        self.valid_items = model.read([example.problem for example in valid]) if valid else []
        if not self.items:
            raise UserError("No training problem has an equation that the decoder can express.")
        self.lengths = [item.length for item in self.items]

    def precompute(self, store: Store) -> None:
        # Includes the omitted problems, so that the cache key equals that of other stages.
        self.items = [item for item in self.model.precompute(self._all_items, store) if item.target]
        self.valid_items = self.model.precompute(self.valid_items, store)

    def parameter_groups(self) -> list[Group]:
        return self.model.parameter_groups(self.settings)

    def losses(self, batch: list[int]) -> Iterator[Tensor]:
        yield self.model.loss(self.my_items(batch)) / self.count_targets(batch)

    def my_items(self, batch: list[int]) -> list[Any]:
        """Return the items of `batch` that belong to this process and micro-batch."""
        return [self.items[index] for index in self.machine.get_shard(batch)]

    def count_targets(self, batch: list[int]) -> int:
        """Return the target count of the entire `batch`, which normalizes its loss."""
        return sum(len(self.items[index].target) for index in batch)

    def own_buffers(self) -> dict[str, Tensor]:
        """Return the buffers that a subclass registers. They are saved with the weights."""
        return dict(self.named_buffers(recurse=False))

    def model_to_validate(self) -> Model[Any]:
        return self.model

    def validate(self) -> float | None:
        if not self.valid:
            return None
        examples, items = (
            self.machine.get_shard(self.valid),
            self.machine.get_shard(self.valid_items),
        )
        solver = ModelSolver(self.model_to_validate(), beam=1)
        predictions = solver.predict([example.problem for example in examples], items)
        correct = sum(map(answer_is_correct, predictions, examples))
        return int(self.machine.all_reduce_sum(torch.tensor(correct))) / len(self.valid)
