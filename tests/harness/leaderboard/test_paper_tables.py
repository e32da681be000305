"""`mwp table` and `mwp compare`, by name and straight from runs/."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest

from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.leaderboard.selection import parse_rows
from mwp_harness.runs.store.run_files import read_run, write_run


@pytest.fixture
def store(mwp):
    """Store in runs/ a run that solves its first `solved_count` problems."""
    mwp("run majority demo --out pattern")
    run = read_run("pattern")

    def store_run(solved_count, method, solvers=("main",), **changes):
        rows = [
            replace(row, verdict="correct" if index < solved_count else "missing")
            for index, row in enumerate(run.score.rows)
        ]
        record = replace(run.record, **{"method": method, "profile": "cpu"} | changes)
        signature = run.score.signature.replace("demo", record.dataset)
        score = replace(run.score, rows=rows, signature=signature.replace("test", record.split))
        return write_run(
            Path("runs", record.build_directory_name()), record, dict.fromkeys(solvers, score)
        )

    return store_run


def parse_table(markdown):
    lines = [line for line in markdown.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line[1:-1].split(" | ")] for line in lines]


def test_rows_and_labels_are_chosen_across_datasets(mwp, store):
    for seed, solved_count in enumerate((100, 102)):
        store(solved_count, "gts", seed=seed)
    store(150, "scl", ("competitor", "source"), parameters=2_340_000)
    store(20, "majority")
    store(60, "gts", dataset="other")
    store(61, "scl", ("competitor", "source"), dataset="other")
    output = mwp("table demo other --runs runs --rows majority,scl=Ours --against gts")
    assert [line[:6] for line in parse_table(output)] == [
        [
            "System",
            "Profile",
            "Demo (generated)",
            "other",
            "Seeds",
            "Parameters on Demo (generated)",
        ],
        ["GTS", "cpu", "50.5 ± 0.7", "30.0", "2, 1", "-"],
        ["Majority", "cpu", "10.0 ↓", "-", "1", "-"],
        ["Ours", "cpu", "75.0 ↑", "30.5", "1", "2.3M"],
    ]
    assert not Path("leaderboards").exists()
    assert "has no run on other" in mwp.expect_error(
        "table demo other --runs runs --against majority"
    )
    assert "one row twice" in mwp.expect_error("table demo --runs runs --rows gts,GTS")


def test_significance_is_corrected_over_displayed_rows(mwp, store):
    for method, solved_count in {"base": 144, "a": 150, "b": 150}.items():  # alone, p = 0.031
        store(solved_count, method)
    assert "75.0 ↑" in mwp("table demo --runs runs --rows a --against base")
    assert "75.0 ↑" not in mwp("table demo --runs runs --rows a,b --against base")


def test_breakdown_cells_match_compare(mwp):
    for method in ("retrieval", "majority"):
        mwp("run", method, "demo --protocol steps")
    output = mwp("table demo --runs runs --against majority --by tree_size --format csv")
    lines = [line for line in csv.DictReader(output.splitlines()) if line["system"] == "retrieval"]
    expected = mwp.json("compare retrieval majority --runs runs")["breakdowns"]["tree_size"]
    assert [line["group"] for line in lines] == [*expected]
    for line, cell in zip(lines, expected.values(), strict=True):
        assert int(line["n"]) == cell["n"]
        assert float(line["gap"]) == pytest.approx(100 * cell["difference"], abs=0.051)
        assert float(line["p"]) == pytest.approx(cell["p"], rel=0.01)
    assert "Did you mean 'template'?" in mwp.expect_error("table demo --runs runs --by templates")


def test_valid_and_limited_runs_do_not_replace_test(mwp, store, caplog):
    store(200, "gts", split="valid")
    assert "--split valid" in mwp.expect_error("table demo --runs runs")
    store(100, "gts")
    mwp("run retrieval demo --limit 20")
    assert [line[:3] for line in parse_table(mwp("table demo --runs runs"))[1:]] == [
        ["GTS", "cpu", "50.0 ●"]
    ]
    assert "Left out: retrieval on Demo (generated), first 20 problems" in caplog.text
    assert parse_table(mwp("table demo --runs runs --split valid"))[1][2] == "100.0 ●"


def test_compare_pools_seeds_by_name(mwp):
    for options in ("--seed 0", "--seed 1", "--train-share 0.01", "--set longest_ngram=1"):
        mwp("run retrieval demo", options)
    mwp("run majority demo")
    by_name = mwp.json("compare retrieval majority --runs runs --dataset demo")
    by_directory = mwp.json(
        "compare runs/demo-standard-retrieval-seed0 runs/demo-standard-majority-seed0"
    )
    assert (by_name["seeds"], by_name["difference"]) == ([2, 1], by_directory["difference"])
    on_fraction = mwp.json("compare", ["retrieval (1% of train)", "Retrieval"], "--runs runs")
    assert on_fraction["difference"] < 0
    assert "Did you mean 'majority'?" in mwp.expect_error("compare majorty retrieval --runs runs")


def test_ambiguous_name_is_refused(mwp, store):
    store(100, "gts")
    store(120, "gts", profile="paper")
    message = mwp.expect_error("table demo --runs runs --rows gts")
    assert "could be 'gts [paper]' or 'gts [cpu]'" in message
    assert parse_table(mwp("table demo --runs runs --rows gts[paper]"))[1][2] == "60.0 ●"


def test_bare_name_selects_first_solver(mwp, store):
    solvers = ("competitor", "source")
    store(150, "scl", solvers)
    store(120, "scl", solvers, options={"alpha": 0}, settings={"alpha": 0})
    for name, score in (("scl", "75.0"), ("scl[cpu]", "75.0"), ("scl(alpha=0)", "60.0")):
        assert parse_table(mwp("table demo --runs runs --rows", name))[1][2] == f"{score} ●"


def test_name_may_contain_settings():
    assert parse_rows("gts = GTS, scl (alpha=0.0, epochs=8) [full]=No KL (a=0),") == [
        ("gts", "GTS"),
        ("scl (alpha=0.0, epochs=8) [full]", "No KL (a=0)"),
    ]


def test_language_model_is_titled_by_model(store):
    def store_llm_run(solved_count, **options):
        return store(solved_count, "llm", options=options, settings={"shots": 0} | options)

    runs = [
        store_llm_run(3, model="a", shots=4),
        store_llm_run(2, model="b", shots=4),
        store_llm_run(1, model="b"),
    ]
    assert [row.title for row in rank_runs(runs)[0].rows] == ["a", "b (shots=4)", "b"]
    assert rank_runs(runs)[0].rows[0].omitted_options == ("shots=4",)


def test_only_builtin_methods_get_paper_titles(store):
    runs = [store(3, "gts"), store(2, "gts", name="mine"), store(1, "scl", source="abcdef12")]
    assert [row.title for row in rank_runs(runs)[0].rows] == ["GTS", "mine", "scl"]


def read_csv(mwp, *options):
    return list(csv.DictReader(mwp("table demo --format csv", *options).splitlines()))


def test_run_with_limit_of_test_size_is_not_ordinary_row(mwp, demo, caplog):
    mwp("run majority demo")
    mwp(f"run retrieval demo --limit {len(demo.test)}")
    assert [line["system"] for line in read_csv(mwp, "--runs runs")] == ["majority"]
    assert "Left out: retrieval" in caplog.text
    assert "Unknown row 'retrieval'" in mwp.expect_error("compare retrieval majority --runs runs")


def test_train_fraction_is_always_visible(mwp, store):
    store(100, "gts")
    store(50, "retrieval", train_share=0.05)
    for rows, expected in {
        "": ["GTS", "Retrieval (5% of train)"],
        "retrieval=Nearest": ["Nearest (5% of train)"],
        "retrieval(5% of train)=Small": ["Small"],
    }.items():
        assert [line["label"] for line in read_csv(mwp, "--runs runs --rows", [rows])] == expected


def test_name_in_two_studies_needs_its_study(mwp, store):
    store(100, "gts", study="A")
    store(120, "gts", study="B")
    assert "Pass --study 'A' or 'B'" in mwp.expect_error("table demo --runs runs")
    assert "'gts [cpu]@B' or 'gts [cpu]@A'" in mwp.expect_error("table demo --runs runs --rows gts")
    lines = read_csv(mwp, "--runs runs --rows gts@a,gts[cpu]@B")
    assert [(line["label"], line["answer"]) for line in lines] == [
        ("GTS (A)", "50.0"),
        ("GTS (B)", "60.0"),
    ]
    store(140, "gts")
    lines = read_csv(mwp, "--runs runs --rows gts,gts@A")
    assert [line["answer"] for line in lines] == ["70.0", "50.0"]


def test_several_run_directories_are_combined(mwp, submit):
    submit("outside", 200)
    mwp("run majority demo")
    mwp("submit runs")
    lines = read_csv(mwp, "--runs leaderboards/runs --runs runs")
    assert [(line["system"], line["seeds"]) for line in lines] == [
        ("outside", "1"),
        ("majority", "1"),
    ]


def test_equation_metric_matches_score_in_every_group(mwp):
    expected = mwp.json("run retrieval demo --protocol steps")["breakdowns"]["tree_size"]
    lines = read_csv(mwp, "--runs runs --by tree_size --metric equation")
    assert {line["group"]: line["value"] for line in lines} == {
        group: f"{100 * counts['equation_correct'] / counts['n']:.1f}"
        for group, counts in expected.items()
    }


def test_significance_follows_metric(mwp, store):
    for method, exact_count in (("exact", 150), ("inexact", 10)):
        run = store(150, method)
        rows = [replace(row, exact=index < exact_count) for index, row in enumerate(run.score.rows)]
        write_run(run.folder, run.record, {"main": replace(run.score, rows=rows)})
    command = "table demo --runs runs --rows exact --against inexact --columns seeds --metric"
    assert parse_table(mwp(command, "answer"))[2] == ["exact", "75.0", "1"]
    assert parse_table(mwp(command, "equation")) == [
        ["System", "Equation", "Seeds"],
        ["inexact", "5.0", "1"],
        ["exact", "75.0 ↑", "1"],
    ]
    assert "Did you mean 'seeds'?" in mwp.expect_error("table demo --runs runs --columns seed")


def test_error_types_match_score(mwp):
    summary = mwp.json("run majority demo")
    mistakes = {f"wrong_value: {name}": count for name, count in summary["mistakes"].items()}
    lines = read_csv(mwp, "--runs runs --by error_type")
    assert {line["group"]: float(line["value"]) for line in lines} == {
        name: 100 * count / summary["n"] for name, count in (summary["failures"] | mistakes).items()
    }


def test_only_comparable_cited_scores_become_labelled_rows(mwp, submit):
    submit("M", 100)
    scores = {"Old": "", "New": "", "Folds": 'protocol = "5fold"', "Other": "other_problems = true"}
    Path("leaderboards/published.toml").write_text(
        'version = 2\nsources = { P = "A paper" }\n'
        + "".join(
            f'[[scores]]\ndataset = "demo"\nsystem = "{system}"\nsetting = "s"\nanswer = 99\n'
            f'source = "P"\n{extra_line}\n'
            for system, extra_line in scores.items()
        )
    )
    assert parse_table(mwp("table demo --cited --columns answer,notes"))[1:] == [
        ["M", "50.0 ●", "graded here, not run here"],
        ["Old (cited)", "99.0", "cited from P: s"],
        ["New (cited)", "99.0", "cited from P: s"],
    ]
    lines = read_csv(mwp, "--cited --rows M,cited:new=Theirs")
    assert [line["label"] for line in lines] == ["M", "Theirs (cited)"]


def test_lone_seed_borrows_median_deviation(mwp, store):
    store(112, "lone")
    for seed, solved_count in enumerate((100, 100, 101)):
        store(solved_count, "steady", seed=seed)
    command = "--runs runs --rows lone --against steady"
    assert float(read_csv(mwp, command)[1]["p"]) < 0.05
    for method in ("noisy", "noisier"):
        for seed, solved_count in enumerate((40, 50, 60)):
            store(solved_count, method, seed=seed)
    assert float(read_csv(mwp, command)[1]["p"]) > 0.2
