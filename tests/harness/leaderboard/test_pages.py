import gzip
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mwp_harness.leaderboard import tables
from mwp_harness.leaderboard.pages import render_dataset_page
from mwp_harness.leaderboard.published import Published
from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.runs.store.record import Seconds
from mwp_harness.runs.store.run_files import read_run, write_run
from support import MWP, ROOT, write_gold

PAGE = Path("leaderboards/demo.md")


def read_ranking():
    """Return the lines of the page's first table, by system."""
    lines = next(p for p in PAGE.read_text("utf-8").split("\n\n") if p[0] == "|").splitlines()
    headings, _, *body = ([cell.strip() for cell in line[1:-1].split(" | ")] for line in lines)
    return {cells[0]: dict(zip(headings, cells, strict=True)) for cells in body}


def test_committed_pages_match_committed_runs(mwp):
    shutil.copytree(ROOT / "leaderboards", "leaderboards")
    pages = [*Path("leaderboards").glob("*.md"), *Path("leaderboards").glob("*.svg")]
    for page in pages:
        page.unlink()
    assert mwp("leaderboard").count("Wrote") == len(pages)
    for page in pages:
        assert page.read_bytes() == (ROOT / page).read_bytes()


def test_outside_systems_are_ranked_and_marked(mwp, submit):
    mwp("run majority demo --out run")
    mwp("submit run")
    submit("best", 150, "--extra-data", "textbooks")
    submit("close", 147)
    actual = read_ranking()
    assert [(name, row["Top"]) for name, row in actual.items()] == [
        *[("best", "●"), ("close", "●"), ("Majority", "")]
    ]
    assert actual["best"]["Answer"] == "75.0"
    note = "- **best:** graded here, not run here; extra training data: textbooks."
    assert note in PAGE.read_text("utf-8").splitlines()


def test_tie_test_is_holm_corrected(submit):
    submit("best", 150)
    submit("a", 144)  # p = 0.031
    assert read_ranking()["a"]["Top"] == ""
    submit("b", 144)
    assert read_ranking()["a"]["Top"] == "●"


def test_user_text_is_escaped(submit):
    submit("../a|b <img src=x> [c](d)", 10)
    assert [*read_ranking()] == [r"../a\|b \<img src=x\> \[c\](d)"]
    assert len([*Path("leaderboards/runs").iterdir()]) == 1
    texts = [element.text for element in ElementTree.parse("leaderboards/demo.svg").iter()]
    assert "../a|b <img src=x> [c](d)" in texts


def test_submission_is_replaced_only_with_force(mwp, demo, submit):
    submit("mine", 10)
    submit("mine", 10)
    write_gold("p.jsonl", demo.test)
    assert "on the leaderboards already" in mwp.expect_error(
        "submit p.jsonl --dataset demo --name mine"
    )
    submit("mine", 20, "--force")
    assert read_ranking()["mine"]["Answer"] == "10.0"


@pytest.mark.parametrize(
    ("option", "cause"), [("--limit 9", "--limit 9"), ("--split valid", "valid")]
)
def test_only_complete_test_runs_are_accepted(mwp, option, cause):
    mwp("run majority demo --out run", option)
    assert cause in mwp.expect_error("submit run")
    assert not Path("leaderboards").exists()


def test_check_detects_edited_pages_and_readme(mwp):
    readme = Path("README.md")
    readme.write_text("a\n<!-- overview -->\n<!-- end of overview -->\nb\n")
    mwp("run majority demo --out run")
    mwp("submit run")
    for page in (readme, PAGE, PAGE.with_stem("README")):
        expected = page.read_text("utf-8")
        page.write_text(expected.replace(read_ranking()["Majority"]["Answer"], "95.0"), "utf-8")
        assert mwp.run_command("leaderboard --check")[:2] == (1, f"Out of date: {page}\n")
        assert page.read_text("utf-8") != expected
        mwp("leaderboard")
        assert page.read_text("utf-8") == expected


def find_stored_predictions():
    (path,) = Path("leaderboards").rglob("predictions*")
    return path


def edit_stored_predictions(old, new):
    path = find_stored_predictions()
    path.write_bytes(
        gzip.compress(gzip.decompress(path.read_bytes()).replace(old.encode(), new.encode()))
    )


def test_submitted_predictions_are_compressed_losslessly(mwp):
    mwp("run retrieval demo --out run")
    mwp("submit run")
    compressed, plain = (
        find_stored_predictions().read_bytes(),
        Path("run/predictions.jsonl").read_bytes(),
    )
    assert gzip.decompress(compressed) == plain
    assert len(compressed) < len(plain) / 5
    assert mwp.json("score", find_stored_predictions(), "--dataset demo") == mwp.json("score run")


def test_uncompressed_run_loads_and_is_compressed_when_replaced(mwp, submit):
    submit("mine", 150)
    compressed = find_stored_predictions()
    compressed.with_suffix("").write_bytes(gzip.decompress(compressed.read_bytes()))
    compressed.unlink()
    assert "up to date" in mwp("leaderboard --check --rescore")
    submit("mine", 100, "--force")
    assert (find_stored_predictions(), read_ranking()["mine"]["Answer"]) == (compressed, "50.0")


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda content: content[:-30], "not a complete gzip file"),
        (lambda content: content[:40] + bytes(40) + content[80:], "not a complete gzip file"),
        (gzip.decompress, "not a complete gzip file"),
        (lambda _: gzip.compress(bytes(2**20)) * 257, "larger than the limit"),
    ],
)
def test_corrupt_archive_is_named(mwp, submit, corrupt, cause):
    submit("mine", 150)
    path = find_stored_predictions()
    path.write_bytes(corrupt(path.read_bytes()))
    assert f"{path}: {cause}" in mwp.expect_error("leaderboard")


def test_rescore_detects_forged_verdict(mwp, submit):
    submit("mine", 150)
    edit_stored_predictions('"missing"', '"correct"')
    mwp("leaderboard")
    assert mwp.run_command("leaderboard --check --rescore").status == 1
    assert read_ranking()["mine"]["Answer"] == "100.0"
    mwp("leaderboard --rescore")
    assert read_ranking()["mine"]["Answer"] == "75.0"


def test_studies_and_cited_scores_have_separate_tables(submit):
    Path("leaderboards").mkdir()
    Path("leaderboards/published.toml").write_text(
        'version = 1\nsources = { P = "A paper" }\n'
        'scores = [{ dataset = "demo", system = "Old", setting = "s", answer = 99, source = "P" }]'
    )
    submit("whole", 150)
    submit("part", 100, "--study", "Parts")
    assert [*read_ranking()] == ["whole"]
    _, main, cited, more = PAGE.read_text("utf-8").split("\n## ")
    study = more.partition("<details><summary>Protocol standard: Parts</summary>")[2]
    assert ["| whole" in main, "| part" in study, "| Old" in cited] == [True] * 3


def test_page_opens_with_ranking_and_collapses_details(mwp):
    mwp("run retrieval demo --out run")
    mwp("submit run")
    visible, _, collapsed = PAGE.read_text("utf-8").partition("<details>")
    assert visible.split("\n\n")[3].startswith("| System")
    assert re.findall("### (.*)", visible) == ["By tree size", "By seen and unseen template"]
    assert " / " not in visible + collapsed
    assert "### Equation, by tree size" in collapsed
    assert "`mwp run retrieval demo" in collapsed


def test_readme_block_ranks_named_rows(mwp, submit):
    for name, solved_count in {"low": 10, "high": 150, "other": 100}.items():
        submit(name, solved_count)
    readme = Path("README.md")
    readme.write_text("<!-- scores: demo; low=Low, high -->\n<!-- end of scores -->\n")
    mwp("leaderboard")
    actual = re.findall(r"^\| (\w+) +\| ([\d.]+)", readme.read_text("utf-8"), re.MULTILINE)
    assert actual == [("high", "75.0"), ("Low", "5.0")]
    readme.write_text("<!-- scores: demo; hihg -->\n<!-- end of scores -->\n")
    assert "README.md, line 1: Unknown row 'hihg'. Did you mean 'high'?" in mwp.expect_error(
        "leaderboard"
    )


def test_submit_reports_stored_runs_when_pages_fail(mwp, demo):
    Path("README.md").write_text("<!-- scores: demo; theirs -->\n<!-- end of scores -->\n")
    path = write_gold("p.jsonl", demo.test[:10])
    message = mwp.expect_error("submit", path, "--dataset demo --name mine")
    (directory,) = Path("leaderboards/runs").iterdir()
    assert (
        f"Stored {directory}, but wrote no page. README.md, line 1: Unknown row 'theirs'" in message
    )
    Path("README.md").unlink()
    mwp("leaderboard")
    assert list(read_ranking()) == ["mine"]


def test_plot_fits_long_name(submit):
    submit(name := "a long name " * 5 + "that ends here", 10)
    (label,) = (e for e in ElementTree.parse("leaderboards/demo.svg").iter() if e.text == name)
    assert int(label.get("x")) > 6 * len(name)


@pytest.fixture
def make_run(mwp):
    """Write a run that solves its first `solved_count` problems."""
    mwp("run majority demo --out run")
    run = read_run("run")

    def write_partial_run(solved_count, **changes):
        rows = [
            replace(row, verdict="correct" if index < solved_count else "missing")
            for index, row in enumerate(run.score.rows)
        ]
        fold = f"|fold:{changes['fold']}|split" if "fold" in changes else "|split"
        score = replace(run.score, rows=rows, signature=run.score.signature.replace("|split", fold))
        record = replace(run.record, folds=5 if "fold" in changes else None, **changes)
        return write_run(Path(f"run{solved_count}"), record, {"main": score})

    return write_partial_run


def test_seeds_share_one_row(make_run):
    (ranking,) = rank_runs([make_run(120, seed=2), make_run(100, seed=0), make_run(110, seed=1)])
    (row,) = tables.build_ranking_table(ranking).to_dict("records")
    assert (row["Answer"], row["SD"], row["Seeds"]) == ("55.0", "5.0", "3")
    assert row["95% interval"] == "45.2–64.8"


@pytest.mark.parametrize(("key", "cost"), [("seed", "30 s, CPU"), ("fold", "2 min, CPU")])
def test_cost_does_not_mix_devices(make_run, key, cost):
    timings = [(10, "cpu"), (1, "a GPU"), (30, "cpu"), (2, "a GPU"), (50, "cpu")]
    (ranking,) = rank_runs(
        make_run(k, **{key: k}, seconds=Seconds(s, 0), hardware={"device": device})
        for k, (s, device) in enumerate(timings)
    )
    assert tables.format_cost(ranking.rows[0]) == cost


@pytest.mark.parametrize(("resumed_seed", "cost"), [(0, "10 s, mixed hardware"), (1, "20 s, CPU")])
def test_run_on_mixed_hardware_is_costed_separately(make_run, resumed_seed, cost):
    notes = {resumed_seed: {"earlier_hardware": [{"device": "a GPU"}]}}
    (ranking,) = rank_runs(
        make_run(k, seed=k, seconds=Seconds(s, 0), notes=notes.get(k, {}))
        for k, s in enumerate((10, 90, 30))
    )
    assert tables.format_cost(ranking.rows[0]) == cost


def test_multiprocess_command_includes_launcher(make_run):
    run = make_run(
        1,
        command="mwp evaluate run",
        notes={"training_command": "mwp run gts demo --split valid"},
        hardware={"device": "cpu", "threads": 1, "processes": 2},
    )
    commands = render_dataset_page("demo", rank_runs([run]), Published()).partition("To repeat")[2]
    assert re.findall("`(.*)`", commands) == [
        "torchrun --nproc-per-node 2 -m mwp_harness run gts demo --split valid",
        "mwp evaluate run",
    ]


def test_folds_are_pooled_only_if_complete(make_run):
    folds = [make_run(100 + fold, fold=fold) for fold in range(5)]
    (pooled,) = rank_runs(folds)
    assert (len(pooled.rows[0].score.rows), pooled.rows[0].accuracy) == (1000, 0.51)
    assert len(rank_runs(folds[:4])) == 4


@pytest.mark.parametrize("deleted", ["run.json", "predictions.jsonl.gz", "*"])
def test_corrupt_run_is_reported(mwp, submit, deleted):
    submit("mine", 10)
    for path in Path("leaderboards/runs").glob(f"*/{deleted}"):
        path.unlink()
    message = mwp.expect_error("leaderboard --check")
    assert deleted.replace("*", "run.json").removesuffix(".gz") in message
    assert "submit the run again" in message
    submit("mine", 10, "--force")
    assert "up to date" in mwp("leaderboard --check")


def test_created_and_removed_files_are_printed(mwp, submit):
    assert "new ones are started there" in submit("mine", 10)
    assert "new ones" not in submit("other", 10)
    shutil.rmtree("leaderboards/runs")
    removed = (PAGE, PAGE.with_suffix(".svg"), PAGE.with_stem("README"))
    assert sorted(mwp("leaderboard").splitlines()) == sorted(f"Removed {path}" for path in removed)


def test_one_of_concurrent_submissions_succeeds(demo):
    files = [write_gold(f"p{k}.jsonl", demo.test[: 20 * k]) for k in range(1, 5)]
    command = [*MWP, "submit", "--dataset", "demo", "--name", "mine"]
    statuses = [
        process.wait(120) for process in [subprocess.Popen([*command, path]) for path in files]
    ]
    assert sorted(statuses) == [0, 2, 2, 2]
    assert read_ranking()["mine"]["Answer"] == f"{10 * (1 + statuses.index(0))}.0"


def test_outside_files_are_pooled_as_seeds(submit):
    submit("mine", 100, "--seed", "0")
    submit("mine", 120, "--seed", "1")
    assert [read_ranking()["mine"][key] for key in ("Answer", "SD", "Seeds")] == [
        "55.0",
        "7.1",
        "2",
    ]


def test_undeclared_breakdown_is_displayed_with_two_groups(mwp, submit):
    submit("mine", 150)
    edit_stored_predictions('"labels":{', '"labels":{"school_year":"third",')
    mwp("leaderboard")
    assert "school year" not in PAGE.read_text("utf-8")
    edit_stored_predictions('"third","tree_size":"5"', '"fourth","tree_size":"5"')
    mwp("leaderboard")
    assert re.search(r"### By school year\n.*fourth \(n=\d+\)", PAGE.read_text("utf-8"), re.DOTALL)


def test_ranking_shows_encoder_parameters_and_description(make_run):
    encoder = {"name": "org/tiny-bert", "revision": None}
    runs = [
        make_run(10 + seed, method="laptop", seed=seed, encoder=encoder, parameters=count)
        for seed, count in enumerate((None, 2_340_000))
    ]
    (ranking,) = rank_runs(runs)
    (line,) = tables.build_ranking_table(ranking).to_dict("records")
    assert (line["Encoder"], line["Parameters"]) == ("tiny-bert", "2.3M")
    assert "ensemble" in tables.format_notes(ranking.rows[0])
    (ranking,) = rank_runs([make_run(5, method="custom", description="a lookup table")])
    assert tables.format_notes(ranking.rows[0]) == "a lookup table"
