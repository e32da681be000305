"""A sweep's plan, and its expansion into jobs."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.datasets.catalog import resolve_dataset
from mwp_harness.plugins.registry import find_plugin
from mwp_harness.plugins.settings import select_settings
from mwp_harness.runs.execution.execute import is_finished_run
from mwp_harness.runs.execution.request import Request, ResolvedRequest, resolve_request
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.ownership import is_complete_run
from mwp_harness.runs.store.record import RunRecord

MAX_RUNS = 10_000


@dataclass(frozen=True)
class Job:
    resolved: ResolvedRequest
    directory: Path
    data_cache: DatasetCache
    dependencies: tuple[Path, ...] = ()
    """The directories of the runs that its `@method` options stand for."""

    @property
    def record(self) -> RunRecord:
        return self.resolved.record

    @property
    def is_finished(self) -> bool:
        return is_complete_run(self.directory)

    @property
    def log_path(self) -> Path:
        return self.directory.with_name(f"{self.directory.name}.log")

    @property
    def arguments(self) -> list[str]:
        return [*self.resolved.request.to_arguments(), "--out", str(self.directory)]

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-m", "mwp_harness", *self.arguments]

    def find_conflict(self) -> str | None:
        """Return a message if the job's directory contains a different finished run."""
        try:
            is_finished_run(self.directory, self.resolved, self.data_cache)
        except UserError as error:
            return str(error)
        return None


def expand_plan(plan: Mapping[str, Any], parent_directory: Path) -> list[Job]:
    """Return a job for each run of `plan`, each after its dependencies, or raise `UserError`."""
    setting_names = sorted(set().union(*map(_list_settings, plan["methods"])))
    jobs: dict[Path, Job] = {}
    data_cache = DatasetCache()
    for request in _generate_requests(plan):
        for name in request.options:
            check_name("setting", name, setting_names)
        _add_job(request, parent_directory, jobs, data_cache)
    return list(jobs.values())


def _generate_requests(plan: Mapping[str, Any]) -> Iterator[Request]:
    lists = {k: v if isinstance(v, list) else [v] for k, v in plan.get("options", {}).items()}
    shared = {key: plan[key] for key in ("protocol", "profile", "split", "limit") if key in plan}
    axes: tuple[Any, ...] = (
        plan["methods"],
        plan.get("seeds", [0]),
        plan.get("folds")
        or resolve_dataset(plan["dataset"], plan.get("protocol")).select_folds(None),
        plan.get("train_shares", [1]),
        plan.get("variants", [{}]),
        *lists.values(),
    )
    if (count := prod(map(len, axes))) > MAX_RUNS:
        raise UserError(f"The plan has {count:,} runs, more than the limit of {MAX_RUNS:,} runs.")
    for method, seed, fold, fraction, variant, *values in product(*axes):
        options = dict(zip(lists, values, strict=True)) | variant
        request = Request(method, plan["dataset"], seed=seed, options=options, fold=fold, **shared)
        yield replace(request, train_share=float(fraction))


def _add_job(
    request: Request, parent_directory: Path, jobs: dict[Path, Job], data_cache: DatasetCache
) -> Path:
    """Add the run, with the options that its method has, after its dependencies."""
    setting_names = _list_settings(request.method)
    options = {name: value for name, value in request.options.items() if name in setting_names}
    references = {k: v[1:] for k, v in options.items() if isinstance(v, str) and v.startswith("@")}
    literals = {name: value for name, value in options.items() if name not in references}
    dependencies = {
        name: _add_job(
            replace(request, method=method, options=literals), parent_directory, jobs, data_cache
        )
        for name, method in references.items()
    }
    options = literals | {name: str(path) for name, path in dependencies.items()}
    resolved = resolve_request(replace(request, options=options))
    directory = parent_directory / resolved.record.build_directory_name()
    job = Job(resolved, directory, data_cache, tuple(dependencies.values()))
    job = jobs.setdefault(directory, job)
    for name in select_settings(type(resolved.method), "run"):
        if getattr(job.resolved.method, name) != getattr(resolved.method, name):
            raise UserError(
                f"Two runs differ only in {name}, so both would go to {directory}. "
                "Put them in separate sweeps, with different values of --out."
            )
    return directory


def _list_settings(method: str) -> set[str]:
    return {field.name for field in dataclasses.fields(find_plugin(method).load())}
