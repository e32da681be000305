"""The report's plots. A row's marks carry its index, by which the page colours and hides them."""

import io
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from statistics import fmean
from typing import Concatenate, NamedTuple, ParamSpec

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from mwp_harness.leaderboard.metrics import compute_accuracies, format_percent
from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import LeaderboardRow
from mwp_harness.leaderboard.tables import format_hardware
from mwp_harness.plugins.protocols import EARLIER_HARDWARE
from mwp_harness.scoring.seeds import compute_interval

P = ParamSpec("P")
Series = Mapping[int, Sequence[tuple[float, float]]]
"""Points (x, y), by row index."""

_WIDTH_INCHES = 4.2  # at this width the text is legible on a phone
_PLACEHOLDER_COLOR = "#010203"
_MAX_LEGEND_CHARACTERS = 40
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, Chinese included
    "svg.hashsalt": "mwp",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Bar(NamedTuple):
    """An accuracy and its 95% interval, in percent."""

    row_index: int
    score: str
    low: str
    high: str


class Plot(NamedTuple):
    svg: str
    row_indices: list[int]


def compute_bars(ranking: Ranking, breakdown: str) -> dict[str, list[Bar]]:
    """Return the rows' bars for each group. The page lays them out, so hidden ones leave no gap."""
    score, bars_by_group = ranking.rows[0].score, {}
    for label, problems in score.breakdowns[breakdown].items():
        bars = []
        for index, row in enumerate(ranking.rows):
            seeds = row.get_seeds(breakdown, label)
            if accuracies := compute_accuracies(seeds):
                bars.append(
                    Bar(index, *map(format_percent, (fmean(accuracies), *compute_interval(seeds))))
                )
        bars_by_group[f"{score.format_label(label)}, n={len(problems)}"] = bars
    return bars_by_group


def plot_learning_curves(ranking: Ranking) -> dict[str, Plot]:
    """Return the plots of accuracy on valid and of the loss, by caption."""
    plots = {}
    for caption, field, scale, y_label in (
        ("Learning curves: valid, greedy", "valid", 100, "accuracy on valid"),
        ("Learning curves: loss", "loss", 1, "training loss"),
    ):
        series = defaultdict(list)
        for index, row in enumerate(ranking.rows):
            record = row.run.record
            for point in record.curve if row.run.solver == record.solvers[0] else ():
                # Only the last stage: an earlier one may have another loss.
                if point.stage == record.curve[-1].stage and getattr(point, field) is not None:
                    series[index].append((point.epoch, scale * getattr(point, field)))
        if series:
            plots[caption] = Plot(_draw_curves(series, y_label), list(series))
    return plots


def plot_costs(ranking: Ranking) -> dict[str, Plot]:
    """Return plots of accuracy against time, by caption: one for each kind of hardware."""
    series_by_unit: defaultdict[str, dict[int, list[tuple[float, float]]]] = defaultdict(dict)
    for index, row in enumerate(ranking.rows):
        if row.seconds is not None:
            unit, multiplier = _get_cost_unit(row)
            series_by_unit[unit][index] = [(max(row.seconds * multiplier, 0.1), 100 * row.accuracy)]
    return {
        f"Accuracy against cost: {unit}": Plot(_draw_costs(series), list(series))
        for unit, series in series_by_unit.items()
    }


def _get_cost_unit(row: LeaderboardRow) -> tuple[str, int]:
    """Return what `row`'s time is spent on, and how many of those it used."""
    record = row.run.record
    if record.tokens:
        return "waiting for a server", 1
    if record.notes.get(EARLIER_HARDWARE):
        return format_hardware(row), 1
    process_count = record.hardware.get("processes", 1)
    if (device := record.hardware.get("device", "cpu")) != "cpu":
        return device, process_count
    return "one CPU core", process_count * record.hardware.get("threads", 1)


def _render_as_svg(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
    @wraps(draw)
    def render_svg(*args: P.args, **kwargs: P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            # Fixed margins: a layout engine would take most of the report's time.
            figure = Figure(figsize=(_WIDTH_INCHES, 3))
            draw(figure.add_axes((0.14, 0.15, 0.8, 0.82)), *args, **kwargs)
            image = io.StringIO()
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        svg = "<svg" + image.getvalue().partition("<svg")[2]
        svg = svg.replace(_PLACEHOLDER_COLOR, "currentColor")
        return Markup(re.sub(r'<g id="row-(\d+)"', r'<g data-row="\1"', svg))  # its text is escaped

    return render_svg


def _draw_series(axes: Axes, series: Series, line_format: str) -> None:
    for index, points in series.items():
        x_values, y_values = zip(*points, strict=True)
        axes.plot(x_values, y_values, line_format, color=_PLACEHOLDER_COLOR, gid=f"row-{index}")


@_render_as_svg
def _draw_curves(axes: Axes, series: Series, y_label: str) -> None:
    _draw_series(axes, series, ".-")
    axes.set(xlabel="epoch", ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


@_render_as_svg
def _draw_costs(axes: Axes, series: Series) -> None:
    _draw_series(axes, series, "o")
    axes.set(xscale="log", xlabel="seconds of training and decoding", ylabel="answer accuracy")
    # Whole decades, so that the axis has labelled ticks however close the points are.
    exponents = np.log10(axes.get_xlim())
    axes.set_xlim(10 ** np.floor(exponents[0]), 10 ** np.ceil(exponents[1]))
    axes.xaxis.set_major_locator(LogLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


@_render_as_svg
def plot_embedding(
    axes: Axes, vectors: Sequence[Sequence[float]], templates: Sequence[str]
) -> None:
    """Return an SVG of the t-SNE of `vectors`, coloured by `templates`."""
    from sklearn.manifold import TSNE

    tsne = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), random_state=0)
    points = tsne.fit_transform(np.array(vectors))
    for template, _ in Counter(sorted(templates)).most_common():
        x_values, y_values = points[np.array(templates) == template].T
        axes.scatter(x_values, y_values, s=9, label=_format_legend_label(template))
    axes.set(xticks=[], yticks=[], position=(0.02, 0.02, 0.62, 0.96))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=7)


def _format_legend_label(label: str) -> str:
    if len(label) > _MAX_LEGEND_CHARACTERS:
        label = f"{label[: _MAX_LEGEND_CHARACTERS - 1]}…"
    return label.lstrip("_")  # matplotlib omits a label with a leading underscore
