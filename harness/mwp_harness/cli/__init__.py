"""The `mwp` command. Each command imports what it needs, so that `mwp score` starts fast."""

import io
import logging
import os
import sys
from importlib.metadata import version
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from mwp_harness._base.errors import UserError, build_missing_extra_error
from mwp_harness.cli import data, leaderboards, results, solving, training
from mwp_harness.cli.options import DataDir
from mwp_harness.plugins.registry import BUILT_IN_PACKAGES
from mwp_harness.runs.execution.predicting import is_main_process

_GROUPS: dict[str, list[Any]] = {
    "Start here": [training.demo, data.list_],
    "Train": [training.run, training.resume, training.sweep],
    "Grade what has been predicted": [results.score, results.compare, results.vote],
    "Ask a trained model": [results.evaluate, results.probe, solving.solve],
    "Publish": [
        leaderboards.table,
        leaderboards.report,
        leaderboards.submit,
        leaderboards.leaderboard,
        data.cite,
    ],
    "Data": [data.fetch, data.export, data.audit],
}


def _get_command_name(command: Any) -> str:
    return str(command.__name__).rstrip("_")


class _GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, commands in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(_get_command_name(c).ljust(width), c.__doc__) for c in commands]
                )


app = typer.Typer(
    cls=_GroupedCommands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in chain(*_GROUPS.values()):
    app.command(_get_command_name(command))(command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"mwp-harness {version('mwp-harness')}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    data_dir: DataDir = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train, score and rank math word problem solvers."""
    if data_dir:
        os.environ["MWP_DATA_DIR"] = str(data_dir)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="%(message)s", handlers=[_StandardErrorHandler()])
    for package in BUILT_IN_PACKAGES:
        logging.getLogger(package).setLevel("INFO" if is_main_process() else "ERROR")
    try:
        app(prog_name="mwp")
    except (UserError, OSError, ModuleNotFoundError) as error:
        displayed_error = (
            build_missing_extra_error("This", error)
            if isinstance(error, ModuleNotFoundError)
            else error
        )
        if displayed_error is None or os.environ.get("MWP_DEBUG"):
            raise
        print(f"Error: {displayed_error}", file=sys.stderr)
        sys.exit(2)


class _StandardErrorHandler(logging.Handler):
    """Looks the stream up each time, because a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)
