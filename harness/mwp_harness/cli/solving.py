"""The command that solves new problems with a finished run."""

import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mwp_harness._base.errors import UserError
from mwp_harness._base.files import format_json_line
from mwp_harness.cli import options as shared
from mwp_harness.cli.display import print_json, print_table
from mwp_harness.datasets.texts import read_problem_texts
from mwp_harness.runs.derived.inference import Solution, load_solver


def solve(
    run: Annotated[str, Argument(help="A finished run: DIRECTORY[:solver].")],
    text: Annotated[str | None, Argument(help="A problem, as you would write it.")] = None,
    file: Annotated[Path | None, Option(help="Problems: a text on each line, or records.")] = None,
    candidates: Annotated[bool, Option("--candidates", help="Show the entire beam.")] = False,
    method: shared.MethodFile = None,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Solve your own problems with a finished run."""
    if file and text is None and not candidates:
        ids, texts = zip(*read_problem_texts(file), strict=True)
        solutions = load_solver(run, method=method, data_dir=data_dir).solve(texts)
        _print_solutions(list(zip(ids, solutions, strict=True)), as_json)
        return
    if file or text is None:
        raise UserError("Pass either one text or --file. --candidates goes with one text.")
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises an error for a long text)
        raise UserError(f"{text} is a file, not a problem. Pass it as --file {text}.")
    if any("\udc80" <= character <= "\udcff" for character in text):  # UTF-8 under LC_ALL=C
        text = os.fsencode(text).decode("utf-8", "replace")
    solver = load_solver(run, method=method, data_dir=data_dir)
    beam = solver.candidates(text) if candidates else [solver.solve(text)]
    if as_json:
        extra_fields = {"candidates": list(map(asdict, beam))} if candidates else {}
        print_json(asdict(beam[0]) | extra_fields)
        return
    _print_solution(beam[0])
    if candidates:
        rows = (
            [
                solution.expression,
                _format_answer(solution),
                _format_number(solution.log_probability),
            ]
            for solution in beam
        )
        print()
        print_table(["Candidate", "Answer", "Log-probability"], rows, left=2)


def _print_solution(solution: Solution) -> None:
    print("Quantities:", ", ".join(f"n{k} = {v}" for k, v in enumerate(solution.quantities)))
    for number, step in enumerate(solution.steps, 1):
        print(f"Step {number}: {step}")
    print(f"Expression: {solution.expression or 'none'}\n\n{solution.tree or ''}\n")
    if solution.confidence is not None:
        print("Confidence:", _format_number(solution.confidence))
    print("Answer:", _format_answer(solution))


def _print_solutions(solutions: list[tuple[str, Solution]], as_json: bool) -> None:
    if sys.stdout.isatty() and not as_json:
        rows = (
            [key, item.expression or "-", _format_answer(item), _format_number(item.confidence)]
            for key, item in solutions
        )
        print_table(["Id", "Expression", "Answer", "Confidence"], rows, left=3)
        return
    names = ("quantities", "expression", "answer", "confidence", "failure")
    for key, solution in solutions:
        sys.stdout.write(
            format_json_line({"id": key} | {name: getattr(solution, name) for name in names})
        )


def _format_answer(solution: Solution) -> str:
    return ", ".join(solution.answer) or f"none ({solution.failure})"


def _format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
