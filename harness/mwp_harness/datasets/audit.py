"""Statistics of a data set: templates, gold accuracy, flagged records, duplicates and leaks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from mwp_harness.datasets.catalog import (
    ResolvedDataset,
    is_downloaded,
    load_all_specs,
    load_resolved_dataset,
)
from mwp_harness.problems.dataset import SPLITS, Dataset, Trained
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem
from mwp_harness.scoring.breakdowns import compute_labels, get_breakdowns, sort_labels
from mwp_harness.scoring.grading import is_gold_correct

_IDENTITY_KEYS: dict[str, Callable[[Problem], Hashable]] = {
    "problems": lambda problem: problem.key,
    "texts": lambda problem: problem.text,  # as written, which is how published counts are made
}


def audit_dataset(folds: Sequence[Dataset], others: list[Dataset]) -> dict[str, Any]:
    """Return the report of `mwp audit`, summed over `folds`, with their overlap with `others`."""
    splits = {
        name: [example for fold in folds for example in getattr(fold, name)]
        for name in _get_splits(folds[0])
    }
    all_examples = splits["test"] if len(folds) > 1 else list(chain(*splits.values()))
    templates = Counter(example.template for example in all_examples if example.equation)
    report = {name: _describe_split(examples, folds[0]) for name, examples in splits.items()}
    other_splits = {
        f"{other.name} {other.protocol} {split}": examples
        for other in others
        for split, examples in _get_splits(other).items()
    }
    for name in splits.keys() - {"train"}:
        report[name] |= _compare_with_train(folds, name)
        for kind, get_key in _IDENTITY_KEYS.items():
            report[name][f"{kind}_in_other_data"] = {
                label: len(_find_shared_ids(splits[name], examples, get_key))
                for label, examples in other_splits.items()
            }
    return {
        "dataset": folds[0].name,
        "protocol": folds[0].protocol,
        "folds": len(folds),
        "templates": len(templates),
        "top_templates": dict(templates.most_common(10)),
        "splits": report,
    }


def _compare_with_train(folds: Sequence[Dataset], split: str) -> dict[str, Any]:
    breakdowns = get_breakdowns(folds[0])
    cells: defaultdict[str, Counter[str]] = defaultdict(Counter)
    leaks: dict[str, list[str]] = defaultdict(list)
    masked_count = 0
    for fold in folds:
        trained, examples = Trained.before(fold, split), fold.split(split)
        for example in examples:
            for name, label in compute_labels(example, breakdowns, trained).items():
                cells[name][label] += 1
        leaks["ids_in_train"] += _find_shared_ids(examples, fold.train, lambda problem: problem.id)
        masked_count += len(
            _find_shared_ids(examples, fold.train, lambda problem: problem.masked_text)
        )
        for kind, get_key in _IDENTITY_KEYS.items():
            in_train = _find_shared_ids(examples, fold.train, get_key)
            in_valid = _find_shared_ids(examples, fold.valid if split == "test" else [], get_key)
            leaks[f"{kind}_in_train"] += in_train
            leaks[f"{kind}_in_valid"] += (key for key in in_valid if key not in in_train)
    counts = {
        breakdown.name: {
            label: cells[breakdown.name][label]
            for label in sort_labels(cells[breakdown.name], breakdown.order)
        }
        for breakdown in breakdowns
        if breakdown.name in cells
    }
    if any(breakdown.name == "text" for breakdown in folds[0].breakdowns):  # a data set's own count
        masked_count = cells["text"]["in_train"]
    return {"breakdowns": counts, **leaks, "masked_texts_in_train": masked_count}


def load_other_datasets(dataset: Dataset, data_dir: Path | None) -> list[Dataset]:
    """Load the other published data sets of the same language that are already downloaded."""
    others = []
    for spec in load_all_specs().values():
        downloaded = (name for name in spec.protocols if is_downloaded(spec, name, data_dir))
        is_comparable = (
            spec.name != dataset.name and spec.files and spec.language.code == dataset.language
        )
        if is_comparable and (protocol := next(downloaded, None)):
            choice = ResolvedDataset(spec, None, protocol)
            other = load_resolved_dataset(choice, choice.select_folds(None)[0], data_dir)
            if choice.folds:  # any one fold contains all the problems
                other = replace(
                    other, train=[], valid=[], test=other.train + other.valid + other.test
                )
            others.append(other)
    return others


def _get_splits(dataset: Dataset) -> dict[str, list[Example]]:
    return {name: getattr(dataset, name) for name in SPLITS if getattr(dataset, name)}


def _find_shared_ids(
    examples: list[Example], others: list[Example], get_key: Callable[[Problem], Hashable]
) -> dict[str, None]:
    """Return the ids of the `examples` whose key occurs in `others`, in order."""
    other_keys = {get_key(example.problem) for example in others if example.problem.text}
    return {
        example.problem.id: None for example in examples if get_key(example.problem) in other_keys
    }


def _describe_split(examples: list[Example], dataset: Dataset) -> dict[str, Any]:
    with_equation = [example for example in examples if example.equation]
    gold_verdicts = list(map(is_gold_correct, with_equation))
    order = next(
        (breakdown.order for breakdown in dataset.breakdowns if breakdown.name == "type"), ()
    )
    problems = [example.problem for example in examples if example.problem.text]
    kinds = Counter(
        example.kind
        for example, is_correct in zip(with_equation, gold_verdicts, strict=True)
        if is_correct and example.kind
    )
    return {
        "n": len(examples),
        "with_equation": len(with_equation),
        "templates": len({example.template for example in with_equation}),
        "gold_correct": sum(gold_verdicts),
        "gold_correct_by_type": {kind: kinds[kind] for kind in sort_labels(kinds, order)},
        "gold_wrong": [
            example.problem.id
            for example, is_correct in zip(with_equation, gold_verdicts, strict=True)
            if not is_correct
        ],
        "flagged": {example.problem.id: flags for example in examples if (flags := example.flags)},
        "quantities": sum(len(example.problem.quantities) for example in examples),
        "texts_with_fraction": sum(bool(example.problem.fractions) for example in examples),
        "duplicate_texts": len(problems) - len({example.text for example in problems}),
        "duplicate_problems": len(problems) - len({example.key for example in problems}),
    }
