"""Running a sweep's jobs on a Slurm cluster, through submitit.

Slurm's queue is the only state: a job is named after its run's directory. So a repeated command
finds the jobs that an earlier one submitted, whenever that one died.
"""

import getpass
import logging
import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping
from math import ceil
from pathlib import Path
from typing import Any

import submitit
from filelock import FileLock, Timeout

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.runs.store.record import compute_short_hash
from mwp_harness.runs.sweeps.plan import Job

_RESOURCES = {
    "partition": "partition",
    "time": "time",
    "gpus": "gpus_per_node",
    "memory": "mem",
    "cpus": "cpus_per_task",
    "account": "account",
    "qos": "qos",
    "constraint": "constraint",
}
_SBATCH_DEFAULTS = ("account", "partition", "qos", "constraint", "reservation", "wckey")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
_MAX_REQUEUES = 100
_MAX_POLL_INTERVAL = 30.0
_log = logging.getLogger(__name__)


class _Task:
    """What a node runs: the job's command. Run again, that command resumes."""

    def __init__(self, command: list[str], log: Path) -> None:
        self.command, self.log = command, log

    def __call__(self) -> None:
        threads = {"OMP_NUM_THREADS": os.environ.get("SLURM_CPUS_PER_TASK", "1")}
        with self.log.open("ab") as log:
            subprocess.run(
                self.command, stdout=log, stderr=log, env=threads | os.environ, check=True
            )

    def checkpoint(self) -> Any:
        """submitit calls this before it queues a job again that is pre-empted or out of time."""
        return submitit.helpers.DelayedSubmission(self)


def parse_resources(resources: Mapping[str, str]) -> dict[str, Any]:
    """Return the `--resource` pairs as submitit's parameters. Raises `UserError` if invalid."""
    for key, value in resources.items():
        check_name("resource", key, _RESOURCES)
        if not re.fullmatch(r"\d+" if key == "cpus" else r"[\w.:,&|*@/\[\]-]+", value):
            raise UserError(f"--resource {key} cannot be {value!r}.")
    parameters: dict[str, Any] = {_RESOURCES[key]: value for key, value in resources.items()}
    if resources.get("gpus") == "0":
        del parameters["gpus_per_node"]
    minutes = _parse_minutes(resources.get("time", "240"))
    return parameters | {"time": minutes, "signal_delay_s": min(90, 10 * minutes)}


def run_jobs(jobs: list[Job], runs: Path, parameters: Mapping[str, Any]) -> dict[Path, str]:
    """Submit what is neither finished nor queued, and wait. Return the failures, by directory."""
    if not shutil.which("sbatch"):
        raise UserError("--on slurm needs Slurm's sbatch, which is not on PATH.")
    failures = {job.directory: reason for job in jobs if (reason := job.find_conflict())}
    logs = runs / "slurm"
    logs.mkdir(parents=True, exist_ok=True)
    ids: dict[Path, str] = {}
    try:
        with FileLock(logs / ".lock", timeout=600):
            queued = _read_queue()
            for job in jobs:
                if job.directory in failures or (
                    _get_job_name(job) not in queued and job.is_finished
                ):
                    continue
                if failures.keys() & job.dependencies:
                    failures[job.directory] = "a run that it needs has failed"
                elif _get_job_name(job) in queued:
                    ids[job.directory] = queued[_get_job_name(job)]
                    _log.info("%s is already job %s", job.directory.name, ids[job.directory])
                else:
                    dependency_ids = [
                        ids[dependency] for dependency in job.dependencies if dependency in ids
                    ]
                    ids[job.directory] = _submit_job(job, dependency_ids, logs, parameters)
    except Timeout as error:
        raise UserError(f"Another sweep is submitting to {runs}. Wait for it.") from error
    _wait_for_jobs(set(ids.values()))
    for job in jobs:
        if job.directory in ids and not job.is_finished:
            log_hint = f"see {job.log_path} and {logs / ids[job.directory]}_0_log.err"
            reason = f"job {ids[job.directory]} ended without finishing; {log_hint}"
            failures[job.directory] = (
                "a run that it needs has failed" if failures.keys() & job.dependencies else reason
            )
    return failures


def _submit_job(
    job: Job, dependency_ids: list[str], logs: Path, parameters: Mapping[str, Any]
) -> str:
    extra_parameters: dict[str, Any] = {"requeue": True}
    if dependency_ids:
        extra_parameters |= {
            "kill-on-invalid-dep": "yes",
            "dependency": f"afterok:{':'.join(dependency_ids)}",
        }
    # sbatch's environment wins over the script, so a default must not undo a --resource.
    defaults = [f"SBATCH_{name.upper()}" for name in _SBATCH_DEFAULTS if name not in parameters]
    preserved = ("SLURM_CONF", "SLURM_CLUSTERS", *defaults)
    settings = {key: os.environ[key] for key in preserved if key in os.environ}
    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MAX_REQUEUES)
    executor.update_parameters(
        job_name=_get_job_name(job), additional_parameters=extra_parameters, **parameters
    )
    try:
        with submitit.helpers.clean_env():  # of a Slurm job that this command may run in
            os.environ.update(settings)
            submitted = executor.submit(_Task(job.command, job.log_path.resolve()))
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused {job.directory.name}: {str(error).strip()}") from error
    _log.info(
        "Submitted %s as job %s; its progress goes to %s",
        job.directory.name,
        submitted.job_id,
        job.log_path,
    )
    return str(submitted.job_id)


def _wait_for_jobs(ids: set[str]) -> None:
    interval = 1.0
    while ids:
        time.sleep(interval := min(_MAX_POLL_INTERVAL, 1.2 * interval))
        try:
            ids = ids & set(_read_queue().values())
        except UserError as error:  # a busy controller is no reason to give up a day's wait
            _log.warning("%s", error)


def _read_queue() -> dict[str, str]:
    """Return the ids of this user's unfinished jobs, by name."""
    query = ["squeue", "--all", "--noheader", "--user", getpass.getuser(), "--format", "%i %j"]
    # A user's filters would hide live jobs, and we would submit them again.
    unfiltered = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    process = subprocess.run(query, capture_output=True, text=True, env=unfiltered)
    if process.returncode:
        raise UserError(f"squeue failed: {process.stderr.strip()}")
    lines = (line.partition(" ") for line in process.stdout.splitlines())
    return {name: number for number, _, name in lines}


def _get_job_name(job: Job) -> str:
    readable = re.sub(r"[^\w.-]", "_", job.record.method)
    return f"mwp-{readable}-{compute_short_hash(str(job.directory.resolve()))}"


def _parse_minutes(text: str) -> int:
    """Slurm's formats: M, M:S, H:M:S, D-H, D-H:M, D-H:M:S."""
    if not (match := _TIME.fullmatch(text)):
        raise UserError(f"--resource time takes minutes, H:MM:SS or D-H, not {text!r}.")
    days, first, second, third = (int(part or 0) for part in match.groups())
    in_hours = match[1] or match[4]
    minutes = 1440 * days + 60 * first + second + third / 60 if in_hours else first + second / 60
    return max(1, ceil(minutes))
