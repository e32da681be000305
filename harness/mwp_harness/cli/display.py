"""Printing of scores and tables to standard output."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mwp_harness.runs.store.run_files import Run
from mwp_harness.runs.store.systems import SeedResult
from mwp_harness.scoring.graded import compute_rate
from mwp_harness.scoring.score import Score

_VERDICT_EXPLANATIONS = {
    "cut": "cut: the server did not finish the reply. --grade-cut-replies grades it anyway.",
    "program_failed": "program_failed: the reply's program raised an error or gave no number.",
    "program_not_run": (
        "program_not_run: the reply's program needs what the sandbox lacks, such as sympy, or "
        "exceeded its time or memory limit. It may be right."
    ),
}


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print `rows`. The first `left` columns are left-aligned, and the others right-aligned."""
    from tabulate import tabulate

    rows = list(rows)
    align = ["left" if column < left else "right" for column in range(len(headers))]
    print(tabulate(rows, headers, disable_numparse=True, colalign=align if rows else None))


def format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def print_score(score: Score, show_templates: bool = False) -> None:
    """Print the table of breakdowns, the counts of verdicts, and the signature."""
    summary = score.summary()
    _print_breakdowns(score, summary, show_templates)
    _print_verdicts(summary)
    print(score.signature)


def _print_breakdowns(score: Score, summary: dict[str, Any], show_templates: bool) -> None:
    columns = {"answer": "answer_correct", "equation": "equation_correct"}
    columns["equivalent"] = "equivalent_correct"
    if "lenient_correct" in summary:
        columns["lenient"] = "lenient_correct"

    def format_row(title: str, label: str, cell: dict[str, Any]) -> list[object]:
        interval = "-".join(f"{100 * bound:.1f}" for bound in cell["answer_interval"])
        answer, *others = (format_percent(compute_rate(cell, key)) for key in columns.values())
        return [title, label, cell["n"], answer, interval, *others]

    rows = [format_row("all", "", summary)]
    for name, cells in summary["breakdowns"].items():
        if name == "top_template" and not show_templates:
            continue
        for index, (label, cell) in enumerate(cells.items()):
            rows.append(
                format_row(
                    "" if index else score.heading(name).title, score.format_label(label), cell
                )
            )
    print_table(["", "", "n", "answer", "95% interval", *list(columns)[1:]], rows, left=2)


def _print_verdicts(summary: dict[str, Any]) -> None:
    failures = ", ".join(f"{reason} {count}" for reason, count in summary["failures"].items())
    print(f"\nRight: {summary['answer_correct']} of {summary['n']}. Wrong: {failures or 'none'}.")
    if summary.get("answered"):
        accuracy = format_percent(summary["answer_correct"] / summary["answered"])
        print(
            f"Of the {summary['answered']} that were answered, {summary['answer_correct']} are "
            f"right: {accuracy}%."
        )
    if samples := summary.get("samples"):
        passes = ", ".join(
            f"pass@{j} {format_percent(rate)}" for j, rate in samples["pass"].items()
        )
        print(
            f"Of {samples['k']} replies each: mean {format_percent(samples['mean'])}, majority "
            f"{format_percent(samples['majority'])}, {passes}."
        )
    for verdict in filter(summary["failures"].get, _VERDICT_EXPLANATIONS):
        print(_VERDICT_EXPLANATIONS[verdict])
    if upper_bound := summary.get("answer_upper_bound"):
        print(
            f"If all programs that were not run are right, the upper bound is {upper_bound} of "
            f"{summary['n']}: {format_percent(upper_bound / summary['n'])}%."
        )
    if (unmarked := summary.get("unmarked")) and unmarked["n"]:
        print(
            f"{unmarked['n']} verdicts, {unmarked['answer_correct']} of them right, rest on no "
            'answer marker. Those are less reliable: ask the model for \\boxed{} or "Answer:".'
        )
    if mistakes := ", ".join(f"{kind} {count}" for kind, count in summary["mistakes"].items()):
        print(f"Expressions with the wrong value: {mistakes}.")
    if non_equivalent_count := summary["correct_not_equivalent"]:
        print(
            f"Right, from an expression that is not equivalent to the gold: {non_equivalent_count}."
        )
    if "equation_n" in summary:
        print(f"Equation figures are of the {summary['equation_n']} problems that have one.")
    if version := summary.get("extractor"):
        print(f"Answers were found in the replies by extractor version {version}.")


def print_problem(problem: dict[str, Any], details: dict[str, Any]) -> None:
    """Print the problem and each of `details` on one line, without control characters."""

    def escape_line(text: str) -> str:
        return "".join(c if c.isprintable() else " ⏎ " if c == "\n" else " " for c in text)

    print("\n" + escape_line(f"{problem['id']}: {problem['text'] or ''}"))
    defined_details = {key: value for key, value in details.items() if value is not None}
    for key, value in defined_details.items():
        text = ", ".join(value) if isinstance(value, list) else value
        print(f"  {key + ':':{max(map(len, defined_details)) + 2}}{escape_line(text)}")


def print_runs(folds: Sequence[Run], as_json: bool, show_templates: bool = False) -> None:
    """Print the score of one run, or the pooled score of a protocol's `folds`."""
    first = folds[0]
    trials = {
        name: SeedResult([replace(run, solver=name) for run in folds])
        for name in first.record.solvers
    }
    run_directory = first.folder.parent if len(folds) > 1 else first.folder
    if as_json:
        summaries = {name: trial.score.summary() for name, trial in trials.items()}
        solvers_field = {"solvers": summaries} if len(trials) > 1 else {}
        print_json({**summaries[first.solver], "run": str(run_directory), **solvers_field})
        return
    for trial in trials.values():
        print(f"{trial.runs[0].name} (profile {first.record.profile})")
        print_score(trial.score, show_templates)
        if len(folds) > 1:
            print("By fold:", ", ".join(format_percent(run.score.accuracy) for run in trial.runs))
        print()
    print(f"Stored in {run_directory}")


def print_rankings(runs: Iterable[Run], breakdowns: Sequence[str] = ()) -> None:
    from mwp_harness.leaderboard.tables import build_terminal_tables

    for title, table in build_terminal_tables(runs, breakdowns):
        print(title)
        print_table(list(table.columns), table.to_numpy().tolist(), left=2)
        print()
