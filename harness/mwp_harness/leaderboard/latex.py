"""A paper's tables as LaTeX, for the booktabs package."""

import re
from collections.abc import Sequence

from mwp_harness._base.errors import UserError
from mwp_harness.leaderboard.cells import ABOVE, BELOW
from mwp_harness.leaderboard.lines import CitedLine, MeasuredLine
from mwp_harness.leaderboard.paper import Entry, PaperTable
from mwp_harness.leaderboard.tables import TIED

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}\allowbreak{}",
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "–": "--",
        TIED: r"$\bullet$",
        ABOVE: r"$\uparrow$",
        BELOW: r"$\downarrow$",
    }
)
_INVALID_IN_LABEL = re.compile(r"[^\w:./+-]+", re.ASCII)
_LEFT_ALIGNED_COLUMNS = ("profile", "encoder")


def render_latex(
    tables: Sequence[PaperTable], label: str | None = None, allow_math: bool = False
) -> str:
    """Return a `table` environment for each of `tables`.

    `label` is the argument of `\\label`, and is numbered from the second table on. If
    `allow_math`, `$...$` in a row's label is passed through as mathematics.
    """
    if label and _INVALID_IN_LABEL.search(label):
        raise UserError(f"--label {label!r} may contain only letters, digits and `_:./+-`.")
    environments = []
    for index, table in enumerate(tables):
        suffix = f"-{index + 1}" if index else ""
        environments.append(
            _render_table(table, (label or _build_label(table)) + suffix, allow_math)
        )
    return "\n".join(environments)


def _render_table(table: PaperTable, label: str, allow_math: bool) -> str:
    columns = table.build_columns()
    titles = [_format_title(line, allow_math) for line in table.lines]
    caption = _escape_text(table.caption)
    if table.baseline:
        baseline_title = _format_title(table.baseline, allow_math)
        caption = caption.replace(
            f"below {_escape_text(table.baseline.title)}", f"below {baseline_title}"
        )
    # A column of notes would not fit on a page, so they are numbered in the caption.
    notes = [entry.text for column in columns if column.name == "notes" for entry in column.entries]
    columns = [column for column in columns if column.name != "notes"]
    numbers = {note: number for number, note in enumerate(dict.fromkeys(filter(None, notes)), 1)}
    for index, note in enumerate(notes):
        if note:
            titles[index] += rf"\textsuperscript{{{numbers[note]}}}"
    for note, number in numbers.items():
        caption += rf" \textsuperscript{{{number}}}{_escape_text(note)}."
    header = ["System", *(_format_heading(column.heading) for column in columns)]
    body = [
        _format_line([title, *(_format_entry(column.entries[index]) for column in columns)])
        for index, title in enumerate(titles)
    ]
    if table.cited_lines:
        body.insert(len(table.measured_lines), r"\midrule")
    alignment = "".join("l" if column.name in _LEFT_ALIGNED_COLUMNS else "c" for column in columns)
    lines = [
        *(f"% {' '.join(ranking.benchmark.signature.split())}" for ranking in table.rankings),
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        r"\providecommand{\resizebox}[3]{#3}% with graphicx, a wide table shrinks to fit",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{alignment}}}",
        *(r"\toprule", _format_line(header), r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        rf"\caption{{{caption}}}",
        rf"\label{{{label}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _build_label(table: PaperTable) -> str:
    options = table.options
    parts = [ranking.benchmark.dataset for ranking in table.rankings]
    if options.breakdown:
        parts.append(options.breakdown)
    if options.metric != "answer":
        parts.append(options.metric)
    return "tab:" + _INVALID_IN_LABEL.sub("-", "-".join(parts))


def _format_title(line: MeasuredLine | CitedLine, allow_math: bool) -> str:
    if not (allow_math and line.label):
        return _escape_text(line.title)
    parts = re.split(r"(\$[^$]+\$)", " ".join(line.title.split()))  # odd indices are mathematics
    return "".join(
        part if index % 2 else part.translate(_ESCAPES) for index, part in enumerate(parts)
    )


def _format_heading(parts: Sequence[str]) -> str:
    """Stack a heading's parts, so that a table with many groups fits the page."""
    escaped = [_escape_text(part.replace("<=", "≤").replace(">=", "≥")) for part in parts]
    if len(escaped) == 1:
        return escaped[0]
    return r"\shortstack{" + r"\\".join(escaped) + "}"


def _format_entry(entry: Entry) -> str:
    text = _escape_text(entry.text)
    if entry.is_best:
        text = rf"\textbf{{{text}}}"
    return f"{text} {_escape_text(entry.marker)}".strip()


def _format_line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escape_text(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)
