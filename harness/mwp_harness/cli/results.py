"""The commands that report results: score, compare, evaluate, probe and vote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mwp_harness.cli import options as shared
from mwp_harness.cli.display import (
    print_json,
    print_problem,
    print_runs,
    print_score,
    print_table,
)
from mwp_harness.runs.derived.evaluate import evaluate_run
from mwp_harness.runs.derived.probing import probe_run
from mwp_harness.runs.derived.sources import (
    is_run_source,
    read_trials,
    score_seeds,
    score_sources,
    score_trial,
)
from mwp_harness.runs.derived.vote import vote_runs
from mwp_harness.runs.store.data import DatasetCache, Target
from mwp_harness.scoring import compare as comparing
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.seeds import format_gap

Split = Annotated[str | None, Option(help="test or valid.  [default: test]")]


def score(
    sources: Annotated[
        list[str],
        Argument(
            metavar="FILE_OR_RUN...",
            help="A run, DIRECTORY[:solver]; or predictions or replies, in one file or in shards.",
        ),
    ],
    dataset: shared.DatasetOption = None,
    protocol: shared.Protocol = None,
    split: Split = None,
    fold: shared.Fold = None,
    probe: shared.Probe = None,
    show: Annotated[int, Option(min=0, help="Problems to show, the wrong ones first.")] = 0,
    vote: shared.Vote = False,
    fields: shared.Fields = None,
    grade_cut: shared.GradeTruncated = False,
    in_order: shared.InOrder = False,
    limit: shared.ScoreLimit = None,
    templates: shared.Templates = False,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Grade one system: a file of predictions or replies, or a run."""
    scored = score_sources(
        sources,
        Target(dataset, protocol, split, fold, probe),
        DatasetCache(data_dir),
        shared.build_read_options(vote, fields, grade_cut, in_order, limit),
    )
    problems = comparing.describe_problems(scored, show)
    if as_json:
        print_json(scored.score.summary() | ({"problems": problems} if show else {}))
        return
    print_score(scored.score, templates)
    for problem in problems:
        print_problem(
            problem,
            {key: problem[key] for key in ("answer", "prediction", "verdict", "rule", "reply")},
        )


def compare(
    first: shared.FileOrRun,
    second: shared.FileOrRun,
    runs: Annotated[
        Path | None, Option(help="A directory of runs. The two are then names of its rows.")
    ] = None,
    dataset: shared.DatasetOption = None,
    protocol: shared.Protocol = None,
    split: Split = None,
    fold: shared.Fold = None,
    probe: Annotated[
        str | None, Option(help="The first answers this probe, and the second the originals.")
    ] = None,
    show: Annotated[int, Option(min=0, help="Problems to show for each side.")] = 5,
    vote: shared.Vote = False,
    fields: shared.Fields = None,
    grade_cut: shared.GradeTruncated = False,
    in_order: shared.InOrder = False,
    limit: shared.ScoreLimit = None,
    templates: shared.Templates = False,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Test the gap between two systems: files, runs, directories of seeds, or rows by name."""
    target, data_cache = Target(dataset, protocol, split, fold), DatasetCache(data_dir)
    minimum_deviation = 0.0
    if runs:
        from mwp_harness.leaderboard.selection import find_named_rows

        ranking, named_rows = find_named_rows(runs, (first, second), target)
        minimum_deviation = ranking.median_deviation
        first, second = (str(row.key) for row in named_rows)
        sides = [
            [
                score_trial(trial, Target(dataset, probe=side_probe), data_cache, limit)
                for trial in row.trials
            ]
            for row, side_probe in zip(named_rows, (probe, None), strict=True)
        ]
    else:
        options = shared.build_read_options(vote, fields, grade_cut, in_order, limit)
        file_target = _infer_file_target(target, (first, second))
        sides = [
            score_seeds(
                source,
                (target if is_run_source(source) else file_target)._replace(probe=side_probe),
                data_cache,
                options,
            )
            for source, side_probe in ((first, probe), (second, None))
        ]
    result = comparing.compare_scores(sides[0], sides[1], minimum_deviation)
    if as_json:
        print_json(result)
    else:
        print(f"first:  {first}\nsecond: {second}\n{result['signature']}\n")
        _print_comparison(result, sides[0][0].score, templates, show)


def _print_comparison(
    result: dict[str, Any], first_score: Score, templates: bool, show: int
) -> None:
    rows = [["all", "", *_format_gap(result)]]
    for name, cells in result["breakdowns"].items():
        if name == "top_template" and not templates:
            continue
        for index, (label, cell) in enumerate(cells.items()):
            title = "" if index else first_score.heading(name).title
            rows.append([title, first_score.format_label(label), *_format_gap(cell)])
    headers = ["n", "first", "second", "gap", "95% interval", "only first", "only second", "p"]
    print_table(["", "", *headers], rows, left=2)
    test = (
        "McNemar's, exact"
        if result["seeds"] == [1, 1]
        else "over problems and {} and {} seeds".format(*result["seeds"])
    )
    print(f"\np is {test}, and not corrected for the number of lines.")
    for side in ("first", "second"):
        problems = [problem for problem in result["problems"] if problem["solved_by"] == side]
        print(f"\nOnly the {side} solves {len(problems)}; --show N or --json gives more.")
        for problem in problems[:show]:
            replies = {f"{key} reply": end for key, end in problem.get("replies", {}).items()}
            print_problem(
                problem, problem["in_numbers"] | {"answer": problem["answer"] or "-"} | replies
            )


def _infer_file_target(requested: Target, sources: Sequence[str]) -> Target:
    """Return the data of the first run in `sources`, overridden by the `requested` options."""
    run_source = next(filter(is_run_source, sources), None)
    if run_source is None:
        return requested
    runs = read_trials(run_source)[0].runs
    record = runs[0].record
    dataset = f"./{record.dataset}" if record.own_data else record.dataset
    fold = record.fold if len(runs) == 1 else None
    overrides = {key: value for key, value in requested._asdict().items() if value is not None}
    return Target(dataset, record.protocol, record.split, fold)._replace(**overrides)


def _format_gap(cell: dict[str, Any]) -> list[object]:
    return [
        cell["n"],
        *format_gap(cell),
        *(f"{round(cell[key], 1):g}" for key in ("only_first", "only_second")),
        f"{cell['p']:.2g}",
    ]


def evaluate(
    run: Annotated[str, Argument(help="A finished run, or a directory of its folds.")],
    dataset: Annotated[str | None, Option(help="[default: the run's]")] = None,
    protocol: shared.Protocol = None,
    split: Split = None,
    method: shared.MethodFile = None,
    out: shared.Out = None,
    force: shared.Force = False,
    templates: shared.Templates = False,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Run a trained model on another split or data set, and store the result as a new run."""
    target = Target(dataset, protocol, split)
    runs = evaluate_run(run, target, DatasetCache(data_dir), method, out, force)
    print_runs(runs, as_json, templates)


def probe(
    run: Annotated[str, Argument(help="A finished run, or a directory of its folds.")],
    names: Annotated[
        list[str] | None, Option("--probe", help="[default: all in `mwp list`]")
    ] = None,
    method: shared.MethodFile = None,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Evaluate a finished run on perturbed problems, and show how its score changes."""
    results = probe_run(run, names or (), DatasetCache(data_dir), method)
    if as_json:
        print_json({"probes": results})
        return
    rows = []
    for name, cell in results.items():
        if cell["n"]:
            n, after, before, gap, interval, *_, p = _format_gap(cell)
            rows.append([name, n, before, after, gap, interval, p])
    print_table(["Probe", "n", "before", "after", "gap", "95% interval", "p"], rows)
    for cell in results.values():
        if "why" in cell:
            print(cell["why"])


def vote(
    runs: Annotated[
        list[str], Argument(metavar="RUN RUN...", help="A tie goes to the first named.")
    ],
    split: Annotated[str | None, Option(help="valid tunes a vote.  [default: the runs']")] = None,
    out: shared.Out = None,
    force: shared.Force = False,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Store, as a run, the value that most of these runs give for each problem."""
    print_runs(vote_runs(runs, split, DatasetCache(data_dir), out, force), as_json)
