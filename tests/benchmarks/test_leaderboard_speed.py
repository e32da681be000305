"""Regenerating the leaderboards, and tables of many runs, against their yardsticks."""

import gzip
import json
import resource
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest

from mwp_harness.runs.store.run_files import find_runs, read_run, write_run
from support import MWP, ROOT, run_program
from support.measuring import measure_mwp


def measure_processor_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_program(*MWP, *arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_parsing_seconds(root):
    """Return the processor time of decompressing every stored line and calling `json.loads`."""
    started = time.process_time()
    for path in root.glob("runs/*/*.jsonl.gz"):
        for line in gzip.decompress(path.read_bytes()).splitlines():
            json.loads(line)
    return time.process_time() - started


def test_regeneration_against_parsing(benchmark, report):
    root = ROOT / "leaderboards"
    command_seconds, parsing_seconds = [], []

    def measure_round():
        command_seconds.append(
            measure_processor_seconds("leaderboard", "--check", "--boards", root)
        )
        parsing_seconds.append(measure_parsing_seconds(root))

    benchmark.pedantic(measure_round, rounds=3)
    command, parsing = min(command_seconds), min(parsing_seconds)
    report("mwp leaderboard / parsing", f"{command / parsing:.1f} ({command:.1f} s), target 2.5")


def test_regeneration_memory_with_ten_times_as_many_runs(benchmark, report):
    for run in find_runs(ROOT / "leaderboards/runs"):
        for index in range(10):
            copy = shutil.copytree(run.folder, f"leaderboards/runs/{run.folder.name}-{index}")
            record = replace(run.record, name=f"{run.record.name or run.record.method}-{index}")
            record.write(Path(copy, "run.json"))
    _, gigabytes = benchmark.pedantic(measure_mwp, ["leaderboard"])
    report("mwp leaderboard, ten times the runs", f"{gigabytes:.2f} GB, target 1")


@pytest.mark.parametrize("varied", ["seed", "setting"])
def test_table_scales_linearly_with_runs_of_one_name(benchmark, report, mwp, varied):
    mwp("run retrieval demo --limit 50 --out pattern")
    run = read_run("pattern")
    for index in range(10_000):
        record = replace(run.record, seed=index)
        if varied == "setting":
            options = {"longest_ngram": 10 + index}
            record = replace(run.record, options=options, settings=run.record.settings | options)
        directory = Path("runs", str(index // 1000), str(index))
        write_run(directory, record, {"main": run.score})
    small = measure_processor_seconds("table", "demo", "--runs", "runs/0")
    large = benchmark.pedantic(measure_processor_seconds, ["table", "demo", "--runs", "runs"])
    report(
        f"mwp table, 10,000 / 1,000 {varied}s", f"{large / small:.1f} ({large:.0f} s), linear 10"
    )
