"""A paper's tables as markdown or CSV. Users' text stays text in both."""

from collections.abc import Iterator, Sequence

import pandas as pd

from mwp_harness.leaderboard import markdown, tables
from mwp_harness.leaderboard.cells import ERROR_BREAKDOWN, Cell
from mwp_harness.leaderboard.metrics import (
    MISSING,
    compute_accuracies,
    convert_to_metric,
    format_deviation,
    format_interval,
    format_mean,
    format_percent,
)
from mwp_harness.leaderboard.paper import PaperTable, format_citation
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import LeaderboardRow

_CSV_FIELDS = (
    *("table", "system", "profile", "answer", "deviation", "low", "high", "tied_with_best"),
    *("equation", "equivalent", "seeds", "notes", "signature", "label", "dataset", "group", "n"),
    *("gap", "p", "parameters", "seconds", "metric", "value", "encoder"),
)


def render_markdown(paper_tables: Sequence[PaperTable]) -> str:
    """Return each table under its caption and its signatures."""
    sections = []
    for table in paper_tables:
        signatures = " ".join(ranking.benchmark.signature for ranking in table.rankings)
        caption = markdown.escape_text(f"{table.caption} {signatures}")
        sections.append(f"{caption}\n\n{markdown.format_table(table.build_frame())}\n")
    return "\n".join(sections)


def render_csv(paper_tables: Sequence[PaperTable]) -> str:
    """Return one table of plain numbers, with a line for each cell and always the same fields."""
    records = [record for table in paper_tables for record in _build_records(table)]
    frame = pd.DataFrame(records, columns=list(_CSV_FIELDS), dtype=object)
    return frame.to_csv(index=False, lineterminator="\n")


def _build_records(table: PaperTable) -> Iterator[dict[str, object]]:
    for line in table.measured_lines:
        for index, group, cells in table.score_columns:
            if (row := line.rows[index]) and row in cells:
                yield {
                    **_describe_ranking(table.rankings[index]),
                    **_describe_row(row),
                    **_describe_cell(table, cells[row]),
                    "label": _escape_formula(line.title),
                    "group": _escape_formula(group),
                }
    for cited_line in table.cited_lines:
        for ranking, score in zip(table.rankings, cited_line.scores, strict=True):
            if score:
                yield {
                    **_describe_ranking(ranking),
                    "signature": "",  # our grader did not produce the figure
                    "system": _escape_formula(score.system),
                    "label": _escape_formula(cited_line.title),
                    "notes": format_citation(cited_line),
                    "answer": score.answer,
                    "equation": score.equation,
                    "metric": table.options.metric,
                    "value": score.get_accuracy(table.options.metric),
                }


def _describe_ranking(ranking: Ranking) -> dict[str, object]:
    return {
        "table": _escape_formula(ranking.title),
        "signature": ranking.benchmark.signature,
        "dataset": _escape_formula(ranking.benchmark.dataset),
    }


def _describe_row(row: LeaderboardRow) -> dict[str, object]:
    return {
        "system": _escape_formula(row.key.system),
        "profile": _escape_formula(row.profile),
        "notes": _escape_formula(tables.format_notes(row)),
        "encoder": _escape_formula(row.encoder or ""),
        "parameters": row.parameter_count,
        "seconds": row.seconds and round(row.seconds, 1),
    }


def _describe_cell(table: PaperTable, cell: Cell) -> dict[str, object]:
    """The deviation, the interval and the tests are those of `metric`."""
    metric, is_error_rate = table.options.metric, table.options.breakdown == ERROR_BREAKDOWN
    tested_seeds = convert_to_metric(cell.seeds, metric)
    record: dict[str, object] = {
        "metric": "error_rate" if is_error_rate else metric,
        "value": format_mean(cell.values),
        "deviation": format_deviation(cell.seeds, cell.values).removeprefix(MISSING),
        "seeds": len(cell.seeds),
        "n": len(tested_seeds[0]),
    }
    if is_error_rate:
        return record
    for name in ("answer", "equation", "equivalent"):
        record[name] = format_mean(compute_accuracies(cell.seeds, name)).removeprefix(MISSING)
    record["low"], record["high"] = format_interval(tested_seeds).split("–")
    record["tied_with_best"] = cell.is_tied
    if cell.gap:
        record |= {"gap": format_percent(cell.gap["difference"]), "p": f"{cell.gap['p']:.3g}"}
    return record


def _escape_formula(text: str) -> str:
    """A spreadsheet evaluates a cell that starts with one of these characters."""
    if text == MISSING:
        return ""
    return f"'{text}" if text.startswith(tuple("=+-@\t")) else text
