"""The page that compares the built-in methods' measured scores with their published ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from mwp_harness.datasets.catalog import get_dataset_title
from mwp_harness.leaderboard import pages, tables
from mwp_harness.leaderboard.markdown import escape_text, format_table
from mwp_harness.leaderboard.metrics import MISSING, format_interval, format_percent
from mwp_harness.leaderboard.published import CitedScore, Published
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import LeaderboardRow, format_title
from mwp_harness.leaderboard.titles import build_run_title, is_builtin_run

_PROPOSED_NETWORKS = ("mathsolver", "scl:source", "scl:competitor")
"""The data sets of their papers are those of the main table."""
_MAIN_NETWORKS = ("gts", "bert2tree", *_PROPOSED_NETWORKS)
_SIZE_SETTINGS = ("layers", "frozen_layers", "epochs")
_MARGIN = 1.5
_RULE = (
    f"A cited score is **reached** if our mean is within {_MARGIN} points of it or above, on the "
    "same test problems, and with a pretrained encoder only if the paper has one. That holds for "
    "one network on one data set, and says nothing of the others. A wider interval never helps. "
    "Falling short under a reduced profile neither shows a bug nor rules one out. Our "
    "checkpoints are chosen on valid. Many cited ones were chosen on test."
)
_MAIN_TABLE_LEGEND = (
    "Each line has the network's highest-scoring row. The protocol `lowres` trains on a few "
    "thousand problems, and the papers on the full training set, so those scores are not "
    "comparable. The Ape210K scores are cited for a filtered test set."
)


class Comparison(NamedTuple):
    cited: CitedScore
    ranking: Ranking
    row: LeaderboardRow

    @property
    def network(self) -> str:
        return build_run_title(self.row.run)[0]

    @property
    def shortfall(self) -> float:
        return round(self.cited.answer - 100 * self.row.accuracy, 8)

    @property
    def is_reached(self) -> bool:
        return self.shortfall <= _MARGIN

    @property
    def outcome(self) -> str:
        return "reached" if self.is_reached else f"short by {self.shortfall:.1f}"


def compare_with_cited(rankings: Sequence[Ranking], published: Published) -> list[Comparison]:
    """Pair each cited score that names a method with that method's rows on the same problems."""
    comparisons = [
        Comparison(cited, ranking, row)
        for cited in published.scores
        if cited.method
        for ranking, row in _find_rows(rankings, cited.method, cited.dataset)
        if cited.is_comparable(ranking.benchmark)
        and cited.pretrained == (row.encoder not in ("gru", "tiny", None))
    ]
    return sorted(comparisons, key=lambda pair: (pair.row.key.name, pair.cited.dataset))


def render_summary(comparisons: Sequence[Comparison]) -> str:
    """Return a list that says, for each network, where it reaches a cited score and where not."""
    items = []
    for network, group in _group_by_network(comparisons).items():
        closest: dict[str, Comparison] = {}
        for comparison in sorted(group, key=lambda pair: pair.shortfall):
            closest.setdefault(comparison.ranking.dataset_title, comparison)
        outcomes = "; ".join(
            f"{comparison.outcome} on {dataset} ({_describe_seeds(comparison.row)})"
            for dataset, comparison in closest.items()
        )
        items.append(f"- **{escape_text(network)}:** {escape_text(outcomes)}.")
    return "\n".join(items) or "No row has a comparable published score."


def render_page(
    comparisons: Sequence[Comparison], rankings: Sequence[Ranking], published: Published
) -> str:
    """Return verification.md: the main networks in one table, then every comparison."""
    paragraphs = [pages.GENERATED_HEADER, "# Do our methods reach their published scores?"]
    if main_lines := list(_build_main_lines(comparisons, rankings, published)):
        paragraphs += [format_table(pd.DataFrame(main_lines)), _MAIN_TABLE_LEGEND]
    paragraphs.append(_RULE)
    for network, group in _group_by_network(comparisons).items():
        table = pd.DataFrame(map(_build_detail_line, group))
        paragraphs += [f"## {escape_text(network)}", format_table(table)]
    sources = [comparison.cited.source for comparison in comparisons]
    paragraphs += ["## Sources", pages.render_sources(sources, published)]
    return "\n\n".join(paragraphs) + "\n"


def _find_rows(
    rankings: Sequence[Ranking], network: str, dataset: str
) -> Iterator[tuple[Ranking, LeaderboardRow]]:
    for ranking in rankings:
        benchmark = ranking.benchmark
        is_standard_data = benchmark.is_complete and not benchmark.is_custom_data
        if benchmark.dataset == dataset and is_standard_data and not ranking.study:
            for row in ranking.rows:
                if row.key.name == network and is_builtin_run(row.run.record):
                    yield ranking, row


def _group_by_network(comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    groups = defaultdict(list)
    for comparison in comparisons:
        groups[comparison.network].append(comparison)
    return groups


def _build_main_lines(
    comparisons: Sequence[Comparison], rankings: Sequence[Ranking], published: Published
) -> Iterator[dict[str, str]]:
    datasets = (score.dataset for score in published.scores if score.method in _PROPOSED_NETWORKS)
    for dataset in dict.fromkeys(datasets):
        for network in _MAIN_NETWORKS:
            cited_scores = [
                score
                for score in published.scores
                if (score.method, score.dataset) == (network, dataset)
            ]
            candidates = [pair for pair in comparisons if pair.cited in cited_scores]
            rows = list(_find_rows(rankings, network, dataset))
            cited: CitedScore | None
            if candidates:
                best = max(candidates, key=lambda pair: pair.row.accuracy)
                (cited, ranking, row), outcome = best, best.outcome
            elif rows:
                ranking, row = max(rows, key=lambda pair: pair[1].accuracy)
                cited = cited_scores[0] if cited_scores else None
                outcome = "not comparable" if cited else "no cited score"
            else:
                continue
            yield {
                "Data": get_dataset_title(dataset),
                "Network": build_run_title(row.run)[0],
                "Outcome": outcome,
                "Measured": format_percent(row.accuracy),
                "Cited": f"{cited.answer:.1f}" if cited else MISSING,
                "Seeds": str(len(row.trials)),
                "Protocol": ranking.benchmark.protocol,
                "Profile": row.profile,
            }


def _build_detail_line(comparison: Comparison) -> dict[str, str]:
    cited, ranking, row = comparison
    settings = row.run.record.settings
    conditions = [format_title(row)]
    if row.encoder:
        conditions.append(tables.format_encoder(row))
    conditions += [f"{key}={settings[key]}" for key in _SIZE_SETTINGS if settings.get(key)]
    return {
        "Data": ranking.dataset_title,
        "Outcome": comparison.outcome,
        "Measured": format_percent(row.accuracy),
        "95% interval": format_interval(row.get_seeds()),
        "Seeds": str(len(row.trials)),
        "Measured with": ", ".join(conditions),
        "Cited": f"{cited.answer:.1f}",
        "Cited with": f"{cited.system}: {cited.setting}",
        "Source": cited.source,
    }


def _describe_seeds(row: LeaderboardRow) -> str:
    seed_count = len(row.trials)
    return f"{row.profile}, 1 seed" if seed_count == 1 else f"{row.profile}, {seed_count} seeds"
