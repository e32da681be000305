"""Writes the manual's generated pages from their .jinja templates.

results.md takes its figures and verdicts from the stored runs, and reference.md its text from the
docstrings.
"""

import ast
import inspect
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from statistics import mean

from jinja2 import Environment, StrictUndefined

from mwp_harness.leaderboard import selection, tables
from mwp_harness.leaderboard.metrics import format_percent
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import LeaderboardRow
from mwp_harness.runs.store.run_files import find_runs
from mwp_harness.scoring import seeds

ROOT = Path(__file__).parents[1]
PAGES = [template.with_suffix("") for template in sorted(ROOT.glob("docs/*.md.jinja"))]
RUNS = find_runs(ROOT / "leaderboards/runs")


@cache
def get_ranking(dataset: str) -> Ranking:
    rankings = selection.rank_datasets(RUNS, [dataset], "test")
    (selected,) = selection.select_rankings(rankings, [dataset], include_studies=True)
    return selection.get_single_ranking(selected)


def find_row(dataset: str, name: str) -> LeaderboardRow:
    return selection.find_row(name, get_ranking(dataset))


def format_score(dataset: str, name: str) -> str:
    return format_percent(find_row(dataset, name).accuracy)


def format_seed_scores(dataset: str, name: str) -> str:
    trials = find_row(dataset, name).trials
    return ", ".join(format_percent(trial.verdicts.accuracy) for trial in trials)


def format_valid_score(dataset: str, name: str) -> str:
    """Return the row's mean accuracy on valid at the selected epoch, decoded greedily."""
    curves = [run.record.curve for trial in find_row(dataset, name).trials for run in trial.runs]
    return format_percent(
        mean(max(p.valid or 0 for p in curve if p.stage == "train") for curve in curves)
    )


def compare_rows(dataset: str, first: str, second: str, *cell: str) -> dict:
    return seeds.compare_seeds(
        find_row(dataset, first).get_seeds(*cell),
        find_row(dataset, second).get_seeds(),
        get_ranking(dataset).median_deviation,
    )


def derive_verdict(dataset: str, first: str, second: str, *cell: str) -> str:
    """Return how `first` compares with `second`, by the 95% interval of their gap."""
    lower, upper = compare_rows(dataset, first, second, *cell)["interval"]
    return "ahead" if lower > 0 else "behind" if upper < 0 else "tied"


def format_gap(dataset: str, first: str, second: str, *cell: str, expect: str = "") -> str:
    """Return the gap with its interval. `expect` is the verdict on which the prose relies."""
    verdict = derive_verdict(dataset, first, second, *cell)
    if expect and verdict != expect:
        raise ValueError(f"On {dataset}, {first} against {second} is {verdict}, not {expect}.")
    *_, difference, interval = seeds.format_gap(compare_rows(dataset, first, second, *cell))
    return f"{difference} ({interval})"


def format_probe_gap(dataset: str, name: str, probe: str) -> str:
    ranking = replace(get_ranking(dataset), rows=[find_row(dataset, name)])
    table = tables.build_robustness_table(ranking)
    line = table[table["Probe"].str.startswith(f"{probe} v")]
    return f"{line['Gap'].item()} ({line['95% interval'].item()})"


@cache
def read_constant_docstrings(package: str) -> dict[str, str]:
    """Return the string that follows each module-level assignment in `package`, by name."""
    docstrings = {}
    for path in sorted(Path(import_module(package).__path__[0]).rglob("*.py")):
        for statement, following in pairwise(ast.parse(path.read_bytes()).body):
            match statement, following:
                case (
                    ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)),
                    ast.Expr(ast.Constant(str(docstring))),
                ):
                    docstrings[name] = docstring
    return docstrings


def list_summaries(module_name: str) -> list[tuple[str, str]]:
    """Return each public name of a module, with the first paragraph of its docstring."""
    module = import_module(module_name)
    docstrings = read_constant_docstrings(module_name.partition(".")[0])
    summaries = []
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        is_definition = getattr(value, "__name__", None) == name
        docstring = inspect.cleandoc(value.__doc__) if is_definition else docstrings[name]
        summaries.append((name, " ".join(docstring.partition("\n\n")[0].split())))
    return summaries


def render_page(page: Path) -> str:
    environment = Environment(
        undefined=StrictUndefined, keep_trailing_newline=True, trim_blocks=True
    )
    return environment.from_string(Path(f"{page}.jinja").read_text("utf-8")).render(
        score=format_score,
        valid=format_valid_score,
        seed_scores=format_seed_scores,
        gap=format_gap,
        verdict=derive_verdict,
        probe=format_probe_gap,
        summaries=list_summaries,
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render_page(page), "utf-8")
