"""The commands that train: run, resume, sweep and demo."""

import os
import shlex
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mwp_harness._base.errors import UserError, build_missing_extra_error, check_name
from mwp_harness._base.formats import read_checked
from mwp_harness.cli import options as shared
from mwp_harness.cli.display import print_rankings, print_runs
from mwp_harness.cli.leaderboards import submit_and_print
from mwp_harness.runs.execution.execute import execute_folds, execute_run, list_folds
from mwp_harness.runs.execution.preparation import DEFAULT_RUNS_DIRECTORY, describe_run, prepare_run
from mwp_harness.runs.execution.request import Request
from mwp_harness.runs.execution.resume import reconstruct_request
from mwp_harness.runs.store.run_files import read_run

if TYPE_CHECKING:
    from mwp_harness.runs.sweeps.plan import Job


def run(
    method: Annotated[str, Argument(help="A name from `mwp list`, or the path of a .py file.")],
    dataset: shared.DatasetName,
    protocol: shared.Protocol = None,
    profile: shared.Profile = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    settings: shared.Settings = None,
    split: Annotated[str, Option(help="valid grades valid and leaves test alone.")] = "test",
    fold: shared.Fold = None,
    train_share: Annotated[float, Option(help="Keep a seeded fraction of train.")] = 1.0,
    limit: shared.Limit = None,
    device: shared.Device = "auto",
    out: shared.Out = None,
    force: shared.Force = False,
    again: Annotated[
        bool, Option("--again", help="Predict anew from a finished run's model or replies.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the device, encoder, stages and output directory.")
    ] = False,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Train a method, grade it, and store the run. Repeat the command to resume."""
    options = shared.parse_settings(settings)
    request = Request(
        method, dataset, protocol, profile, seed, options, split, fold, train_share, limit, device
    )
    if dry_run:
        for fold_request, directory in list_folds(request, out):
            prepared = prepare_run(fold_request, directory, data_dir, force)
            print(describe_run(prepared, prepared.plan_training()))
        return
    _execute_and_print(request, out, data_dir, as_json, force, again)


def resume(
    run_directory: Annotated[Path, Argument(help="An unfinished run, or its folds.")],
    method: shared.MethodFile = None,
    dataset: Annotated[str | None, Option(help="Your own data, if it has moved.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="An incidental setting, or a moved path."),
    ] = None,
    device: shared.Device = "auto",
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Continue an interrupted run with the settings that it began with."""
    overrides = shared.parse_settings(settings)
    request = reconstruct_request(run_directory, method, dataset, overrides, data_dir)
    _execute_and_print(replace(request, device=device), run_directory, data_dir, as_json)


def _execute_and_print(
    request: Request,
    output_directory: Path | None,
    data_dir: Path | None,
    as_json: bool,
    force: bool = False,
    again: bool = False,
) -> None:
    try:
        runs = execute_folds(request, output_directory, force, data_dir, again)
    except KeyboardInterrupt:
        message = "Stopped. Repeat the command, without --force, or use `mwp resume`."
        print(f"\n{message}", file=sys.stderr)
        raise
    if runs:
        print_runs(runs, as_json)


def sweep(
    plan: Annotated[Path, Argument(help="A TOML file; see leaderboards/plans/.")],
    jobs: Annotated[int, Option(min=1, help="Runs at a time on this machine.")] = 1,
    on: Annotated[str, Option(help="local or slurm.")] = "local",
    resources: Annotated[
        list[str] | None,
        Option(
            "--resource",
            metavar="KEY=VALUE",
            help="For each Slurm job: partition, time, gpus, memory, cpus, account, qos.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the runs.")] = False,
    submit: Annotated[bool, Option("--submit", help="Put the runs on the leaderboards.")] = False,
    dataset: Annotated[str | None, Option(help="In place of the plan's.")] = None,
    protocol: Annotated[str | None, Option(help="In place of the plan's.")] = None,
    profile: Annotated[str | None, Option(help="In place of the plan's.")] = None,
    split: Annotated[str | None, Option(help="In place of the plan's.")] = None,
    limit: shared.Limit = None,
    settings: shared.Settings = None,
    out: Annotated[Path, Option(help="The parent directory of the runs.")] = DEFAULT_RUNS_DIRECTORY,
    boards: shared.LeaderboardDirectory = shared.DEFAULT_LEADERBOARD_DIRECTORY,
    data_dir: shared.DataDir = None,
) -> None:
    """Run a plan. Finished runs are skipped, and interrupted ones resumed."""
    from mwp_harness.leaderboard.submission import build_run_submission
    from mwp_harness.runs.sweeps import local
    from mwp_harness.runs.sweeps.plan import expand_plan

    check_name("backend", on, ("local", "slurm"))
    if on == "slurm":
        from mwp_harness.runs.sweeps import slurm

        parameters = slurm.parse_resources(shared.parse_settings(resources, "--resource"))
    elif resources:
        raise UserError("--resource goes with --on slurm.")
    if data_dir:
        os.environ["MWP_DATA_DIR"] = str(data_dir)
    overrides = {
        "dataset": dataset,
        "protocol": protocol,
        "profile": profile,
        "split": split,
        "limit": limit,
    }
    planned = read_checked("plan", plan)
    planned |= {key: value for key, value in overrides.items() if value}
    planned["options"] = planned.get("options", {}) | shared.parse_settings(settings)
    if submit and ("limit" in planned or planned.get("split") == "valid"):
        raise UserError("--submit needs runs without --limit, graded on test.")
    try:
        sweep_jobs = expand_plan(planned, out)
    except UserError as error:
        raise UserError(f"{plan}: {error}") from error
    if dry_run:
        for job in sweep_jobs:
            print(shlex.join(["mwp", *job.arguments]) + _describe_state(job))
        return
    if on == "slurm":
        failures = slurm.run_jobs(sweep_jobs, out, parameters)
    else:
        failures = local.run_jobs(sweep_jobs, jobs)
    runs = [read_run(job.directory) for job in sweep_jobs if job.directory not in failures]
    study = planned.get("study", plan.stem)  # so that all fractions of train share a table
    print_rankings(replace(run, record=replace(run.record, study=study)) for run in runs)
    if submit and runs:
        results = [build_run_submission(run, {"study": planned.get("study")}) for run in runs]
        submit_and_print(results, boards, force=False)
    for directory, reason in failures.items():
        print(f"Failed: {directory}: {reason}", file=sys.stderr)
    raise Exit(1 if failures else 0)


def _describe_state(job: "Job") -> str:
    return f"  # {job.find_conflict() or 'finished'}" if job.is_finished else ""


def demo() -> None:
    """Train three solvers on generated problems, offline, and print their leaderboard."""
    names = ["majority", "retrieval", "gts"]
    if find_spec("torch") is None:
        print(build_missing_extra_error("gts", ModuleNotFoundError(name="torch")), file=sys.stderr)
        names.remove("gts")
    with TemporaryDirectory() as temporary_directory:
        runs = [
            execute_run(Request(n, "demo", "steps", "smoke"), Path(temporary_directory, n))
            for n in names
        ]
        print("\nThe demo set: generated problems, which say nothing about real ones.\n")
        print_rankings([run for run in runs if run], breakdowns=("tree_size", "template"))
    print("Next, on real problems, which it downloads:\n\n    mwp run retrieval math23k")
