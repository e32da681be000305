"""The contents of one ranking's section of the report."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mwp_harness._base.errors import UserError
from mwp_harness.datasets.catalog import get_dataset_title
from mwp_harness.leaderboard import tables
from mwp_harness.leaderboard.metrics import MISTAKE_PREFIX, count_errors, sort_error_types
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import LeaderboardRow, format_title
from mwp_harness.plugins.protocols import SupportsEmbed
from mwp_harness.problems.example import Example
from mwp_harness.report import charts
from mwp_harness.report.browser import BrowserData, format_seed_title
from mwp_harness.runs.derived.inference import load_solver
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.identity import compare_runs
from mwp_harness.runs.store.run_files import MODEL_DIR, Run
from mwp_harness.scoring.error_analysis import classify_mistake
from mwp_harness.scoring.signature import compute_signature

_MIN_EMBEDDED, _MAX_EMBEDDED = 10, 1500
_SET_BY_SUBMIT = ("name", "study", "extra_data", "may_have_seen_test")
_logger = logging.getLogger(__name__)


def build_section(
    ranking: Ranking, data_cache: DatasetCache, known_runs: Sequence[Run], browser_data: BrowserData
) -> dict[str, Any]:
    """Return the template's variables for `ranking`, and add its problems to `browser_data`."""
    score, examples = ranking.rows[0].score, _load_examples(ranking, data_cache)
    embeddings = {}
    for index, row in enumerate(ranking.rows):
        if examples and (image := _plot_embedding(row, examples, known_runs)):
            embeddings[index] = image
    return {
        "title": f"{get_dataset_title(ranking.benchmark.dataset)}. {ranking.title}",
        "signature": ranking.benchmark.signature,
        "is_study": bool(ranking.study),
        "ranking": tables.build_ranking_table(ranking),
        "systems": list(map(format_title, ranking.rows)),
        "notes": tables.group_notes(
            (format_title(row), tables.format_notes(row)) for row in ranking.rows
        ),
        "breakdowns": {
            f"By {score.heading(name).title}": charts.compute_bars(ranking, name)
            for name in tables.find_informative_breakdowns(ranking)
        },
        "plots": charts.plot_learning_curves(ranking) | charts.plot_costs(ranking),
        "embeddings": embeddings,
        "robustness": tables.build_robustness_table(ranking),
        "errors": _build_error_table(ranking, examples),
        "browser": browser_data.add_ranking(ranking, examples) if examples else None,
    }


def _build_error_table(ranking: Ranking, examples: Mapping[str, Example]) -> pd.DataFrame:
    counts = [_count_row_errors(row, examples) for row in ranking.rows]
    columns: dict[str, Sequence[object]] = {"System": list(map(format_seed_title, ranking.rows))}
    for name in sort_error_types(name for errors in counts for name in errors):
        heading = name.replace(MISTAKE_PREFIX, "of which ")
        columns[heading] = [errors.get(name, 0) for errors in counts]
    return pd.DataFrame(columns)


def _count_row_errors(row: LeaderboardRow, examples: Mapping[str, Example]) -> dict[str, int]:
    """A run of an earlier release stored no mistakes, so they are classified from the data."""
    if not examples or any(graded.mistake for graded in row.score.rows):
        return count_errors(row.score.rows)
    return count_errors(
        replace(graded, mistake=classify_mistake(graded.prediction, examples[graded.id]))
        if graded.verdict == "wrong_value"
        else graded
        for graded in row.trials[0].score.rows
    )


def _load_examples(ranking: Ranking, data_cache: DatasetCache) -> dict[str, Example]:
    """Return the examples by id, or none unless the data on disk matches the signature."""
    examples: dict[str, Example] = {}
    for run in ranking.rows[0].trials[0].runs:
        dataset, split = data_cache.load_for_run(run), run.record.split
        if dataset is None or compute_signature(dataset, split) != run.record.signature:
            return {}
        examples |= {example.problem.id: example for example in dataset.split(split)}
    return examples


def _plot_embedding(
    row: LeaderboardRow, examples: Mapping[str, Example], known_runs: Sequence[Run]
) -> str | None:
    """Return the MathSolver paper's Figure 4, if one of `known_runs` has `row`'s weights."""
    run_with_weights = _find_weights(row.run, known_runs)
    common_examples = [
        examples[graded.id]
        for graded in row.run.verdicts.rows
        if graded.labels.get("top_template", "").startswith("#")
    ][:_MAX_EMBEDDED]
    if run_with_weights is None or len(common_examples) < _MIN_EMBEDDED:
        return None
    try:
        solver = load_solver(f"{run_with_weights.folder}:{row.run.solver}").solver
    except UserError as error:
        _logger.warning("No t-SNE for %s: %s", row.key, error)
        return None
    if not isinstance(solver, SupportsEmbed):
        return None
    vectors = solver.embed([example.problem for example in common_examples])
    templates = [example.template for example in common_examples]
    return charts.plot_embedding(vectors, templates) if len(vectors[0]) else None


def _find_weights(run: Run, candidates: Sequence[Run]) -> Run | None:
    for candidate in candidates:
        if candidate.record.signature == run.record.signature and any(
            (candidate.folder / MODEL_DIR).glob("*.safetensors")
        ):
            differences = compare_runs(candidate.record, run.record)
            if all(difference.field in _SET_BY_SUBMIT for difference in differences):
                return candidate
    return None
