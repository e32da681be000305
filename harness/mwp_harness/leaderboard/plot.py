"""A ranking's plot, as plain SVG: a plotting library's bytes vary with its version and fonts."""

import re
from html import escape
from unicodedata import east_asian_width

from mwp_harness.leaderboard.ranking import Ranking
from mwp_harness.leaderboard.rows import format_title
from mwp_harness.scoring.seeds import compute_interval

_AXIS_WIDTH, _LINE_HEIGHT, _MARGIN = 400, 24, 20
_GENERATED_PREFIX = re.compile(  # every release has written this
    r'<svg xmlns="http://www\.w3\.org/2000/svg" [^>]*>\n<rect [^>]*>\n'
    r"<text [^>]*>[^<]*: answer accuracy, (with )?95% intervals?</text>"
)


def is_generated_plot(text: str) -> bool:
    """Return True if `render_plot` wrote `text`."""
    return bool(_GENERATED_PREFIX.match(text))


def render_plot(ranking: Ranking) -> str:
    """Return an SVG of each row's answer accuracy and 95% interval."""
    bottom = _LINE_HEIGHT * (len(ranking.rows) + 1)
    left = _MARGIN + max(_estimate_width(format_title(row)) for row in ranking.rows)
    title = f"{ranking.dataset_title}: answer accuracy, with 95% intervals"
    width = max(left + _AXIS_WIDTH, _estimate_width(title)) + _MARGIN

    def to_x(accuracy: float) -> str:
        return f"{left + _AXIS_WIDTH * accuracy:.1f}"

    elements = [_render_text(_MARGIN // 2, 16, "start", title)]
    for percent in range(0, 101, 20):
        x = to_x(percent / 100)
        elements.append(f'<path d="M{x} {_LINE_HEIGHT}V{bottom}" stroke="#ddd"/>')
        elements.append(_render_text(x, bottom + 16, "middle", str(percent)))
    for index, row in enumerate(ranking.rows):
        y = _LINE_HEIGHT * (index + 1) + _LINE_HEIGHT // 2
        low, high = (round(bound, 6) for bound in compute_interval(row.get_seeds()))
        elements += [
            _render_text(left - 10, y + 4, "end", format_title(row)),
            f'<path d="M{to_x(low)} {y}H{to_x(high)}" stroke="#1f6fb2" stroke-width="2"/>',
            f'<circle cx="{to_x(row.accuracy)}" cy="{y}" r="3.5" fill="#1f6fb2"/>',
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" '
        f'height="{bottom + _LINE_HEIGHT}" font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(elements) + "\n</svg>\n"
    )


def _render_text(x: int | str, y: int, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _estimate_width(text: str) -> int:
    """Return a width in pixels that fits `text` in any common sans-serif font."""
    return sum(12 if c.isupper() or c in "mw%=" or east_asian_width(c) in "WF" else 7 for c in text)
