"""Generated blocks in a user's README. Every byte outside the blocks is preserved."""

import codecs
import re
from collections.abc import Callable, Iterator
from itertools import zip_longest
from pathlib import Path

from mwp_harness._base.errors import UserError

_MARKER = re.compile(
    r"<!-- (?P<kind>overview|verified|scores(?=:)):?(?P<arguments>[^\n]*?) -->[ \t]*"
    r"(?P<newline>\r?\n)"
    r"|<!-- end of (?P<closed_kind>overview|verified|scores) -->"
)
_UTF16_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def fill_blocks(path: Path, render_block: Callable[[str, str], str]) -> bytes:
    """Return the content of `path` with each block replaced by `render_block(kind, arguments)`.

    Raise `UserError`, naming the line, if a block has no end comment or cannot be rendered.
    """
    content = path.read_bytes()
    encoding = _UTF16_ENCODINGS.get(content[:2], "utf-8")
    errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    text = content.decode(encoding, errors)
    preserved, generated, offset = [], [], 0
    for opening, closing in _find_blocks(path, text):
        try:
            body = render_block(opening["kind"], opening["arguments"]) + "\n"
        except UserError as error:
            raise UserError(f"{_locate_marker(path, opening)}: {error}") from error
        preserved.append(text[offset : opening.end()])
        generated.append(body.replace("\n", opening["newline"]))
        offset = closing.start()
    preserved.append(text[offset:])
    if any(map(_UNDECODED_BYTE.search, preserved)):
        # A legacy encoding such as GBK. ASCII with character references is valid in any of them.
        generated = [body.encode("ascii", "xmlcharrefreplace").decode() for body in generated]
    pairs = zip_longest(preserved, generated, fillvalue="")
    return "".join(part for pair in pairs for part in pair).encode(encoding, errors)


def _find_blocks(path: Path, text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    markers = list(_MARKER.finditer(text))
    for marker, following in zip_longest(markers, markers[1:]):
        if kind := marker["kind"]:
            if following is None or following["closed_kind"] != kind:
                raise UserError(
                    f"{_locate_marker(path, marker)}: this block has no `<!-- end of {kind} -->`. "
                    "Add that line where the generated text ends."
                )
            yield marker, following


def _locate_marker(path: Path, marker: re.Match[str]) -> str:
    line_number = marker.string.count("\n", 0, marker.start()) + 1
    return f"{path}, line {line_number}"
