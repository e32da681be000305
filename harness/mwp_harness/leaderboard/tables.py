"""A ranking's tables, as plain-text cells that the pages, the report and the terminal share."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import pandas as pd

from mwp_harness.leaderboard.metrics import (
    METRICS,
    MISSING,
    compute_accuracies,
    format_deviation,
    format_interval,
    format_mean,
    format_percent,
)
from mwp_harness.leaderboard.published import Published
from mwp_harness.leaderboard.ranking import Ranking, rank_runs
from mwp_harness.leaderboard.rows import LeaderboardRow
from mwp_harness.leaderboard.titles import get_description
from mwp_harness.plugins.protocols import EARLIER_HARDWARE
from mwp_harness.runs.store.run_files import Run
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.replies.extraction import EXTRACTOR_VERSION
from mwp_harness.scoring.score import Score
from mwp_harness.scoring.seeds import are_samples, compare_seeds, format_gap
from mwp_harness.scoring.signature import Signature

TIED = "●"


def build_ranking_table(ranking: Ranking) -> pd.DataFrame:
    """Return a line for each row of `ranking`, without the columns that no row fills."""
    lines = []
    for row, is_tied in zip(ranking.rows, ranking.tied_with_best, strict=True):
        seeds = row.get_seeds()
        accuracies = {metric: compute_accuracies(seeds, metric) for metric in METRICS}
        answer_accuracies = accuracies.pop("answer")
        lines.append(
            {
                "System": row.title,
                "Profile": row.profile,
                "Top": TIED if is_tied else "",
                "Answer": format_mean(answer_accuracies),
                "SD": format_deviation(seeds, answer_accuracies),
                "95% interval": format_interval(seeds),
                **{metric.title(): format_mean(values) for metric, values in accuracies.items()},
                "Seeds": format_seed_count(row),
                "Encoder": format_encoder(row),
                "Parameters": format_parameter_count(row),
                "Cost": format_cost(row),
            }
        )
    return _build_frame(lines)


def _build_frame(lines: Sequence[dict[str, str]]) -> pd.DataFrame:
    """Return a table of `lines`, without the columns that no line fills."""
    all_headings = dict.fromkeys(heading for line in lines for heading in line)
    headings = [h for h in all_headings if any(line.get(h, MISSING) != MISSING for line in lines)]
    cells = [[line.get(heading, MISSING) for heading in headings] for line in lines]
    return pd.DataFrame(cells, columns=headings, dtype=object)


def find_informative_breakdowns(ranking: Ranking) -> list[str]:
    """Return the names of the breakdowns that have at least two groups."""
    scores = [trial.verdicts for row in ranking.rows for trial in row.trials]
    return [
        name
        for name in scores[0].breakdowns
        if len({label for score in scores for label in score.breakdowns.get(name, ())}) > 1
    ]


def build_breakdown_table(ranking: Ranking, breakdown: str, metric: str = "answer") -> pd.DataFrame:
    """Return `metric` for each row of `ranking`, with a column for each group of `breakdown`."""
    groups: defaultdict[
        str, defaultdict[int, list[list[GradedPrediction]]]
    ]  # by label, then by row index
    groups = defaultdict(lambda: defaultdict(list))
    for index, row in enumerate(ranking.rows):
        for score in (trial.verdicts for trial in row.trials):
            for label, rows in score.breakdowns.get(breakdown, {}).items():
                groups[score.format_label(label)][index].append(rows)
    lines = [{"System": row.title, "Profile": row.profile} for row in ranking.rows]
    for label, seeds_by_index in groups.items():
        # Runs on fractions of train have seen different templates, so their groups differ in size.
        sizes = {len(rows) for seeds in seeds_by_index.values() for rows in seeds}
        for index, seeds in seeds_by_index.items():
            accuracy = format_mean(compute_accuracies(seeds, metric))
            if len(sizes) > 1:
                lines[index][label] = accuracy
                lines[index][f"n, {label}"] = str(round(fmean(map(len, seeds))))
            else:
                lines[index][f"{label} (n={min(sizes)})"] = accuracy
    return _build_frame(lines)


def build_robustness_table(ranking: Ranking) -> pd.DataFrame:
    """Return, for each probe and row, the accuracy before and after, over the probed seeds."""
    pairs_by_line: defaultdict[tuple[str, str, int], list[tuple[Score, Score]]] = defaultdict(list)
    for index, row in enumerate(ranking.rows):
        for original in (trial.verdicts for trial in row.trials):
            for name, probed in original.probes.items():
                pairs_by_line[name, probed.signature, index].append((probed, original))
    lines = []
    for (_, signature, index), pairs in sorted(pairs_by_line.items()):
        result = compare_seeds(
            [probed.rows for probed, _ in pairs], [original.rows for _, original in pairs]
        )
        after, before, difference, bounds = format_gap(result)
        lines.append(
            {
                "Probe": str(Signature.parse(signature).probe).replace(".", " v"),
                "System": ranking.rows[index].title,
                "Profile": ranking.rows[index].profile,
                "n": str(result["n"]),
                "Before": before,
                "After": after,
                "Gap": difference,
                "95% interval": bounds,
                "Seeds": str(len(pairs)),
            }
        )
    return pd.DataFrame(lines)


def build_cited_table(dataset: str, published: Published) -> pd.DataFrame:
    """Return the scores cited for `dataset`. The table is empty if there are none."""
    return pd.DataFrame(
        {
            "System": score.system,
            "Setting": score.setting,
            "Answer": f"{score.answer:.1f}",
            "Equation": MISSING if score.equation is None else f"{score.equation:.1f}",
            "Source": score.source,
        }
        for score in published.scores
        if score.dataset == dataset
    )


def build_overview(rankings: Sequence[Ranking], include_all_rows: bool = False) -> pd.DataFrame:
    """Return answer accuracy, with a column for each ranking that is not a study.

    By default it has only the methods that were run here with unchanged settings. The ranking
    that shares most systems with the others is the first column, and orders the lines.
    """
    columns: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for ranking in rankings:
        if ranking.study:
            continue
        for row, is_tied in zip(ranking.rows, ranking.tied_with_best, strict=True):
            record = row.run.record
            is_outside = record.origin == "outside"
            is_tuned = record.options and not record.members
            if include_all_rows or (ranking.benchmark.is_complete and not (is_tuned or is_outside)):
                system = f"{row.title} (outside)" if is_outside else row.title, row.profile
                accuracy = format_percent(row.accuracy) + (f" {TIED}" if is_tied else "")
                columns[ranking.dataset_title].setdefault(system, accuracy)
    column_counts = Counter(system for column in columns.values() for system in column)
    headings = sorted(
        columns, key=lambda heading: -sum(column_counts[system] - 1 for system in columns[heading])
    )
    systems = dict.fromkeys(system for heading in headings for system in columns[heading])
    return pd.DataFrame(
        {"System": title, "Profile": profile}
        | {heading: columns[heading].get((title, profile), "") for heading in headings}
        for title, profile in systems
    )


def build_terminal_tables(
    runs: Iterable[Run], breakdowns: Sequence[str] = ()
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield (title, table) for each ranking of `runs`, with rows named as commands accept them."""
    for ranking in rank_runs(runs):
        systems = [row.key.system for row in ranking.rows]
        frame = build_ranking_table(ranking).assign(System=systems)
        if any(notes := list(map(format_notes, ranking.rows))):
            frame["Notes"] = notes
        yield ranking.benchmark.signature, frame
        for name in breakdowns:
            title = f"Answer accuracy by {ranking.rows[0].score.heading(name).title}"
            yield title, build_breakdown_table(ranking, name).assign(System=systems)


def format_seed_count(row: LeaderboardRow) -> str:
    count = len(row.trials)
    return f"{count} replies" if count > 1 and are_samples(row.get_seeds()) else str(count)


def format_encoder(row: LeaderboardRow) -> str:
    """Return the encoder's name without its publisher."""
    return (row.encoder or "").rpartition("/")[2] or MISSING


def format_parameter_count(row: LeaderboardRow) -> str:
    if not (count := row.parameter_count):
        return MISSING
    return f"{count / 1e6:.1f}M" if count >= 1e5 else f"{count:,}"


def format_cost(row: LeaderboardRow) -> str:
    """Return one seed's time, with its token counts or else its hardware."""
    if row.seconds is None:
        return MISSING
    duration = f"{row.seconds:.0f} s" if row.seconds < 100 else f"{row.seconds / 60:.0f} min"
    if any(run.record.tokens for run in row.runs):
        input_count, output_count = (
            sum(run.record.tokens.get(direction, 0) for run in row.runs) // len(row.trials)
            for direction in ("input", "output")
        )
        return f"{duration}, {input_count:,} tokens in, {output_count:,} out"
    return f"{duration}, {format_hardware(row)}"


def format_hardware(row: LeaderboardRow) -> str:
    record = row.run.record
    if record.notes.get(EARLIER_HARDWARE):
        return "mixed hardware"
    process_count = record.hardware.get("processes", 1)
    if (device := record.hardware.get("device", "cpu")) != "cpu":
        return f"{process_count} × {device}"
    thread_count = record.hardware.get("threads", 0) * process_count
    return {0: "CPU", 1: "1 CPU thread"}.get(thread_count, f"{thread_count} CPU threads")


def group_notes(notes: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Merge the (title, note) pairs that have the same note, and drop those with none."""
    titles_by_note = defaultdict(list)
    for title, note in dict.fromkeys(notes):
        if note:
            titles_by_note[note].append(title)
    return [("; ".join(titles), note) for note, titles in titles_by_note.items()]


def format_notes(row: LeaderboardRow) -> str:
    """Return the method's description, and what a reader must know to compare `row`."""
    record, problems = row.run.record, row.score.rows
    equation_count = sum(problem.exact is not None for problem in problems)
    notes = [
        get_description(record),
        row.omitted_options and f"with {', '.join(row.omitted_options)}",
        record.origin == "outside" and "graded here, not run here",
        record.extra_data and f"extra training data: {record.extra_data}",
        record.augmented and f"{record.augmented:,} augmented training problems",
        record.may_have_seen_test and "may have seen the test set",
        record.extractor not in (None, EXTRACTOR_VERSION)
        and f"answers found by extractor version {record.extractor}",
        record.members and f"a vote of {', '.join(record.members)}",
        record.credit and f"credit: {record.credit}",
        0 < equation_count < len(problems)
        and f"equation figures are of the {equation_count} problems that have one",
    ]
    return "; ".join(note for note in notes if note)
