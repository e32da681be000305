from dataclasses import replace
from pathlib import Path

import pytest

from mwp_harness.runs.store.run_files import read_run, write_run
from support import ROOT

PAGE = Path("leaderboards/verification.md")
PUBLISHED = """version = 2
[sources]
P = "A paper"
[[scores]]
dataset = "demo"
system = "Tree_Net"
setting = "chosen on test"
source = "P"
method = "gts"
protocol = "standard"
"""
ROBERTA = {"name": "FacebookAI/roberta-base", "revision": None}


@pytest.fixture
def verify(mwp, submit):
    """Return the README's summary for a GTS row that solves 100 of 200 problems."""
    submit("gts", 100)
    run = read_run(next(Path("leaderboards/runs").iterdir()))
    encoder = {"name": "gru", "revision": None}
    record = replace(run.record, origin="harness", profile="cpu", encoder=encoder)
    scores = {run.solver: run.score}
    Path("README.md").write_text("<!-- verified -->\n<!-- end of verified -->\n")

    def render_summary(cited_lines, **changes):
        write_run(run.folder, replace(record, **changes), scores)
        Path("leaderboards/published.toml").write_text(PUBLISHED + cited_lines)
        mwp("leaderboard")
        return Path("README.md").read_text("utf-8").splitlines()[1]

    return render_summary


def test_score_is_reached_within_margin(verify):
    for cited_lines, changes, outcome in [
        ("answer = 51.5", {}, "reached"),
        ("answer = 20", {}, "reached"),
        ("answer = 51.6", {}, "short by 1.6"),
        ("answer = 50\npretrained = true", {"encoder": ROBERTA}, "reached"),
    ]:
        expected = f"- **GTS:** {outcome} on Demo (generated) (cpu, 1 seed)."
        assert verify(cited_lines, **changes) == expected


def test_incomparable_rows_are_omitted(verify):
    for cited_lines, changes in [
        ("other_problems = true", {}),
        ("pretrained = true", {}),
        ("", {"encoder": ROBERTA}),
        ("", {"origin": "outside"}),
        ("", {"source": "abcdef12"}),
        ("", {"method": "seq2seq", "name": "gts"}),
        ("", {"study": "An ablation"}),
        ("", {"protocol": "other"}),
        ("", {"fold": 0, "folds": 5}),
    ]:
        summary = verify(f"answer = 50\n{cited_lines}", **changes)
        assert summary == "No row has a comparable published score.", (cited_lines, changes)


def test_page_describes_both_sides_and_is_removed_with_last_score(mwp, verify):
    verify("answer = 52.5")
    cells = [cell.strip() for cell in PAGE.read_text("utf-8").split("|")]
    assert cells[-8:-1] == [
        *("50.0", "43.1–56.9", "1", r"GTS \[cpu\], gru"),
        *("52.5", r"Tree\_Net: chosen on test", "P"),
    ]
    Path("leaderboards/published.toml").unlink()
    assert f"Removed {PAGE}" in mwp("leaderboard")


def test_committed_page_opens_with_every_main_network_and_dataset():
    table = (ROOT / PAGE).read_text("utf-8").split("\n\n")[2]
    pairs = {tuple(map(str.strip, line.split("|")[1:3])) for line in table.splitlines()[2:]}
    assert pairs == {
        (dataset, network)
        for dataset in ("Math23K", "CM17K", "Ape210K")
        for network in ("GTS", "BERT2Tree", "MathSolver", "SCL source", "SCL competitor")
    }
