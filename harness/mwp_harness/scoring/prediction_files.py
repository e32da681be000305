"""Scoring an outside system's predictions or replies, from files or from a mapping."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from mwp_harness._base.errors import UserError
from mwp_harness._base.readers import DATA_SUFFIXES
from mwp_harness._base.records import format_names
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import Example
from mwp_harness.scoring.entries import Entry, parse_replies, read_entries
from mwp_harness.scoring.matching import Matcher
from mwp_harness.scoring.numbers.values import normalize_prediction
from mwp_harness.scoring.predictions import Prediction, Stated, is_bare_number
from mwp_harness.scoring.replies.extraction import EXTRACTOR_VERSION, extract_from_completion
from mwp_harness.scoring.replies.formats._completions import Completion
from mwp_harness.scoring.replies.programs import limit_total_program_time
from mwp_harness.scoring.sanity_checks import check_id_offset, check_parsable, check_slot_base
from mwp_harness.scoring.score import Excerpt, Score, pool_scores, score_samples
from mwp_harness.scoring.voting import vote_unordered

_EMPTY_OUTPUTS = ([None], [""], [Completion(None)], [Completion("")])


class ReadOptions(NamedTuple):
    """The options for reading and grading a file, as the flags of `mwp score` set them."""

    vote: bool = False
    fields: Mapping[str, str] = MappingProxyType({})
    grade_cut_replies: bool = False
    in_order: bool = False
    limit: int | None = None


def score(
    predictions: Mapping[Any, Any] | str | Path,
    dataset: Dataset | Sequence[Dataset],
    split: str = "test",
    *,
    replies: bool = False,
    vote: bool = False,
    fields: Mapping[str, str] | None = None,
    grade_cut_replies: bool = False,
    in_order: bool = False,
    limit: int | None = None,
) -> Score:
    """Grade predictions, given by id or as a file. A problem without one counts as wrong.

    `dataset` may be a protocol's folds, which are pooled. With `replies`, a mapping's values are
    a language model's texts, or lists of them. Several score their mean, or with `vote` their
    most common value. `fields`, `in_order` and `limit` are `--field`, `--in-order` and `--limit`.
    Raises `UserError` for an invalid file, or an id that is not in `split`.
    """
    folds = [dataset] if isinstance(dataset, Dataset) else dataset
    options = ReadOptions(vote, fields or {}, grade_cut_replies, in_order, limit)
    if isinstance(predictions, str | Path):
        return pool_scores(score_files(Path(predictions), folds, split, options))
    source = "replies" if replies else "predictions"
    entries = (
        Entry(source, identifier, parse_replies(value, source) if replies else [value])
        for identifier, value in predictions.items()
    )
    return pool_scores(
        _score_entries([entries], source, folds, split, options._replace(in_order=False))
    )


def score_files(
    paths: Path | Sequence[Path], folds: Sequence[Dataset], split: str, options: ReadOptions
) -> list[Score]:
    """Return a score for each fold. Several `paths`, or a directory's files, are shards."""
    paths = [paths] if isinstance(paths, Path) else paths
    shards = [
        read_entries(shard, options.fields, options.in_order)
        for path in paths
        for shard in (_list_shards(path) if path.is_dir() else [path])
    ]
    return _score_entries(shards, ", ".join(map(str, paths)), folds, split, options)


def limit_split(folds: Sequence[Dataset], split: str, limit: int | None) -> list[Dataset]:
    """Return the folds that hold the first `limit` problems of `split`, reduced to those."""
    if limit is None:
        return list(folds)
    if limit < 1:
        raise UserError(f"limit must be at least 1, not {limit}.")
    limited = []
    for fold in folds:
        if examples := fold.split(split)[:limit]:
            changes: dict[str, Any] = {split: examples}
            limited.append(replace(fold, **changes))
            limit -= len(examples)
    return limited


def _list_shards(directory: Path) -> list[Path]:
    """Return the data files in `directory` in natural order, in which 2 precedes 10."""
    shards = [
        path
        for path in directory.glob("[!.~]*")
        if path.name.lower().removesuffix(".gz").endswith((*DATA_SUFFIXES, ".eval"))
    ]
    if not shards:
        raise UserError(f"{directory} contains neither a run nor a file of predictions.")
    return sorted(shards, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))


class _Samples:
    """The predictions for each problem. A reply's text is dropped once its answer is extracted."""

    def __init__(self, options: ReadOptions) -> None:
        self.predictions: defaultdict[str, list[Prediction]] = defaultdict(list)
        self.locations: dict[str, str] = {}
        self.excerpts: dict[str, Excerpt] = {}
        self.has_unmatched_failure = False
        self._options = options
        self._reference_count = 0

    def add_entry(self, entry: Entry, example: Example) -> None:
        identifier = example.problem.id
        predictions = self.predictions[identifier]
        self.locations[identifier] = entry.location
        for output in entry.outputs:
            if isinstance(output, Completion):
                prediction, rule = extract_from_completion(
                    output,
                    example.problem,
                    equations=bool(example.equation),
                    grade_truncated=self._options.grade_cut_replies,
                )
                if identifier not in self.excerpts:
                    self._check_not_reference(entry, output, example)
                    self.excerpts[identifier] = Excerpt.of(output.text or "", rule)
            else:
                prediction = _normalize_prediction(output, example)
                is_repeated = prediction is not None and predictions.count(None) < len(predictions)
                if is_repeated and not self._options.vote:
                    raise UserError(
                        f"{entry.location}: the id {identifier!r} appears twice. To grade the "
                        "most common value, add --vote."
                    )
            predictions.append(prediction)

    def _check_not_reference(self, entry: Entry, reply: Completion, example: Example) -> None:
        """Refuse a field that has a reply's name but holds the data set's own solutions."""
        if entry.output_fields and example.solution and example.solution in (reply.text or ""):
            self._reference_count += 1
            if self._reference_count > max(2, len(self.excerpts) // 2):
                selected, *others = entry.output_fields
                raise UserError(
                    f"{entry.location}: {selected!r} holds the data set's reference solutions. If "
                    f"the reply is in another field ({format_names(others)}), name it with --field "
                    f"reply=NAME. To grade the references, add --field reply={selected}."
                )

    def equalize_counts(self) -> int:
        """Return the number of samples per problem, or 0 for a vote over unequal numbers.

        A failed request is None. It stands for as many missing samples as its problem lacks, which
        is none if the request was retried.
        """
        complete = [values for values in self.predictions.values() if None not in values]
        counts = Counter(map(len, complete or self.predictions.values()))
        sample_count = max(counts, key=lambda count: (counts[count], -count), default=1)
        if self.has_unmatched_failure:
            sample_count = max(counts, default=1)
        for values in self.predictions.values():
            while len(values) > sample_count and None in values:
                values.remove(None)
            if None in values or self.has_unmatched_failure:
                values += [None] * (sample_count - len(values))
        for identifier, values in self.predictions.items():
            if len(values) != sample_count and self._options.vote:
                return 0
            if len(values) != sample_count:
                finding = f"has {len(values)} replies, not {sample_count}"
                if (len(values), sample_count) == (2, 1):
                    finding = "appears twice"
                raise UserError(
                    f"{self.locations[identifier]}: the id {identifier!r} {finding}. A mean needs "
                    "the same number of replies to each problem. To grade the most common value, "
                    "add --vote."
                )
        return sample_count


def _score_entries(
    shards: Sequence[Iterable[Entry]],
    source: str,
    folds: Sequence[Dataset],
    split: str,
    options: ReadOptions,
) -> list[Score]:
    all_examples = [example for fold in folds for example in fold.split(split)]
    matcher = Matcher(all_examples, f"the {split} split of {folds[0].name}")
    if options.in_order:
        shards = [_assign_ids(chain(*shards), source, list(matcher.examples), options.limit)]
    with limit_total_program_time():
        samples = _collect_samples(shards, source, matcher, options)
    sample_count = samples.equalize_counts()
    predictions, excerpts = samples.predictions, samples.excerpts
    majority = {
        identifier: vote_unordered(values, matcher.examples[identifier].problem)
        if len(values) > 1
        else values[0]
        for identifier, values in predictions.items()
    }
    by_sample = [
        {identifier: values[index] for identifier, values in predictions.items()}
        for index in range(sample_count if sample_count > 1 else 0)
    ]
    scores = []
    for fold in limit_split(folds, split, options.limit):
        main_score, *sample_scores = score_samples(
            [majority, *by_sample], fold, split, EXTRACTOR_VERSION if excerpts else None
        )
        if sample_scores:  # the excerpts are of each problem's first reply
            sample_scores[0] = replace(sample_scores[0], excerpts=excerpts)
        elif sample_count == 1:
            main_score = replace(main_score, excerpts=excerpts)
        scores.append(replace(main_score, samples=sample_scores, is_voted=options.vote))
    pooled = pool_scores(scores)
    if not excerpts:
        check_parsable(pooled, samples.locations, matcher.examples)
        check_slot_base(pooled, source, matcher.examples)
    if matcher.is_by_id_only:
        check_id_offset(pooled, source, matcher.examples)
    return scores


def _collect_samples(
    shards: Sequence[Iterable[Entry]], source: str, matcher: Matcher, options: ReadOptions
) -> _Samples:
    samples, graded_ids = _Samples(options), set(list(matcher.examples)[: options.limit])
    shard_indices: defaultdict[str, set[int]] = defaultdict(set)
    for shard_index, entries in enumerate(shards):
        for entry in entries:
            has_key = entry.id not in (None, "") or entry.question or entry.prompt
            if not has_key and list(entry.outputs) in _EMPTY_OUTPUTS:
                samples.has_unmatched_failure = True
            elif (example := matcher.match_entry(entry)) and example.problem.id in graded_ids:
                samples.add_entry(entry, example)
                shard_indices[example.problem.id].add(shard_index)
    matcher.check_matches()
    shared_count = sum(len(indices) > 1 for indices in shard_indices.values())
    if 2 * shared_count > len(shard_indices) and not options.vote:
        raise UserError(
            f"{source}: {shared_count} problems are in more than one file, so the files are not "
            "shards. Score each system separately; to grade them as samples of one system, "
            "concatenate the files."
        )
    return samples


def _assign_ids(
    entries: Iterable[Entry], source: str, ids: Sequence[str], limit: int | None
) -> Iterator[Entry]:
    """Give each entry the id at its position. There must be `limit` entries, or one per id."""
    expected_count = len(ids[:limit])
    entry_count = last_nonblank = 0
    written_ids = []
    for entry_count, entry in enumerate(entries, 1):
        if entry.id or list(entry.outputs) not in _EMPTY_OUTPUTS:
            last_nonblank = entry_count
        if entry_count <= len(ids):
            written_ids.append(entry.id)
            yield entry._replace(id=ids[entry_count - 1])
    # Blank lines at the end of a file are predictions only as far as they are needed.
    if not any(last_nonblank <= count <= entry_count for count in (expected_count, len(ids))):
        raise UserError(
            f"{source}: --in-order needs exactly one record for each of the {expected_count} "
            f"problems, but there are {last_nonblank}. For the first N problems, add --limit N."
        )
    written_ids = list(map(str, written_ids[:expected_count]))
    if written_ids != list(ids[:expected_count]) and set(written_ids) <= set(ids):
        raise UserError(f"{source}: the records have ids, in another order. Omit --in-order.")


def _normalize_prediction(output: object, example: Example) -> Prediction:
    try:
        prediction = normalize_prediction(output, example.problem.text)
    except TypeError:
        return f"<{type(output).__name__}>"  # graded as unparsable
    if isinstance(prediction, list) and prediction and all(map(is_bare_number, prediction)):
        if len(prediction) == 1:
            return str(prediction[0])
        # For a problem with one answer, a list of numbers is an unparsable prefix expression.
        if max(len(example.answers), len(example.gold_values)) > 1:
            return Stated(tuple(prediction))
    return prediction
