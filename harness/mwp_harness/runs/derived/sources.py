"""Scoring a source that the user names: files of predictions or replies, a run, or its folds."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mwp_harness._base.errors import UserError
from mwp_harness.probes._registry import apply_probe, list_probes
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import Example
from mwp_harness.runs.derived.text_origin import find_text_origin
from mwp_harness.runs.store.data import DatasetCache, Target
from mwp_harness.runs.store.run_files import (
    MODEL_DIR,
    Run,
    is_run,
    list_run_directories,
    read_system,
    resolve_compressed_path,
)
from mwp_harness.runs.store.systems import SeedResult, group_by_system
from mwp_harness.scoring.compare import ScoredSystem
from mwp_harness.scoring.matching import TextMismatchError
from mwp_harness.scoring.prediction_files import ReadOptions, limit_split, score_files
from mwp_harness.scoring.replies.extraction import extract_with_rules
from mwp_harness.scoring.score import Excerpt, Score, pool_scores, score_split
from mwp_harness.scoring.signature import Signature, compute_signature

_log = logging.getLogger(__name__)


def regrade_run(run: Run, dataset: Dataset, stored: Score | None = None) -> Score:
    """Grade the run's predictions again on `dataset`. `stored` selects a probe's."""
    stored, split = stored or run.score, run.record.split
    predictions = {row.id: row.prediction for row in stored.rows}
    ids = {example.problem.id for example in dataset.split(split)}
    if unknown_ids := predictions.keys() - ids:
        raise UserError(
            f"{run.folder}: the id {min(unknown_ids)!r} is not in the {split} split of "
            f"{dataset.name}."
        )
    score = score_split(predictions, dataset, split)
    if Signature.parse(score.signature).hash != Signature.parse(stored.signature).hash:
        _log.warning("The problems of %s have changed since %s was made.", dataset.name, run.folder)
    stored_rows = {row.id: row for row in stored.rows}
    rows = []
    for row in score.rows:
        stored_row = stored_rows.get(row.id, row)
        # Only the method's code could recompute the labels of a run with augmented data.
        labels = stored_row.labels if run.record.augmented else row.labels
        rows.append(
            replace(row, confidence=stored_row.confidence, sample=stored_row.sample, labels=labels)
        )
    if run.record.augmented:
        score = replace(score, top_templates=stored.top_templates, headings=stored.headings)
    return replace(score, rows=rows, extractor=run.record.extractor)


def apply_stored_probe(run: Run, dataset: Dataset, name: str) -> Dataset | None:
    """Return `dataset` under the run's probe `name`, or None if that version is unavailable."""
    probe, split = list_probes().get(name), run.record.split
    if probe is None:
        return None
    version = str(probe.select_variant(dataset.split(split)))
    is_same_version = version == Signature.parse(run.record.probes[name]).probe
    return apply_probe(dataset, split, probe) if is_same_version else None


def read_trials(source: str | Path) -> list[SeedResult]:
    """Return the seeds of the one system in a run or a directory of runs, or raise `UserError`."""
    first, *others = group_by_system(read_system(source))
    if others:
        raise UserError(f"{source} contains several systems, or only some of a system's folds.")
    return first


def read_trial(source: str | Path) -> SeedResult:
    """Return the only seed in `source`, or raise `UserError`."""
    trial, *others = read_trials(source)
    if others:
        raise UserError(f"{source} contains several seeds. Name one of them.")
    return trial


def is_run_source(source: str | Path) -> bool:
    """Return whether `source` names runs, as opposed to a file or a directory of shards."""
    path = Path(source)
    is_shard_directory = path.is_dir() and not (
        list_run_directories(path) or (path / MODEL_DIR).is_dir()
    )
    return is_run(source) and not is_shard_directory


def score_seeds(
    source: str | Path, target: Target, data_cache: DatasetCache, options: ReadOptions
) -> list[ScoredSystem]:
    """Return a score for each seed of a run, or for each sample of a file."""
    if is_run_source(source):
        trials = read_trials(source)
        return [score_trial(trial, target, data_cache, options.limit) for trial in trials]
    score, examples = score_sources([source], target, data_cache, options)
    return [ScoredSystem(sample, examples) for sample in score.averaged_scores]


def score_sources(
    sources: Sequence[str | Path], target: Target, data_cache: DatasetCache, options: ReadOptions
) -> ScoredSystem:
    """Score one run, or the files and directories that are the shards of one system's output."""
    if runs := list(filter(is_run_source, sources)):
        if len(sources) > 1:
            raise UserError(f"{runs[0]} is a run, and only files can be shards. Score it alone.")
        return score_trial(read_trial(runs[0]), target, data_cache, options.limit)
    paths = list(map(find_file, sources))
    folds, split = data_cache.load_for_target(target, sources[0]), target.split or "test"
    try:
        score = pool_scores(score_files(paths, folds, split, options))
    except TextMismatchError as error:
        if origin := find_text_origin(error.texts, target, data_cache):
            raise UserError(f"{error.finding} These are the problems of {origin}.") from error
        raise
    folds = limit_split(folds, split, options.limit)
    return ScoredSystem(score, [example for fold in folds for example in fold.split(split)])


def find_file(source: str | Path) -> Path:
    """Return the path of `source` or of its gzipped form. Raise `UserError` if neither exists."""
    path = resolve_compressed_path(Path(source))
    if not path.exists():
        raise UserError(f"{source}: no such file or run.")
    return path


def score_trial(
    trial: SeedResult, target: Target, data_cache: DatasetCache, limit: int | None = None
) -> ScoredSystem:
    """Regrade one seed's runs, on the first `limit` problems if given.

    If the data is unavailable, return the stored verdicts.
    """
    probe, split = target.probe, trial.runs[0].record.split
    if probe and probe not in trial.score.probes:
        raise UserError(
            f"{trial.runs[0].folder} has no answers to the probe {probe}. Run `mwp probe` first."
        )
    scores, folds = [], []
    for run in trial.runs:
        target.check_matches_run(run)
        dataset = data_cache.load_for_run(run, target.dataset)
        if dataset and probe:
            dataset = apply_stored_probe(run, dataset, probe)
        if dataset is None and limit:
            raise UserError(f"--limit needs the data of {run.folder}, which is unavailable.")
        if dataset is None:
            _log.info("%s is unavailable, so the stored verdicts are shown.", run.record.dataset)
            return ScoredSystem(trial.score.probes[probe] if probe else trial.score, None)
        scores.append(regrade_run(run, dataset, run.score.probes.get(probe or "")))
        folds.append(dataset)
    if limit:
        folds = limit_split(folds, split, limit)
        scores = [
            replace(
                score,
                rows=score.rows[: len(fold.split(split))],
                signature=compute_signature(fold, split),
            )
            for score, fold in zip(scores, folds, strict=False)
        ]
    examples = [example for fold in folds for example in fold.split(split)]
    return ScoredSystem(
        replace(pool_scores(scores), excerpts=_StoredReplies(trial, examples)), examples
    )


class _StoredReplies(Mapping[str, Excerpt]):
    """The replies that a language model's run has stored, which are loaded on first access."""

    def __init__(self, trial: SeedResult, examples: list[Example]) -> None:
        self._runs = trial.runs
        self._problems = {example.problem.id: example.problem for example in examples}

    def __getitem__(self, identifier: str) -> Excerpt:
        text = self._texts[identifier]
        return Excerpt.of(text, extract_with_rules(text, self._problems[identifier], False)[1])

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    @cached_property
    def _texts(self) -> dict[str, str]:
        replies = []
        for run in self._runs:
            for path in (run.folder / MODEL_DIR).glob("replies/*.json"):
                with suppress(ValueError, KeyError, TypeError):
                    reply = json.loads(path.read_bytes())
                    question = self._problems[reply["id"]].text
                    prompt = reply.get("asked") or question
                    if not reply.get("sample") and question in prompt:
                        replies.append((len(prompt), reply["id"], str(reply["text"])))
        # A probe reuses the ids, and its prompt may contain the original, so the shortest wins.
        return {identifier: text for _, identifier, text in sorted(replies, reverse=True)}
