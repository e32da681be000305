"""The solver interface for a trained model."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from mwp_harness import Problem
from mwp_harness.toolkit import to_infix
from mwp_methods.nn.batching import inference_batches
from mwp_methods.training.distributed import Machine
from mwp_methods.training.model import Found, Model

T = TypeVar("T")


class ModelSolver:
    """A trained `Model` as a solver, which decodes in batches."""

    def __init__(self, model: Model[Any], beam: int) -> None:
        self.model, self.beam = model, beam
        self.confidences: dict[str, float] = {}

    def __call__(self, problems: Sequence[Problem]) -> Sequence[str | None]:
        return self.predict(problems, self._read_problems(problems))

    def predict(self, problems: Sequence[Problem], items: Sequence[Any]) -> list[str | None]:
        """Return a prediction for each of `problems`, given their preprocessed `items`."""
        beams = self._decode_items(items, every_candidate=False)
        predictions: list[str | None] = []
        for beam, problem in zip(beams, problems, strict=True):
            predictions.append(to_infix(beam[0].tree, problem.fractions) if beam else None)
            if beam:
                self.confidences[problem.id] = math.exp(beam[0].log_probability)
        return predictions

    def gather(self, text: str) -> list[str]:
        """Return the `text` of every process, by rank, for distributed prediction."""
        return Machine("cpu").gather(text)

    def beams(self, problems: Sequence[Problem]) -> list[list[Found]]:
        """Return all hypotheses in each problem's beam, best first."""
        return self._decode_items(self._read_problems(problems), every_candidate=True)

    def candidates(self, problem: Problem) -> list[tuple[str, float]]:
        (beam,) = self.beams([problem])
        return [
            (to_infix(hypothesis.tree, problem.fractions), hypothesis.log_probability)
            for hypothesis in beam
        ]

    def steps(self, problem: Problem) -> list[str]:
        (beam,) = self._decode_items(self._read_problems([problem]), every_candidate=False)
        return [to_infix(step, problem.fractions) for best in beam[:1] for step in best.steps]

    def embed(self, problems: Sequence[Problem]) -> list[list[float]]:
        return self._map_batches(
            self._read_problems(problems), lambda items: self.model.embed(items).tolist()
        )

    def _read_problems(self, problems: Sequence[Problem]) -> list[Any]:
        return self.model.eval().read(problems)

    def _decode_items(self, items: Sequence[Any], every_candidate: bool) -> list[list[Found]]:
        return self._map_batches(
            items, lambda batch: self.model.decode(batch, self.beam, every_candidate)
        )

    def _map_batches(
        self, items: Sequence[Any], function: Callable[[list[Any]], list[T]]
    ) -> list[T]:
        self.model.eval()
        results: dict[int, T] = {}
        with torch.no_grad():
            for batch in inference_batches([item.length for item in items], self.model.device):
                results.update(zip(batch, function([items[index] for index in batch]), strict=True))
        return [results[index] for index in range(len(items))]
