"""Checks that a stored run is the requested one, and that its code is the code that would run."""

from contextlib import suppress
from dataclasses import MISSING, replace
from pathlib import Path

from mwp_harness._base.errors import UserError
from mwp_harness.plugins.registry import Plugin
from mwp_harness.plugins.settings import get_metadata, select_settings
from mwp_harness.plugins.source import identify_code, read_lock
from mwp_harness.runs.execution.request import ResolvedRequest
from mwp_harness.runs.store.identity import CODE_FIELDS, compare_runs, format_differences
from mwp_harness.runs.store.local import read_local_values
from mwp_harness.runs.store.record import RunRecord


def check_same_configuration(
    run_directory: Path, previous: RunRecord, current: RunRecord, resolved: ResolvedRequest
) -> None:
    """Raise `UserError` if the stored run `previous` differs from `current` in more than code."""
    previous = _drop_undeclared_contents(run_directory, previous, resolved)
    # A run that predates a setting may be given the value that reproduces its behaviour.
    implied = {
        name: value
        for name, value in current.settings.items()
        if get_metadata(type(resolved.method), name).get("previous_default", MISSING) == value
    }
    previous = replace(previous, settings=implied | previous.settings)
    differences = [
        difference
        for difference in compare_runs(previous, current)
        if difference.field not in CODE_FIELDS
    ]
    if not differences:
        return
    if previous.status == "finished":
        state, remedy = "a finished", "Repeat its command"
    else:
        state, remedy = "an unfinished", f"Continue it with `mwp resume {run_directory}`"
    raise UserError(
        f"{run_directory} contains {state} run with a different configuration: "
        f"{format_differences(differences)}. {remedy}, pass another --out, or start again with "
        "--force."
    )


def has_same_code(record: RunRecord, plugin: Plugin, method_class: object) -> bool:
    """Return True if the run's latest code is that of `plugin`, or was not recorded."""
    current = identify_code(plugin, method_class)
    if record.code:
        return record.code.rpartition("+")[2] in (current.code, *current.code_aliases)
    return record.source in (None, current.source)


def check_code(
    run_directory: Path, record: RunRecord, plugin: Plugin, method_class: object
) -> None:
    """Raise `UserError` if the results of `plugin` would not be those of the run's code.

    A built-in method loads the runs of its earlier releases, unless its file has been edited.
    """
    current = identify_code(plugin, method_class)
    is_edited = plugin.is_built_in and plugin.name in read_lock() and bool(current.code_aliases)
    if record.source or record.code_aliases:  # the record has a hash that can be verified
        is_compatible = has_same_code(record, plugin, method_class)
    else:
        is_compatible = plugin.name == record.method and not is_edited
        is_compatible &= plugin.is_built_in or record.code is None
    if not is_compatible:
        raise UserError(
            f"{plugin.path} is not the code that made {run_directory}: its code was "
            f"{record.code or record.source or 'unedited'}, is {current.code}. Restore the "
            "method's source, or train a new run."
        )


def _drop_undeclared_contents(
    run_directory: Path, previous: RunRecord, resolved: ResolvedRequest
) -> RunRecord:
    """Format 2 hashed any value that matched a file. An undeclared path counts by its name."""
    method_class = type(resolved.method)
    declared = {*select_settings(method_class, "path"), *select_settings(method_class, "run")}
    unchanged = set()
    with suppress(UserError):
        unchanged = {
            name
            for name, value in read_local_values(run_directory).settings.items()
            if name not in declared and resolved.local.settings.get(name) == value
        }
    contents = {name: value for name, value in previous.contents.items() if name not in unchanged}
    return replace(previous, contents=contents)
