"""The score of a split: its graded predictions, and the functions that build one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from mwp_harness.problems.dataset import Dataset, Trained
from mwp_harness.problems.example import Example
from mwp_harness.scoring.breakdowns import Heading, compute_labels, get_breakdowns, group_rows
from mwp_harness.scoring.error_analysis import classify_mistake
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.grading import grade
from mwp_harness.scoring.predictions import Prediction, is_bare_number
from mwp_harness.scoring.signature import compute_signature, pool_signatures
from mwp_harness.scoring.summary import (
    compute_mean_metrics,
    count_unmarked,
    summarize_samples,
    summarize_verdicts,
)

_EXCERPT_LENGTH = 200
_FIRST_EXTRACTOR_WITH_UNMARKED = 3


class Excerpt(NamedTuple):
    """The end of a reply, and the rules that selected its answer. It is displayed, not stored."""

    end: str
    rule: str

    @classmethod
    def of(cls, reply: str, rule: str) -> "Excerpt":
        prefix = "…" if len(reply) > _EXCERPT_LENGTH else ""
        return cls(prefix + reply[-_EXCERPT_LENGTH:], rule)


@dataclass(frozen=True, repr=False)
class Score:
    """The graded predictions of one system on one split."""

    signature: str
    rows: Sequence[GradedPrediction]
    top_templates: Sequence[str] = ()
    """The templates that the labels #1 to #10 refer to."""
    headings: Mapping[str, Heading] = field(default_factory=dict, compare=False)
    extractor: int | None = field(default=None, compare=False)
    """The version of `extract_answer`, if the predictions come from replies."""
    samples: Sequence["Score"] = field(default=(), compare=False)
    """With k replies per problem, the k scores. `rows` then has the majority predictions."""
    is_voted: bool = field(default=False, compare=False)
    excerpts: Mapping[str, Excerpt] = field(default_factory=dict, compare=False)
    probes: Mapping[str, "Score"] = field(default_factory=dict)
    """The same solver's scores on the split's probes, by name."""

    @property
    def averaged_scores(self) -> Sequence["Score"]:
        """The scores that this score's metrics are averaged over."""
        return self.samples if self.samples and not self.is_voted else [self]

    @property
    def accuracy(self) -> float:
        """Answer accuracy, from 0 to 1."""
        correct_count = sum(row.correct for score in self.averaged_scores for row in score.rows)
        return correct_count / (len(self.rows) * len(self.averaged_scores))

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, list[GradedPrediction]]]:
        """The rows by breakdown and label."""
        return group_rows(self.rows, self.headings)

    def heading(self, breakdown: str) -> Heading:
        return self.headings.get(breakdown) or Heading(breakdown.replace("_", " "))

    def format_label(self, label: str) -> str:
        """Return a breakdown's label for display: a template instead of its rank."""
        templates = {f"#{rank}": template for rank, template in enumerate(self.top_templates, 1)}
        return templates.get(label, label)

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        samples = [score.rows for score in self.averaged_scores]
        summary = {
            "signature": self.signature,
            **compute_mean_metrics(samples),
            **summarize_verdicts(samples),
            "breakdowns": {
                name: {
                    label: compute_mean_metrics(
                        [s.breakdowns[name][label] for s in self.averaged_scores]
                    )
                    for label in labels
                }
                for name, labels in self.breakdowns.items()
            },
            "top_templates": list(self.top_templates),
        }
        if self.extractor is not None:
            summary["extractor"] = self.extractor
            if self.extractor >= _FIRST_EXTRACTOR_WITH_UNMARKED:
                summary["unmarked"] = count_unmarked(samples)
        if self.samples:
            summary["samples"] = summarize_samples([s.rows for s in self.samples], self.rows)
        return summary

    def __repr__(self) -> str:
        return f"Score(accuracy={self.accuracy:.4f}, signature={self.signature!r})"


def score_split(predictions: Mapping[str, Prediction], dataset: Dataset, split: str) -> Score:
    """Grade every problem of `split`. A problem without a prediction is `missing`."""
    return score_samples([predictions], dataset, split)[0]


def score_samples(
    prediction_sets: Sequence[Mapping[str, Prediction]],
    dataset: Dataset,
    split: str,
    extractor: int | None = None,
) -> list[Score]:
    """Return a score for each of `prediction_sets`: the majority's first, then each sample's."""
    breakdowns, trained = get_breakdowns(dataset), Trained.before(dataset, split)
    tables: list[list[GradedPrediction]] = [[] for _ in prediction_sets]
    for example in dataset.split(split):
        labels = compute_labels(example, breakdowns, trained)
        predictions = [by_id.get(example.problem.id) for by_id in prediction_sets]
        row = _grade_row(predictions[0], example, labels, dataset.lenient)
        tables[0].append(row)
        cache: dict[str, GradedPrediction] = {}  # Most samples repeat another's prediction.
        for sample, prediction in enumerate(predictions[1:]):
            if (key := repr(prediction)) not in cache:
                cache[key] = _grade_row(prediction, example, labels, dataset.lenient)
            tables[sample + 1].append(replace(cache[key], sample=sample))
    if _are_bare_numbers([row for rows in tables for row in rows]):
        tables = [[replace(row, exact=None, equivalent=None) for row in rows] for rows in tables]
    names = {name for row in tables[0] for name in row.labels}
    headings = {b.name: Heading(b.title, tuple(b.order)) for b in breakdowns if b.name in names}
    signature = compute_signature(dataset, split)
    return [Score(signature, rows, trained.top_templates, headings, extractor) for rows in tables]


def pool_scores(folds: Sequence[Score]) -> Score:
    """Return one score over the problems of `folds`, without their per-fold top templates."""
    if len(folds) == 1:
        return folds[0]
    return Score(
        pool_signatures([fold.signature for fold in folds]),
        [row for fold in folds for row in fold.rows],
        headings={name: heading for fold in folds for name, heading in fold.headings.items()},
        extractor=folds[0].extractor,
        samples=list(map(pool_scores, zip(*(fold.samples for fold in folds), strict=True))),
        is_voted=folds[0].is_voted,
        excerpts=folds[0].excerpts,
        probes={
            name: pool_scores([fold.probes[name] for fold in folds])
            for name in folds[0].probes
            if all(name in fold.probes for fold in folds)
        },
    )


def _grade_row(
    prediction: Prediction, example: Example, labels: dict[str, str], has_lenient_score: bool
) -> GradedPrediction:
    verdict = grade(prediction, example)
    return GradedPrediction(
        id=example.problem.id,
        prediction=prediction,
        verdict=verdict.answer,
        exact=verdict.exact if example.equation else None,
        equivalent=verdict.equivalent if example.equation else None,
        labels=labels,
        lenient=verdict.lenient if has_lenient_score else None,
        mistake=classify_mistake(prediction, example) if verdict.answer == "wrong_value" else None,
    )


def _are_bare_numbers(rows: Sequence[GradedPrediction]) -> bool:
    """Return True if no prediction is an equation. Among numbers, `n/a` is not one."""
    answered = [row for row in rows if row.verdict != "missing"]
    non_numbers = [row for row in answered if not is_bare_number(row.prediction)]
    have_no_value = all(row.verdict in ("unparsable", "underdetermined") for row in non_numbers)
    return not answered or (len(non_numbers) < len(answered) and have_no_value)
