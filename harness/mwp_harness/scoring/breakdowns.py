"""The default breakdowns of a score, and factories for a data set's custom ones."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mwp_harness.problems.dataset import Breakdown, Dataset, Trained
from mwp_harness.problems.example import Example
from mwp_harness.scoring.graded import GradedPrediction


@dataclass(frozen=True)
class Heading:
    """A breakdown's title and label order. Runs store it, so tables need no data set's code."""

    title: str
    labels: tuple[str, ...] = ()


def by_tree_size(*bounds: int) -> Breakdown:
    """Return a breakdown by tree size: a bucket up to each of `bounds`, and one for the rest."""
    names = [f"<={bounds[0]}"]
    names += (str(b) if b == a + 2 else f"{a + 2}-{b}" for a, b in pairwise(bounds))
    names.append(f">={bounds[-1] + 2}")

    def get_label(example: Example, trained: Trained) -> str | None:
        if example.tree_size is None:
            return "unreadable" if example.equation else None
        return names[bisect_left(bounds, example.tree_size)]

    return Breakdown("tree_size", "tree size", get_label, names)


def by_type(*order: str) -> Breakdown:
    """Return a breakdown by the examples' `kind`, with its labels in `order`."""
    return Breakdown("type", "problem type", lambda example, _: example.kind, order)


def by_tag(name: str) -> Breakdown:
    """Return a breakdown by the examples' tag `name`."""
    return Breakdown(name, name, lambda example, _: dict(example.tags).get(name))


def get_breakdowns(dataset: Dataset) -> list[Breakdown]:
    """Return the default breakdowns, with those that `dataset` adds or overrides."""
    custom = {breakdown.name: breakdown for breakdown in dataset.breakdowns}
    first = {breakdown.name: breakdown for breakdown in _LEADING_BREAKDOWNS}
    return [
        *(first | custom).values(),
        *(last for last in _TRAILING_BREAKDOWNS if last.name not in custom),
    ]


def compute_labels(
    example: Example, breakdowns: Iterable[Breakdown], trained: Trained
) -> dict[str, str]:
    """Return the label of `example` in each breakdown that applies to it."""
    labels = {breakdown.name: breakdown.label(example, trained) for breakdown in breakdowns}
    return {name: str(label) for name, label in labels.items() if label is not None}


def group_rows(
    rows: Iterable[GradedPrediction], headings: Mapping[str, Heading]
) -> dict[str, dict[str, list[GradedPrediction]]]:
    """Return `rows` by breakdown and label, in display order."""
    groups: defaultdict[str, defaultdict[str, list[GradedPrediction]]]
    groups = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for name, label in row.labels.items():
            groups[name][label].append(row)
    ordered_groups = {}
    for name in sort_labels(groups, list(headings)):
        labels = sort_labels(groups[name], headings[name].labels if name in headings else ())
        ordered_groups[name] = {label: groups[name][label] for label in labels}
    return ordered_groups


def sort_labels(labels: Iterable[str], order: Sequence[str] = ()) -> list[str]:
    """Return the distinct `labels`: those of `order` first, then the others sorted."""
    distinct = set(labels)
    return [label for label in order if label in distinct] + sorted(distinct - set(order))


def _label_template_seen(example: Example, trained: Trained) -> str | None:
    if not example.equation or not trained.templates:
        return None
    return "seen" if example.template in trained.templates else "unseen"


def _label_template_rank(example: Example, trained: Trained) -> str | None:
    """Return the template's rank. Storing the template itself would leak the gold."""
    if not example.equation or not trained.templates:
        return None
    top = trained.top_templates
    return f"#{top.index(example.template) + 1}" if example.template in top else "other"


def _label_masked_text(example: Example, trained: Trained) -> str | None:
    if not trained.masked_texts:
        return None
    return "in_train" if example.problem.wording in trained.masked_texts else "new"


_LEADING_BREAKDOWNS = [
    by_tree_size(3, 5, 7, 9),
    Breakdown("template", "seen and unseen template", _label_template_seen, ("seen", "unseen")),
]
_TRAILING_BREAKDOWNS = [
    Breakdown("text", "text in training, numbers masked", _label_masked_text, ("in_train", "new")),
    Breakdown(
        "top_template",
        "commonest training templates",
        _label_template_rank,
        [f"#{k}" for k in range(1, 11)],
    ),
]
