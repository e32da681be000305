"""Running a sweep's jobs on this machine, each in a separate process."""

import logging
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from mwp_harness.runs.sweeps.plan import Job

_log = logging.getLogger(__name__)


def run_jobs(jobs: list[Job], worker_count: int) -> dict[Path, str]:
    """Run the unfinished `jobs`. Return the reason for each failure, by directory."""
    free_slots: SimpleQueue[dict[str, str]] = SimpleQueue()
    for environment in divide_resources(worker_count):
        free_slots.put(environment)

    def run_job(job: Job) -> str | None:
        if any(futures[dependency].result() for dependency in job.dependencies):
            return "a run that it needs has failed"
        if job.is_finished:
            return job.find_conflict()
        job.log_path.parent.mkdir(parents=True, exist_ok=True)
        _log.info("Starting %s; its progress goes to %s", job.directory.name, job.log_path)
        environment = free_slots.get()
        try:
            with job.log_path.open("ab") as log:
                status = subprocess.call(
                    job.command, stdout=log, stderr=log, env=os.environ | environment
                )
        finally:
            free_slots.put(environment)
        _log.info("%s %s", "Failed:" if status else "Finished", job.directory.name)
        return f"exit status {status}; see {job.log_path}" if status else None

    # Jobs start in order, so one that waits for another never keeps it from starting.
    pool = ThreadPoolExecutor(worker_count)
    futures = {}
    try:
        for job in sorted(jobs, key=lambda job: bool(job.dependencies)):
            futures[job.directory] = pool.submit(run_job, job)
        return {
            directory: reason
            for directory, future in futures.items()
            if (reason := future.result())
        }
    finally:
        pool.shutdown(cancel_futures=True)


def divide_resources(count: int) -> list[dict[str, str]]:
    """Return environment variables for each of `count` workers: a GPU and a thread count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = {
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(max(1, (cores or 1) // count)))
    }
    if not (gpus := _list_gpus()):
        return [threads] * count
    if count > len(gpus):
        _log.warning("%d jobs at a time will share %d GPUs.", count, len(gpus))
    return [threads | {"CUDA_VISIBLE_DEVICES": gpus[k % len(gpus)]} for k in range(count)]


def _list_gpus() -> list[str]:
    device_list = os.environ.get("CUDA_VISIBLE_DEVICES")
    if device_list is None and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        process = subprocess.run(query, capture_output=True, text=True)
        device_list = "" if process.returncode else process.stdout
    return [name for name in re.split(r"[,\s]+", device_list or "") if name not in ("", "-1")]
