"""Titles and descriptions of methods, as their source files declare them."""

import re
from collections.abc import Collection
from functools import cache

from mwp_harness.plugins.registry import Plugin, list_plugins
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import Run

_SETTING_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def is_builtin_run(record: RunRecord) -> bool:
    """Return True if `record` is a run of a built-in method, under that method's name."""
    return record.origin == "harness" and not (record.source or record.name)


def build_run_title(run: Run) -> tuple[str, Collection[str]]:
    """Return the title of `run`'s system, and the names of the settings that the title covers."""
    record = run.record
    if record.members and not record.name:
        return f"Vote of {len(record.members)}", ("of",)
    template = _get_declaration(record.method, "TITLE") if is_builtin_run(record) else ""
    if not template:
        return run.name, ()
    title = _SETTING_PLACEHOLDER.sub(lambda match: str(record.settings.get(match[1])), template)
    if len(record.solvers) > 1:
        title += f" {run.solver}"
    return title, _SETTING_PLACEHOLDER.findall(template)


def get_description(record: RunRecord) -> str:
    """Return the one-line description of `record`'s method, or an empty string."""
    current = _get_declaration(record.method, "DESCRIPTION") if is_builtin_run(record) else ""
    return current or record.description or ""


@cache
def _get_declaration(method: str, constant: str) -> str:
    """Return the string `constant` in the file of the built-in `method`, or an empty string."""
    plugin = _list_builtin_methods().get(method)
    return plugin.read_text_constant(constant) if plugin else ""


@cache
def _list_builtin_methods() -> dict[str, Plugin]:
    """Other packages' methods are ignored: a leaderboard must not depend on what is installed."""
    return {plugin.name: plugin for plugin in list_plugins() if plugin.is_built_in}
