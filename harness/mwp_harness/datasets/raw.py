"""Helpers for the readers of published files. An invalid record is flagged, never dropped."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness._base.text import NUMBERS_AS_TEXT, iter_json_values, read_utf8
from mwp_harness.datasets.spec import Splits
from mwp_harness.problems.example import Example, PublishedAnswers

_SPLIT_FRACTION = re.compile(r"(?<!\S)(?:\d+ )?\( \d+ / \d+ \)")


class RawRecord:
    """One record of a published file. Reading a missing field adds a flag to `oddities`."""

    def __init__(self, value: Any, line: int, identifier: str = "") -> None:
        self.fields: dict[str, Any] = value if isinstance(value, dict) else {}
        self.oddities = [] if isinstance(value, dict) else ["not a JSON object"]
        self.id = identifier or self.text("id") or f"line-{line}"

    def text(self, name: str) -> str:
        """Return the string field `name`, or flag the record and return an empty string."""
        value = self.fields.get(name)
        if isinstance(value, str) and value.strip():
            return value
        self.oddities.append(f"no {name}")
        return ""

    def answers(self, name: str = "ans") -> tuple[str, ...]:
        """Return the field `name`, which is one answer or a list of them."""
        values = self.fields.get(name)
        return PublishedAnswers(map(str, values) if isinstance(values, list) else [self.text(name)])


def read_records(
    path: Path,
    convert: Callable[[RawRecord], Example],
    *,
    ids: str | None = None,
    by_line: bool = False,
) -> list[Example]:
    """Apply `convert` to each value of a JSON file. A repeated id gets a suffix.

    `ids`, such as "train-{}", names records by their position. With `by_line`, an invalid line of
    JSON Lines is a flagged record, not an error.
    """
    values = iter_json_values(path, read_utf8(path), skip_broken_lines=by_line, **NUMBERS_AS_TEXT)
    examples = []
    id_counts: Counter[str] = Counter()
    for position, (line, value) in enumerate(values):
        record = RawRecord(value, line, ids.format(position) if ids else "")
        id_counts[record.id] += 1
        if id_counts[record.id] > 1:
            record.oddities.append("repeated id")
            record.id += f"#{id_counts[record.id]}"
        example = convert(record)
        if record.oddities:
            example = replace(example, oddities=tuple(record.oddities))
        examples.append(example)
    if not any(example.problem.tokens for example in examples):
        raise UserError(
            f"{path}, line 1: no record has a text. Check the field names in its reader."
        )
    return examples


def join_fractions(segmented_text: str) -> str:
    """Rejoin the fractions that Ape210K's segmentation splits, such as `1 ( 5 / 6 )`."""
    return _SPLIT_FRACTION.sub(lambda match: match[0].replace(" ", ""), segmented_text)


def hold_out(examples: list[Example], every: int) -> tuple[list[Example], list[Example]]:
    """Split `examples` in two: the remainder, and each `every`-th example."""
    remaining = [example for index, example in enumerate(examples, 1) if index % every]
    return remaining, examples[every - 1 :: every]


def read_standard_splits(read: Callable[[str], list[Example]], protocol: str) -> Splits:
    """Return the published splits. `lowres` needs no train file, and trains on most of valid."""
    if protocol == "lowres":
        return *hold_out(read("valid"), every=10), read("test")
    return read("train"), read("valid"), read("test")


def cut_fold(examples: list[Example], fold: int, folds: int) -> Splits:
    """Return one fold's train, valid and test. Folds are contiguous; each twentieth is valid."""
    block_size = len(examples) // folds
    start, end = fold * block_size, len(examples) if fold == folds - 1 else (fold + 1) * block_size
    return *hold_out(examples[:start] + examples[end:], every=20), examples[start:end]
