"""Finding the data that a run, or a file of predictions, is for."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mwp_harness._base.errors import UserError
from mwp_harness.datasets.catalog import (
    ResolvedDataset,
    find_spec,
    get_data_directory,
    is_downloaded,
    load_resolved_dataset,
    resolve_dataset,
)
from mwp_harness.datasets.custom import find_split_files
from mwp_harness.probes._registry import apply_probe, find_probe
from mwp_harness.problems.dataset import Breakdown, Dataset, Trained
from mwp_harness.problems.example import Example
from mwp_harness.runs.store.record import DataChoice, RunRecord
from mwp_harness.runs.store.run_files import Run


class Target(NamedTuple):
    """The data that the command's options select. An option that was omitted is None."""

    dataset: str | None = None
    protocol: str | None = None
    split: str | None = None
    fold: int | None = None
    probe: str | None = None

    def check_matches_run(self, run: Run) -> None:
        """Raise `UserError` if an option differs from the record of `run`."""
        normalized = self._replace(
            dataset=self.dataset and Path(self.dataset).resolve().name, probe=None
        )
        for key, requested in normalized._asdict().items():
            if requested is not None and requested != (actual := getattr(run.record, key)):
                raise UserError(f"{run.folder} is a run with {key} {actual}, not {requested}.")


class DatasetCache:
    """Loads each fold of each data set once."""

    def __init__(self, data_dir: str | Path | None = None) -> None:
        self.data_dir = data_dir
        self._loaded: dict[tuple[object, ...], Dataset] = {}

    def load(
        self, resolved: ResolvedDataset, fold: int | None, language: str | None = None
    ) -> Dataset:
        key = resolved.path or resolved.name, resolved.protocol, fold, resolved.path and language
        if key not in self._loaded:
            self._loaded[key] = load_resolved_dataset(resolved, fold, self.data_dir, language)
        return self._loaded[key]

    def load_for_target(self, target: Target, source: object) -> list[Dataset]:
        """Return the fold that `target` selects, or all folds. `source` is named in errors."""
        if target.dataset is None:
            raise UserError(f"Specify the data set of {source} with --dataset NAME.")
        resolved = resolve_dataset(target.dataset, target.protocol)
        folds = [self.load(resolved, fold) for fold in resolved.select_folds(target.fold)]
        if target.probe is None:
            return folds
        return [
            apply_probe(fold, target.split or "test", find_probe(target.probe)) for fold in folds
        ]

    def load_for_run(
        self, run: Run, custom_path: str | None = None, download: bool = False
    ) -> Dataset | None:
        """Return `load_for_record` for the run's record."""
        return self.load_for_record(run.record, custom_path, download)

    def require_for_record(
        self, run: Run, record: RunRecord, custom_path: str | None = None
    ) -> Dataset:
        """Return `load_for_record`, downloading if necessary, or raise `UserError`."""
        if (dataset := self.load_for_record(record, custom_path, download=True)) is None:
            raise UserError(
                f"The data of {run.folder} is neither in the working directory nor in --data-dir."
            )
        return dataset

    def load_for_record(
        self, record: RunRecord, custom_path: str | None = None, download: bool = False
    ) -> Dataset | None:
        """Return the record's data, with the train split that the run used, or None if absent.

        A user's data is looked up at `custom_path`, then by name in the working directory and in
        the data directory.
        """
        dataset = self._find_dataset(record, custom_path, download)
        shares = record.shares or [(record.train_share, record.seed or 0)]
        if dataset is None or (origin := record.trained_on) is None:
            return dataset and dataset.shares(shares)
        source_dataset = self._find_dataset(origin, None, download)
        return source_dataset and _replace_train_split(dataset, source_dataset.shares(shares).train)

    def _find_dataset(
        self, record: RunRecord | DataChoice, custom_path: str | None, download: bool
    ) -> Dataset | None:
        if record.own_data:
            candidates = (
                custom_path,
                record.dataset,
                get_data_directory(self.data_dir) / record.dataset,
            )
            paths = (Path(name) for name in candidates if name and Path(name).exists())
            if not (path := next((path for path in paths if find_split_files(path, "test")), None)):
                return None
            resolved = ResolvedDataset(None, path.resolve(), record.protocol)
        else:
            spec = find_spec(record.dataset)
            if not spec or not (download or is_downloaded(spec, record.protocol, self.data_dir)):
                return None
            resolved = ResolvedDataset(spec, None, record.protocol)
        return self.load(resolved, record.fold, record.language).limit_examples(record.limit)


def _replace_train_split(dataset: Dataset, train: list[Example]) -> Dataset:
    keys = {example.problem.key for example in train}

    def get_label(example: Example, trained: Trained) -> str:
        return "in_train" if example.problem.key in keys else "new"

    breakdown = Breakdown("trained_on", "problem that the model was trained on", get_label)
    return replace(dataset, train=train, breakdowns=[*dataset.breakdowns, breakdown])
