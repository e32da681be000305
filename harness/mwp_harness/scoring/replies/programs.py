"""Finding the program that a reply ends in, and computing its result in the sandbox."""

import ast
import builtins
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

from mwp_harness.scoring.predictions import Stated
from mwp_harness.scoring.replies.sandbox.client import run_in_sandbox
from mwp_harness.scoring.replies.sandbox.rewriting import rewrite_program

MAX_SECONDS = 2.0
"""The CPU time of one program."""
MIN_SECONDS = 0.05
"""The CPU time that each program gets, even after the shared budget is spent."""
SHARED_SECONDS = 30.0
"""The CPU time beyond `MIN_SECONDS` that the programs of one file share."""
MAX_PROGRAM_LENGTH = 100_000

_CODE_BLOCK = re.compile(r"```[ \t]*(\w{0,20})[^\n`]{0,80}\n(.*?)(?:```|\Z)", re.DOTALL)
_CODE_LINE = re.compile(r"(?m)^(?:def \w+\(|print\(|(?:ans|answer|result) = .*[a-z])")
_FIRST_STATEMENT = re.compile(r"(?m)^(?:def |import |from \w+ import|print\(|[A-Za-z_]\w* = )")
_TRAILING_PROSE = re.compile(r"(?s)\n[A-Z][a-z]*,? [a-z]+ .*")
_RESULT_NAMES = ("answer", "ans", "result")
# The errors that CPython would raise too. Any other may be a limitation of the sandbox.
_PROGRAM_ERROR = re.compile(
    r"""(?!.*(?:Fraction|Generator|Monty))
    (?: (?:Syntax|ZeroDivision|Index|Key|Assertion|Value|UnboundLocal|Recursion|Overflow)Error
      | Exception | NameError:(?:\ name\ '(?P<name>\w+)')?
      | AttributeError:\ '(?P<type>int|float|str|list|dict|tuple|set|NoneType)'
                         .*'(?P<attribute>\w+)'
      | TypeError:.*(?:unsupported\ operand|concatenate|not\ (?:callable|subscriptable|iterable)
                      |required\ positional|interpreted\ as\ an\ integer) )""",
    re.VERBOSE,
)
_shared_seconds: ContextVar[float | None] = ContextVar("shared_seconds", default=None)
_parser_lock = Lock()


def split_program(text: str) -> tuple[str, str | None]:
    """Return `text` without its code, and its last program unless a number follows that."""
    if "```" not in text and "```" not in (text := _add_code_fence(text)):
        return text, None
    prose, programs, end = "", [], 0
    for block in _CODE_BLOCK.finditer(text):
        prose += text[end : block.start()]
        language, code, end = block[1].lower(), block[2], block.end()
        if language.startswith("py") or (not language and _CODE_LINE.search(code)):
            programs.append((code, len(prose)))
        elif language == "output":  # treated as the result of a calculation
            prose += f"\n= {code}\n"
        else:
            prose += f"\n{code}\n"
    prose += text[end:]
    if not programs or re.search(r"\d", prose[programs[-1][1] :]):
        return prose, None
    # The last block may use the variables of earlier blocks.
    previous_blocks = [code for code, _ in programs[-9:-1] if _parse_program(code)]
    return prose, "\n".join([*previous_blocks, programs[-1][0]])


def run_program(code: str) -> str | Stated:
    """Return the last line that `code` prints or, if none, its result; or a `Stated` failure."""
    if len(code) > MAX_PROGRAM_LENGTH:
        return Stated((), failure="program_not_run")
    result_code = ""
    if tree := _parse_program(code):  # Otherwise it may be in a later Python's syntax.
        result_code = f"str({_build_result_expression(tree)})"
        try:
            code = rewrite_program(code, tree)
        except (RecursionError, ValueError):
            return Stated((), failure="program_not_run")
    shared_seconds = _shared_seconds.get()
    timeout = MAX_SECONDS
    if shared_seconds is not None:
        timeout = min(timeout, MIN_SECONDS + shared_seconds)
    response = run_in_sandbox(code, result_code, timeout)
    if shared_seconds is not None:
        excess_seconds = max(0.0, response["seconds"] - MIN_SECONDS)
        _shared_seconds.set(max(0.0, shared_seconds - excess_seconds))
    if error := response.get("error"):
        return Stated(
            (), failure="program_failed" if _is_program_error(error) else "program_not_run"
        )
    return str(response["output"]).strip().rpartition("\n")[2][-1000:]


@contextmanager
def limit_total_program_time() -> Iterator[None]:
    """Make the programs that run in this context share `SHARED_SECONDS` of CPU time."""
    token = _shared_seconds.set(SHARED_SECONDS)
    try:
        yield
    finally:
        _shared_seconds.reset(token)


def _add_code_fence(text: str) -> str:
    """Enclose a program that has no code fence in one."""
    if not ("def " in text or "print(" in text or "\nans" in text or "\nresult" in text):
        return text
    start = _FIRST_STATEMENT.search(text) if _CODE_LINE.search(text) else None
    if not start or not (start[0] == "def " or _parse_program(text[start.start() :])):
        return text
    code = _TRAILING_PROSE.sub("", text[start.start() :])
    return f"{text[: start.start()]}```python\n{code}\n```{text[start.start() + len(code) :]}"


def _is_program_error(error: str) -> bool:
    if not (match := _PROGRAM_ERROR.match(error)):
        return False
    if match["type"]:
        return not hasattr(getattr(builtins, match["type"], None), match["attribute"])
    return not hasattr(builtins, match["name"] or "")


def _build_result_expression(tree: ast.Module) -> str:
    """Return the expression for the result of a program that prints nothing."""
    functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    targets = (t for node in tree.body if isinstance(node, ast.Assign) for t in node.targets)
    variables = [target.id for target in targets if isinstance(target, ast.Name)]
    for name in _RESULT_NAMES:
        if name in variables:
            return name
    if "solution" in functions:
        return "solution()"
    if functions and not isinstance(tree.body[-1], ast.Assign):
        return f"{functions[-1]}()"
    return variables[-1] if variables else "None"


def _parse_program(code: str) -> ast.Module | None:
    try:
        with _parser_lock, warnings.catch_warnings(action="ignore"):  # not thread-safe
            return ast.parse(code) if len(code) <= MAX_PROGRAM_LENGTH else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
