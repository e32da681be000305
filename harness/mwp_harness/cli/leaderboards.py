"""The commands about the leaderboards: submit, leaderboard, report and table."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.cli import options as shared
from mwp_harness.runs.derived.sources import is_run_source
from mwp_harness.runs.store.data import DatasetCache, Target
from mwp_harness.runs.store.run_files import read_system

if TYPE_CHECKING:
    from mwp_harness.leaderboard.submission import Submission


def submit(
    sources: Annotated[
        list[str],
        Argument(
            metavar="FILE_OR_RUN...", help="Predictions, replies, runs, or a directory of runs."
        ),
    ],
    name: Annotated[str | None, Option(help="The row's name. A file needs one.")] = None,
    dataset: shared.DatasetOption = None,
    protocol: shared.Protocol = None,
    fold: shared.Fold = None,
    extra_data: Annotated[str | None, Option(help="Other data that it was trained on.")] = None,
    may_have_seen_test: Annotated[
        bool, Option("--may-have-seen-test", help="As a language model may have.")
    ] = False,
    study: Annotated[str | None, Option(help="For an ablation: its own table's name.")] = None,
    seed: Annotated[
        int | None, Option(min=0, help="For a file: seeds of a name share a row.")
    ] = None,
    credit: Annotated[str | None, Option(help="Who made it, and under what licence.")] = None,
    pool: Annotated[
        bool, Option("--pool", help="Join the row although the method's code was edited.")
    ] = False,
    vote: shared.Vote = False,
    fields: shared.Fields = None,
    grade_cut: shared.GradeTruncated = False,
    in_order: shared.InOrder = False,
    force: Annotated[bool, Option("--force", help="Replace an earlier submission.")] = False,
    boards: shared.LeaderboardDirectory = shared.DEFAULT_LEADERBOARD_DIRECTORY,
    data_dir: shared.DataDir = None,
) -> None:
    """Put a run, or an outside system's predictions, on the leaderboards."""
    from mwp_harness.leaderboard.submission import build_file_submissions, build_run_submission

    options = {
        "extra_data": extra_data,
        "may_have_seen_test": may_have_seen_test,
        "study": study,
        "credit": credit,
    }
    record_fields: dict[str, Any] = {key: value for key, value in options.items() if value}
    if seed is not None:
        record_fields["seed"] = seed
    target, data_cache = Target(dataset, protocol, None, fold), DatasetCache(data_dir)
    submissions = []
    for source in sources:
        if not is_run_source(source):
            reading = shared.build_read_options(vote, fields, grade_cut, in_order)
            submissions += build_file_submissions(
                source, name, target, data_cache, record_fields, reading
            )
        elif seed is not None:
            raise UserError(f"--seed is for a file of predictions, but {source} is a run.")
        else:
            for run in read_system(source):
                target.check_matches_run(run)
                submissions.append(build_run_submission(run, record_fields, name))
    submit_and_print(submissions, boards, force, pool)


def submit_and_print(
    submissions: "Sequence[Submission]", root: Path, force: bool, pool: bool = False
) -> None:
    """Submit to the leaderboards in `root`, and print what changed."""
    from mwp_harness.leaderboard.submission import submit_all

    if not root.is_dir():
        print(f"There are no leaderboards in {root.resolve()}, so new ones are started there.")
    result = submit_all(submissions, root, force, pool)
    for directory in result.stored_runs:
        print(f"Stored {directory}")
    _print_changes([*result.removed_runs, *result.changed_pages])


def _print_changes(paths: Iterable[Path]) -> None:
    for path in paths:
        print(f"{'Wrote' if path.exists() else 'Removed'} {path}")


def leaderboard(
    check: Annotated[bool, Option("--check", help="Write nothing; fail if out of date.")] = False,
    rescore: Annotated[
        bool, Option("--rescore", help="Grade the stored predictions again, from the data.")
    ] = False,
    boards: shared.LeaderboardDirectory = shared.DEFAULT_LEADERBOARD_DIRECTORY,
    data_dir: shared.DataDir = None,
) -> None:
    """Regenerate the leaderboards from the stored runs."""
    from mwp_harness.leaderboard.generate import update_leaderboards

    data_cache = DatasetCache(data_dir) if rescore else None
    rescoring, stale_pages = update_leaderboards(boards, data_cache, write=not check)
    stale_paths = [*rescoring.stale_runs, *stale_pages]
    if check:
        for path in stale_paths:
            print(f"Out of date: {path}")
    else:
        _print_changes(stale_paths)
    if rescoring.mismatches:
        listing = "".join(f"\n  {mismatch}" for mismatch in rescoring.mismatches)
        raise UserError(
            f"These runs keep their verdicts, because their problems have changed:{listing}\n"
            "Restore the data, or run them on the new data and submit them with --force."
        )
    if not stale_paths:
        print("The leaderboards are up to date.")
    elif check:
        print(f"Run `mwp leaderboard{' --rescore' if rescore else ''}`.", file=sys.stderr)
        raise Exit(1)


def report(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="[RUNS_OR_DATASET]...",
            help="Runs, directories of runs, or names of data sets.  [default: the leaderboards]",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The first page. Data sets' pages go beside it.  [default: report.html]"),
    ] = None,
    boards: shared.LeaderboardDirectory = shared.DEFAULT_LEADERBOARD_DIRECTORY,
    data_dir: shared.DataDir = None,
    one_page: Annotated[bool, Option("--one-page", help="Put all into the one file.")] = False,
) -> None:
    """Write HTML pages, which work offline, with rankings, plots and a problem browser."""
    from mwp_harness.report.page import write_report

    _print_changes(write_report(sources or [], boards, DatasetCache(data_dir), out, one_page))


def table(
    datasets: Annotated[list[str], Argument(metavar="DATASET...", help="A column for each.")],
    runs: Annotated[
        list[Path] | None,
        Option(help="A directory of runs; may be repeated.  [default: the leaderboards' runs]"),
    ] = None,
    rows: Annotated[
        str, Option(metavar="NAME[=LABEL],...", help="In order.  [default: all, ranked]")
    ] = "",
    against: Annotated[
        str | None, Option(metavar="NAME", help="Mark the rows that differ from this baseline.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="BREAKDOWN", help="A column for each group, as of tree_size or error_type."),
    ] = None,
    metric: Annotated[str, Option(help="answer, equation, equivalent or lenient.")] = "answer",
    columns: Annotated[
        str,
        Option(
            metavar="NAME,...",
            help="Metrics, and profile, interval, seeds, encoder, parameters, cost or notes.",
        ),
    ] = "",
    cited: Annotated[
        bool, Option("--cited", help="Add the papers' figures for the same problems.")
    ] = False,
    protocol: Annotated[
        str | None, Option(help="For the sets that have it.  [default: each set's first]")
    ] = None,
    split: Annotated[str, Option(help="test or valid.")] = "test",
    format_: Annotated[str, Option("--format", help="markdown, latex or csv.")] = "markdown",
    label: Annotated[str | None, Option(help="LaTeX's label.  [default: tab:DATASET]")] = None,
    math: Annotated[
        bool, Option("--math", help="In LaTeX, $...$ in a row's label is mathematics.")
    ] = False,
    study: Annotated[
        str | None, Option(help="An ablation's table, in place of the main one.")
    ] = None,
    boards: shared.LeaderboardDirectory = shared.DEFAULT_LEADERBOARD_DIRECTORY,
) -> None:
    """Print a table for a paper, from the leaderboards or from your own runs."""
    from mwp_harness.leaderboard import export, latex, selection, storage
    from mwp_harness.leaderboard.paper import TableOptions, build_paper_table
    from mwp_harness.leaderboard.published import read_published

    check_name("format", format_, ("markdown", "latex", "csv"))
    options = TableOptions(
        rows=selection.parse_rows(rows, math),
        baseline=against,
        breakdown=by,
        metric=metric.lower(),
        columns=columns.lower().replace(",", " ").split(),
        cited_scores=read_published(boards).scores if cited else None,
    )
    all_runs = storage.read_runs(runs) if runs else storage.read_submitted_runs(boards)
    rankings = selection.rank_datasets(all_runs, datasets, split)
    selected = selection.select_rankings(rankings, datasets, protocol, study, bool(options.rows))
    if len(selected) > 1 or options.rows or against:
        layouts = [list(map(selection.get_single_ranking, selected))]
    else:
        layouts = [[ranking] for ranking in selected[0]]
    paper_tables = [build_paper_table(layout, options) for layout in layouts]
    if format_ == "latex":
        print(latex.render_latex(paper_tables, label, math), end="")
    elif format_ == "csv":
        print(export.render_csv(paper_tables), end="")
    else:
        print(export.render_markdown(paper_tables), end="")
