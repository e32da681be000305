"""After any sequence of commands, kills and edits, the user's files are intact, and each row is one
system whose score can be regraded."""

import os
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from mwp_harness import load_dataset, score
from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.runs.store.run_files import find_runs
from support import write_dataset, write_lines

# A prediction shows both the code that began the training and the code that predicted.
METHOD_SOURCE = """from dataclasses import dataclass
from pathlib import Path

@dataclass(frozen=True)
class Method:
    def fit(self, train, valid, context):
        checkpoint = context.checkpoint_dir / "state"
        if not checkpoint.exists():
            checkpoint.write_text("OPERATOR")
        if Path("stop").exists():
            raise KeyboardInterrupt
        (context.model_dir / "state").write_text(checkpoint.read_text())
        return self.load(context)

    def load(self, context):
        trained = (context.model_dir / "state").read_text()
        return lambda problems: [f"(n0{trained}n1)+0*(1OPERATOR1)"] * len(problems)
"""
USER_FILES = (
    "README.md",
    "leaderboards/notes.md",
    "runs/0/notes.txt",
    "runs/1/probe.by.the.user.jsonl",
)
SEEDS = st.integers(0, 2)
OPERATORS = st.sampled_from("+*")
KILL_POINTS = st.none() | st.integers(0, 12)
PROBLEM_COUNT = 8


class KilledError(BaseException):
    pass


class Workflow(RuleBasedStateMachine):
    def __init__(self, mwp, demo, directory):
        super().__init__()
        self.mwp, self.demo = mwp, demo
        self.datasets, self.file_accuracies = {}, {}
        directory.mkdir()
        os.chdir(directory)
        for name in USER_FILES:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes("用户\r\n".encode("gbk"))

    def call_command(self, command, kill_point=None):
        """Return the exit status, or None if the process died at file operation `kill_point`."""
        operation_counter = count()

        def wrap_operation(operation):
            def run_operation(path, *arguments, **options):
                if not str(path).endswith(".lock") and next(operation_counter) >= kill_point:
                    raise KilledError
                return operation(path, *arguments, **options)

            return run_operation

        with pytest.MonkeyPatch.context() as patch, suppress(KilledError):
            if kill_point is not None:
                for name in ("replace", "rename", "unlink", "rmdir"):
                    patch.setattr(os, name, wrap_operation(getattr(os, name)))
            status = self.mwp.run_command(command).status
            assert status in (0, 2, 130)
            return status
        return None

    @initialize()
    def submit_first_run(self):
        self.edit_method("+")
        self.edit_data(0)
        assert self.call_command("run method.py ./data --out runs/0") == 0
        assert self.call_command("submit runs/0") == 0

    @rule(operator=OPERATORS)
    def edit_method(self, operator):
        Path("method.py").write_text(METHOD_SOURCE.replace("OPERATOR", operator))

    @rule(offset=st.integers(0, 1))
    def edit_data(self, offset):
        """The ids are line numbers, so an inserted problem changes what each id means."""
        write_dataset("data", train=self.demo.train[:5])
        examples = self.demo.test[offset : offset + PROBLEM_COUNT]
        records = (
            {"text": e.problem.text, "equation": e.equation, "answer": e.listed_answers}
            for e in examples
        )
        write_lines("data/test.jsonl", records)
        self.dataset = load_dataset("./data")
        self.signature = score({}, self.dataset).signature
        self.datasets[self.signature] = self.dataset

    @rule(seed=SEEDS, option=st.sampled_from(["", "--force", "--again"]), kill_point=KILL_POINTS)
    def start_run(self, seed, option, kill_point):
        command = f"run method.py ./data --seed {seed} --out runs/{seed} {option}"
        self.call_command(command, kill_point)

    @rule(seed=SEEDS)
    def interrupt_run(self, seed):
        Path("stop").touch()
        self.call_command(f"run method.py ./data --seed {seed} --out runs/{seed} --force")
        Path("stop").unlink()

    @rule(seed=SEEDS, before=OPERATORS, after=OPERATORS)
    def resume_across_edit(self, seed, before, after):
        """These four steps in this order are too rare among random sequences."""
        self.edit_method(before)
        self.interrupt_run(seed)
        self.edit_method(after)
        self.resume_run(seed)

    @rule(seed=SEEDS)
    def resume_run(self, seed):
        self.call_command(f"resume runs/{seed} --method method.py")

    @rule(seed=SEEDS, name=st.sampled_from(["shuffled", "no-question"]), kill_point=KILL_POINTS)
    def probe_run(self, seed, name, kill_point):
        self.call_command(f"probe runs/{seed} --probe {name} --method method.py", kill_point)

    @rule(
        seed=SEEDS,
        option=st.sampled_from(["", "--force", "--force --boards ."]),
        kill_point=KILL_POINTS,
    )
    def submit_run(self, seed, option, kill_point):
        weights = {path: path.read_text() for path in Path("runs").glob("*/model/state")}
        self.call_command(f"submit runs/{seed} {option}", kill_point)
        assert {path: path.read_text() for path in weights} == weights

    @rule(
        correct_counts=st.lists(st.integers(0, PROBLEM_COUNT), min_size=1, max_size=4),
        kill_point=KILL_POINTS,
    )
    def submit_replies(self, correct_counts, kill_point):
        records = (
            {"id": example.problem.id, "reply": f"答案：{answer if index < limit else -7}"}
            for limit in correct_counts
            for index, example in enumerate(self.dataset.test)
            for answer in example.listed_answers
        )
        write_lines("replies.jsonl", records)
        command = "submit replies.jsonl --dataset ./data --name M --force"
        status = self.call_command(command, kill_point)
        accuracy = sum(correct_counts) / len(correct_counts) / PROBLEM_COUNT
        if status == 0:
            self.file_accuracies[self.signature] = [accuracy]
        elif status is None:  # either the old submission or the new one
            self.file_accuracies.setdefault(self.signature, []).append(accuracy)

    @rule(option=st.sampled_from(["", "--rescore"]), kill_point=KILL_POINTS)
    def regenerate_leaderboard(self, option, kill_point):
        self.call_command(f"leaderboard {option}", kill_point)

    @invariant()
    def check_user_files(self):
        assert {Path(name).read_bytes().decode("gbk") for name in USER_FILES} == {"用户\r\n"}

    @invariant()
    def check_rows(self):
        self.call_command("table data --runs leaderboards/runs")
        for directory in (Path("leaderboards/runs"), Path("runs")):
            for row in (row for ranking in rank_runs(find_runs(directory)) for row in ranking.rows):
                self.check_row([run for trial in row.trials for run in trial.runs])

    def check_row(self, runs):
        scores = [run.score for run in runs]
        for stored in scores:
            predictions = {row.id: row.prediction for row in stored.rows}
            regraded = score(predictions, self.datasets[stored.signature])
            assert [row.correct for row in regraded.rows] == [row.correct for row in stored.rows]
        if runs[0].record.method == "M":
            accuracy = sum(stored.accuracy for stored in scores) / len(scores)
            assert pytest.approx(accuracy) in self.file_accuracies[scores[0].signature]
        else:
            scores += [probe for stored in scores for probe in stored.probes.values()]
            assert len({row.prediction for stored in scores for row in stored.rows}) == 1


def test_command_sequences(mwp, demo, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    directories = (tmp_path / str(index) for index in count())
    run_state_machine_as_test(
        lambda: Workflow(mwp, demo, next(directories)),
        settings=settings(max_examples=10, stateful_step_count=25),
    )
