"""Markdown primitives in which users' text stays text."""

import html
import re
from collections.abc import Callable

import pandas as pd


def escape_text(text: str) -> str:
    """Return `text` on one line, with its markup characters escaped."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)", r"\\\g<0>", " ".join(text.split()))


def format_code(text: str) -> str:
    """Return `text` as a code span."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{' '.join(text.splitlines())}{padding}{fence}"


def format_details(title: str, paragraphs: list[str]) -> list[str]:
    """Return `paragraphs` inside a collapsed section, or nothing if there are none."""
    if not paragraphs:
        return []
    summary = html.escape(" ".join(title.split()), quote=False)
    return [f"<details><summary>{summary}</summary>", *paragraphs, "</details>"]


def format_table(frame: pd.DataFrame, format_cell: Callable[[str], str] = escape_text) -> str:
    """Return `frame` as a pipe table, with `format_cell` applied to its headings and cells."""
    header, *body = (list(map(format_cell, line)) for line in (frame.columns, *frame.to_numpy()))
    # Not tabulate: it is slow, and its padding depends on whether wcwidth is installed.
    widths = [
        max(len(heading) + 2, *map(len, cells), 0)
        for heading, *cells in zip(header, *body, strict=True)
    ]
    lines = [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in (header, *body)]
    lines.insert(1, f"|{'|'.join(':' + '-' * (width + 1) for width in widths)}|")
    return "\n".join(lines)
