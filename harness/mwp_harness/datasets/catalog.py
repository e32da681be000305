"""Finding data sets by name, and loading them."""

import importlib
import logging
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mwp_harness._base.discovery import list_entry_point_modules, list_modules
from mwp_harness._base.errors import UserError, check_name
from mwp_harness._base.memory import pause_garbage_collection
from mwp_harness.datasets import custom
from mwp_harness.datasets.download import download_file, verify_file
from mwp_harness.datasets.spec import DatasetSpec
from mwp_harness.problems.dataset import Dataset

GROUP = "mwp_harness.datasets"
_log = logging.getLogger(__name__)


class ResolvedDataset(NamedTuple):
    """A declared data set (`spec`) or a user's data (`path`), under one protocol."""

    spec: DatasetSpec | None
    path: Path | None
    protocol: str

    @property
    def name(self) -> str:
        return self.spec.name if self.spec else self.path.name if self.path else ""

    @property
    def folds(self) -> int | None:
        return self.spec.protocols[self.protocol].folds if self.spec else None

    def language(self, known_code: str | None = None) -> str:
        """Return the declared language code, else `known_code`, else the detected one."""
        if self.spec:
            return self.spec.language.code
        return known_code or custom.detect_language(Path(self.path or ""))

    def check_fold(self, fold: int | None) -> None:
        """Raise `UserError` unless `fold` is valid for the protocol."""
        if self.folds and fold not in range(self.folds):
            raise UserError(
                f"The protocol {self.protocol} needs --fold, from 0 to {self.folds - 1}"
                + ("." if fold is None else f", not {fold}.")
            )
        if not self.folds and fold is not None:
            raise UserError(
                f"--fold {fold} needs a protocol that has folds; {self.protocol} has none."
            )

    def select_folds(self, fold: int | None) -> Sequence[int | None]:
        """Return `[fold]`, or all folds if `fold` is None and the protocol has folds."""
        return range(self.folds) if self.folds and fold is None else [fold]


def load_all_specs() -> dict[str, DatasetSpec]:
    """Return the built-in and the installed data sets, by name."""
    specs = dict(_load_built_in_specs())
    for module, path in list_entry_point_modules(GROUP).items():
        try:
            spec = importlib.import_module(module).SPEC
            specs.setdefault(spec.name, spec)
        except Exception as error:  # noqa: BLE001 (one package's error must not stop the others)
            _log.warning("%s offers no data set: %s: %s", path, type(error).__name__, error)
            continue
        if specs[spec.name] is not spec:
            _log.warning("%s is skipped: another data set is named %s.", path, spec.name)
    return dict(sorted(specs.items()))


def find_spec(name: str) -> DatasetSpec | None:
    """Return the data set called `name`, or None."""
    return _load_built_in_specs().get(name) or load_all_specs().get(name)


def get_dataset_title(name: str) -> str:
    """Return a built-in data set's title, else `name`, regardless of installed plugins."""
    return _load_built_in_specs()[name].title if name in _load_built_in_specs() else name


def resolve_dataset(name: str | Path, protocol: str | None = None) -> ResolvedDataset:
    """Resolve `name` and `protocol`, which defaults to the first, or raise `UserError`.

    A data set's name takes precedence; a directory or file of that name is `./NAME`.
    """
    spec = find_spec(name) if isinstance(name, str) else None
    if spec:
        check_name("protocol", protocol := protocol or next(iter(spec.protocols)), spec.protocols)
        return ResolvedDataset(spec, None, protocol)
    if not name or not Path(name).exists():
        check_name("data set, directory or file", str(name), load_all_specs())
        return resolve_dataset(str(name), protocol)
    check_name("protocol", protocol or "standard", ["standard"])
    return ResolvedDataset(None, Path(name).resolve(), "standard")


def get_data_directory(override: str | Path | None = None) -> Path:
    """Return `override`, else `MWP_DATA_DIR`, else the user's cache directory."""
    from platformdirs import user_cache_path

    return Path(override or os.environ.get("MWP_DATA_DIR") or user_cache_path("mwp-harness"))


def load_dataset(
    name: str | Path,
    protocol: str | None = None,
    *,
    fold: int | None = None,
    data_dir: str | Path | None = None,
) -> Dataset:
    """Load a data set by name, or your own directory or file. Missing files are downloaded."""
    return load_resolved_dataset(resolve_dataset(name, protocol), fold, data_dir)


def load_folds(
    name: str | Path, protocol: str | None = None, *, data_dir: str | Path | None = None
) -> list[Dataset]:
    """Load every fold of a k-fold protocol, or the one `Dataset` of another protocol."""
    resolved = resolve_dataset(name, protocol)
    return [load_resolved_dataset(resolved, fold, data_dir) for fold in resolved.select_folds(None)]


@pause_garbage_collection()
def load_resolved_dataset(
    resolved: ResolvedDataset,
    fold: int | None,
    data_dir: str | Path | None,
    language: str | None = None,
) -> Dataset:
    """Load one fold. `language` overrides the detection for a user's data."""
    resolved.check_fold(fold)
    if (spec := resolved.spec) is None:
        return custom.load_custom_dataset(Path(resolved.path or ""), language)
    directory = get_data_directory(data_dir) / spec.name
    _fetch_protocol_files(spec, resolved.protocol, directory)
    train, valid, test = spec.read(directory, resolved.protocol, fold)
    return Dataset(
        spec.name,
        resolved.protocol,
        train,
        valid,
        test,
        fold=fold,
        folds=resolved.folds,
        language=spec.language.code,
        breakdowns=spec.breakdowns,
        lenient=spec.lenient,
    )


def is_downloaded(spec: DatasetSpec, protocol: str, data_dir: str | Path | None = None) -> bool:
    """Return whether `protocol` can be loaded without a download."""
    directory = get_data_directory(data_dir) / spec.name
    return all((directory / file).exists() for file in spec.list_files(protocol))


@cache
def _load_built_in_specs() -> dict[str, DatasetSpec]:
    modules = map(importlib.import_module, list_modules(f"{__package__}.sets"))
    return {module.SPEC.name: module.SPEC for module in modules}


def fetch_file(spec: DatasetSpec, file_name: str, directory: Path) -> None:
    """Download one of `spec.files` into `directory`, or verify the copy that is there."""
    path = directory / file_name
    if path.exists():
        verify_file(spec.files[file_name], path, spec.name)
    else:
        download_file(spec.files[file_name], path)


def _fetch_protocol_files(spec: DatasetSpec, protocol: str, directory: Path) -> None:
    for file_name in spec.list_files(protocol):
        try:
            fetch_file(spec, file_name, directory)
        except UserError as error:
            others = [name for name in spec.protocols if file_name not in spec.list_files(name)]
            hint = "".join(f"\n--protocol {name} does not need this file." for name in others)
            raise UserError(f"{error}{hint}") from error
