"""A row is one system, noisy seeds do not tie, and a submission leaks no secret."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.leaderboard.storage import read_submitted_runs
from mwp_harness.problems.english import read_english
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.record import DataChoice, RunRecord
from mwp_harness.runs.store.run_files import Run, read_run
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.score import Score
from support import MWP, ROOT, write_dataset, write_gold

LEADERBOARDS = Path("leaderboards")
METHOD_SOURCE = """from dataclasses import dataclass, field
from mwp_harness.toolkit import PATH

@dataclass(frozen=True)
class Reads:
    model: str = field(default="", metadata=PATH)
    server: str = ""
    api_key: str = ""

    def fit(self, train, valid, context):
        context.report.notes["where"] = f"read from {self.model} and {self.server}"
        return lambda problems: ["n0"] * len(problems)
"""


def count_seeds():
    """Return the number of seeds of item submitted row, by name."""
    rows = [row for ranking in rank_runs(read_submitted_runs(LEADERBOARDS)) for row in ranking.rows]
    assert len({str(row.key) for row in rows}) == len(rows)
    return {row.key.system: len(row.trials) for row in rows}


def test_edited_builtin_is_refused_until_named_or_pooled(mwp):
    shutil.copytree(ROOT / "baselines", "baselines")
    path = Path("baselines/mwp_baselines/majority.py")
    for seed in (0, 1):
        command = [*MWP, *f"run majority demo --seed {seed} --out {seed}".split()]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": "baselines"}, check=True)
        path.write_text(path.read_text("utf-8") + "\nEDITED = True\n", "utf-8")
    assert "--name NAME, or add --pool" in mwp.expect_error("submit 0 1")
    mwp("submit 0")
    assert "code of majority has changed" in mwp.expect_error("submit 1")
    mwp("submit 1 --name edited")
    assert count_seeds() == {"majority": 1, "edited": 1}
    mwp("submit 1 --pool")
    assert count_seeds() == {"majority": 2, "edited": 1}


@pytest.mark.parametrize(
    ("option", "note"),
    [("--extra-data books", "extra training data: books"), ("--may-have-seen-test", "may have")],
)
def test_disclosure_separates_seeds(mwp, demo, option, note):
    command = f"submit {write_gold('p.jsonl', demo.test[:9])} --dataset demo --name mine --seed"
    mwp(command, "0")
    mwp(command, "1", option)
    assert [*count_seeds().values()] == [1, 1]
    assert note in Path("leaderboards/demo.md").read_text("utf-8")


def test_missing_seed_counts_as_seed_0(mwp, demo):
    first, second = (write_gold(f"{n}.jsonl", demo.test[:n]) for n in (10, 20))
    mwp(f"submit {first} --dataset demo --name S")
    command = f"submit {second} --dataset demo --name S --seed 0"
    assert "on the leaderboards already" in mwp.expect_error(command)
    mwp(command, "--force")
    assert [run.score.accuracy for run in read_submitted_runs(LEADERBOARDS)] == [0.1]


def test_transfer_and_vote_keep_training_qualifiers(mwp, demo):
    write_dataset("mine", train=demo.valid[:9], test=demo.test[:20])
    mwp("run retrieval demo --out run")
    mwp("evaluate run --dataset mine --out moved")
    mwp("run retrieval mine --out own")
    mwp("submit moved own --study S")
    assert {*count_seeds()} == {"retrieval", "retrieval (trained on demo standard)"}
    for seed in (0, 1):
        mwp(f"run retrieval demo --train-share 0.01 --seed {seed} --out {seed}")
    mwp("vote 0 1 --out vote")
    (ranking,) = rank_runs([read_run("vote")])
    assert ranking.study == "less training data"
    assert ranking.rows[0].key.system.endswith("1% of train)")
    for seed in (0, 1):
        mwp(f"submit {seed}")
    assert "up to date" in mwp("leaderboard --check --rescore")


def test_seen_and_unseen_follow_train_fraction(mwp, data_dir):
    command = "run majority math23k --train-share 0.02 --split valid --out run --data-dir"
    assert mwp.json(command, data_dir)["breakdowns"]["template"]["unseen"]["n"] == 434


def test_transfer_overlap_ignores_case_and_punctuation(data_dir):
    origin = DataChoice("mawps", False, "en", "5fold", 0, None)
    cache, overlap_count = DatasetCache(data_dir), 0
    for fold in range(5):
        record = RunRecord(method="m", dataset="asdiv-a", protocol="5fold", fold=fold)
        data = cache.load_for_record(replace(record, language="en", trained_on=origin))
        overlap_count += sum(
            data.breakdowns[-1].label(item, None) == "in_train" for item in data.test
        )
    assert overlap_count == 186


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Ann has 3 figs. How many?", "ann  has 3 figs , how many", True),
        ("A well-known 2 - step path", "a well known 2 step path", True),
        ("Ann has 3.5 figs", "Ann has 35 figs", False),
        ("What is 3 + 4?", "What is 3 - 4?", False),
        ("What is 3 * (4 + 1)?", "What is 3 - (4 + 1)?", False),
    ],
)
def test_problem_key_equality(first, second, same):
    assert (read_english("1", first).key == read_english("2", second).key) == same


BASE = RunRecord(
    method="m",
    code="c",
    settings={"rate": 1, "file": "best"},
    contents={"file": "f"},
    dataset="demo",
    protocol="standard",
    train_hash="t",
    data_hash="d",
    encoder={"name": "e", "revision": "r"},
    solvers=["main"],
    signature="data:demo|protocol:standard|split:test|n:100|hash:0|grader:1",
)
WORDS = st.text("xyz/ ", min_size=1, max_size=4)
PARTS = {
    **dict.fromkeys(("method", "name", "code", "profile", "study", "inputs"), WORDS),
    **dict.fromkeys(("extra_data", "train_hash", "data_hash"), WORDS),
    "origin": st.just("harness"),
    "may_have_seen_test": st.just(True),
    "train_share": st.floats(0.01, 0.99),
    "settings": st.sampled_from([{"rate": 2}, {"new": 0}]).map(lambda s: BASE.settings | s),
    "contents": WORDS.map(lambda content: {"file": content}),
    "encoder": WORDS.map(lambda revision: {"name": "e", "revision": revision}),
    "trained_on": WORDS.map(lambda name: DataChoice(name, True, "zh", "standard", None, None)),
}


class SyntheticRun(Run):
    @property
    def verdicts(self):
        verdicts = ("correct" if k < self.record.notes["solved"] else "missing" for k in range(100))
        graded = [
            GradedPrediction(str(k), None, item, None, None, {}) for k, item in enumerate(verdicts)
        ]
        return Score(BASE.signature, graded)


def build_run(solved_count, **changes):
    return SyntheticRun(Path(), replace(BASE, notes={"solved": solved_count}, **changes), "main")


@pytest.mark.parametrize("part", PARTS)
@settings(max_examples=10)
@given(st.data())
def test_any_system_change_gives_separate_row(part, data):
    others = data.draw(st.sets(st.sampled_from(sorted(PARTS)), max_size=2))
    changes = {key: data.draw(PARTS[key]) for key in sorted({part} | others)}
    runs = [build_run(5, seed=0), build_run(6, seed=1, **changes), build_run(7, seed=2)]
    rankings = rank_runs(runs)
    assert sorted(len(row.trials) for ranking in rankings for row in ranking.rows) == [1, 2]
    assert all(len({str(row.key) for row in r.rows}) == len(r.rows) for r in rankings)


def test_scattered_seeds_do_not_tie():
    noisy = [
        build_run(solved_count, seed=solved_count, method="noisy") for solved_count in (10, 45)
    ]
    assert rank_runs([build_run(80), *noisy])[0].tied_with_best == [True, False]


def test_submitted_record_has_no_url_key_or_private_path(mwp, tmp_path, monkeypatch):
    for directory in ("bert/best", "work"):
        Path(directory).mkdir(parents=True)
    monkeypatch.chdir("work")
    Path("reads.py").write_text(METHOD_SOURCE)
    server = "https://ann:hunter2@inner.example/v1?key=sesame"
    options = f"--set model=../bert/best --set server={server} --set api_key=opensaysme"
    mwp("run reads.py demo --out run", options)
    old = read_run("run").record  # as an earlier release stored it
    settings = old.settings | {"server": server, "model": "../bert/best"}
    old_fields = {
        "settings": settings,
        "contents": {},
        "command": f"mwp run reads.py demo {options}",
    }
    replace(old, seed=1, **old_fields).write(shutil.copytree("run", Path("old")) / "run.json")
    mwp("submit run old")
    texts = [f"{p} {p.read_bytes()}" for p in LEADERBOARDS.rglob("*") if p.is_file()]
    for private in ("hunter2", "inner.example", "sesame", "opensaysme", "bert/", str(tmp_path)):
        assert not any(private in text for text in texts), private


def test_oversized_plan_is_refused_before_expansion(mwp, monkeypatch):
    monkeypatch.delattr("mwp_harness.runs.sweeps.plan.resolve_request")
    plan = f'dataset = "demo"\nmethods = ["retrieval"]\nseeds = {[*range(1000)]}\n[options]\n'
    Path("plan.toml").write_text(f"{plan}longest_ngram = {[*range(1, 101)]}")
    assert "100,000 runs" in mwp.expect_error("sweep plan.toml")
