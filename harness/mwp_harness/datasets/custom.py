"""A user's data set: one test file, or a directory with test and optional train and valid files."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path

from mwp_harness._base.cells import parse_id
from mwp_harness._base.errors import UserError
from mwp_harness._base.readers import DATA_SUFFIXES, read_input_records
from mwp_harness._base.records import InputRecord
from mwp_harness.datasets.layouts import (
    ANSWER_FIELDS,
    TEXT_FIELDS,
    build_example,
    extract_text,
    list_optional_parts,
    list_unread_fields,
)
from mwp_harness.problems.dataset import SPLITS, Dataset
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import LANGUAGES, Language, detect_text_language
from mwp_harness.problems.problem import Problem
from mwp_harness.problems.quantities import Segmenter
from mwp_harness.scoring.breakdowns import by_tag, by_type
from mwp_harness.scoring.grading import is_gold_correct
from mwp_harness.scoring.sanity_checks import check_encoding

_STEMS = {"train": ("train",), "valid": ("valid", "dev", "val", "validation"), "test": ("test",)}
_SHARD_SUFFIX = re.compile(r"-\d+-of-(\d+)(-\w+)?$")
"""How the Hugging Face Hub numbers the files of a split."""
_log = logging.getLogger(__name__)


def load_custom_dataset(path: Path, language_code: str | None = None) -> Dataset:
    """Load the file or directory `path`. Raise `UserError` for a record that cannot be parsed."""
    records = {split: _read_split(path, split) for split in SPLITS}
    language = LANGUAGES[language_code or detect_language(path)]
    segmenter = language.segmenter_for(list(map(extract_text, records["train"] or records["test"])))
    splits = {name: _build_examples(records[name], name, language, segmenter) for name in SPLITS}
    for first, second in combinations(splits.items(), 2):
        _warn_of_overlap(path, *first, *second)
    dataset = Dataset(
        path.resolve().name, "standard", splits["train"], splits["valid"], splits["test"]
    )
    return replace(dataset, language=language.code, breakdowns=(by_type(), by_tag("grade")))


def detect_language(path: Path) -> str:
    """Return the language code of the first records of the train file, else of the test file."""
    files = find_split_files(path, "train") or find_split_files(path, "test")
    records = islice(_read_file(files[0]), 500) if files else ()
    return detect_text_language(map(extract_text, records)).code


def find_split_files(path: Path, split: str) -> list[Path]:
    """Return the files of `split`: in the directory `path`, in its `data`, or `path` itself."""
    if not path.is_dir():
        return [path] if split == "test" else []
    return sorted(
        file
        for file in (*path.iterdir(), *path.glob("data/*.parquet"))
        if _SHARD_SUFFIX.sub("", file.stem.lower()) in _STEMS[split]
        and file.suffix.lower() in DATA_SUFFIXES
    )


def _read_file(path: Path) -> Iterator[InputRecord]:
    required = [TEXT_FIELDS, ANSWER_FIELDS]
    for record in read_input_records(path, required, default_names=("text", "answer")):
        record.require_fields(required)
        yield record


def _read_split(path: Path, split: str) -> list[InputRecord]:
    files = find_split_files(path, split)
    if path.is_dir():
        _check_split_files(path, split, files)
    records = [record for file in files for record in _read_file(file)]
    if files and not records:
        raise UserError(f"{files[0]}: the file has no records.")
    first_locations = {
        name: record.location for record in reversed(records) for name in list_unread_fields(record)
    }
    for name, location in first_locations.items():
        _log.warning("%s: the field %r is not read, here or below.", location, name)
    parts = [(record.location, list_optional_parts(record)) for record in records]
    for part in sorted({part for _, present in parts for part in present}):
        locations = [location for location, present in parts if part not in present]
        _warn_of_records(locations, f"no {part}, unlike others")
    return records


def _check_split_files(directory: Path, split: str, files: Sequence[Path]) -> None:
    shards = [match for file in files if (match := _SHARD_SUFFIX.search(file.stem))]
    if len(files) > max(1, len(shards)):
        raise UserError(f"{directory}: both {files[0].name} and {files[1].name}. Keep one.")
    if shards and int(shards[0][1]) != len(files):
        raise UserError(
            f"{files[0]}: the split has {int(shards[0][1])} files, and {len(files)} are here."
        )
    for path in sorted(directory.iterdir()):
        if path.name.lower().startswith(_STEMS[split]) and path.is_file() and path not in files:
            _log.warning("%s is not read: the %s file is %s.jsonl or .csv.", path, split, split)
    if split == "test" and not files:
        raise UserError(
            f"{directory}: no test file, such as test.jsonl or test.csv. To test on another "
            "file, pass that file as the data set."
        )


def _assign_ids(records: Sequence[InputRecord], split: str) -> list[str]:
    """Return the records' ids, or their positions if an id is repeated."""
    positions = [f"{split}-{number}" for number in range(1, len(records) + 1)]
    ids = [
        parse_id(record.get_field(["id"]), record.location) if "id" in record.fields else position
        for record, position in zip(records, positions, strict=True)
    ]
    seen_ids = set()
    for record, identifier in zip(records, ids, strict=True):
        if identifier in seen_ids:
            _log.warning(
                "%s: the id %r appears twice, so the problems are numbered by their order: "
                "%s to %s.",
                record.location,
                identifier,
                positions[0],
                positions[-1],
            )
            return positions
        seen_ids.add(identifier)
    return ids


def _build_examples(
    records: Sequence[InputRecord], split: str, language: Language, segmenter: Segmenter
) -> list[Example]:
    examples, inconsistent_locations = [], []
    for record, identifier in zip(records, _assign_ids(records, split), strict=True):
        example = build_example(record, identifier, language, segmenter)
        examples.append(example)
        if flags := example.flags:
            check_encoding(example.equation, record.location)
            _log.warning("%s: id %s is flagged: %s.", record.location, identifier, "; ".join(flags))
        # Where an equation and its answer disagree, one of them was probably misparsed.
        is_checkable = split == "test" and example.gold_values and example.answers
        if is_checkable and not is_gold_correct(example):
            inconsistent_locations.append(record.location)
    _warn_of_records(inconsistent_locations, "the equation does not give the answer")
    return examples


def _warn_of_records(locations: Sequence[str], finding: str) -> None:
    if locations:
        _log.warning("%s: %s (%d such records).", locations[0], finding, len(locations))


def _warn_of_overlap(
    path: Path, first_split: str, first: list[Example], second_split: str, second: list[Example]
) -> None:
    if not (first and second):
        return
    first_ids = {example.problem.id for example in first}
    problems = [example.problem for example in second]
    # The numbers are compared first, since normalizing a large split's texts takes seconds.
    hashes = set(map(_hash_quantities, problems))
    ids_by_key = {
        example.problem.key: example.problem.id
        for example in first
        if _hash_quantities(example.problem) in hashes
    }
    overlaps = {
        "id": [problem.id for problem in problems if problem.id in first_ids],
        "text": [
            f"{problem.id} ({first_split}: {ids_by_key[problem.key]})"
            for problem in problems
            if problem.key in ids_by_key
        ],
    }
    for field, ids in overlaps.items():
        if ids:
            listing = ", ".join(ids[:5]) + (f" and {len(ids) - 5} more" if len(ids) > 5 else "")
            _log.warning(
                "%s: the same %s is in %s and %s: %s.",
                path,
                field,
                first_split,
                second_split,
                listing,
            )


def _hash_quantities(problem: Problem) -> int:
    return hash(tuple(quantity.value.numerator for quantity in problem.quantities))
