"""Merging a method's report into its run's record. An invalid report never loses predictions."""

import json
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness.plugins.protocols import Report
from mwp_harness.runs.store.record import RunRecord, Seconds

_log = logging.getLogger(__name__)


def merge_report(record: RunRecord, report: Report) -> RunRecord:
    """Return `record` with the fields of `report`. An invalid one is stored as text in `notes`."""
    getters: dict[str, Callable[[], Any]] = {
        "notes": lambda: report.notes,
        "curve": lambda: [{"epoch": k} | dict(point) for k, point in enumerate(report.curve, 1)],
        "encoder": lambda: report.encoder and {"revision": None} | report.encoder,
        "hardware": lambda: _convert_counts(record.hardware | report.hardware),
        "seconds": lambda: _add_seconds(record.seconds, report.earlier_seconds),
        "may_have_seen_test": lambda: bool(report.may_have_seen_test),
        "parameters": lambda: report.parameters,
        "inputs": lambda: report.inputs,
        "tokens": lambda: report.tokens,
        "extractor": lambda: report.extractor,
    }
    for name, get_value in getters.items():
        try:
            # NaN is not JSON; a diverged loss is stored as null.
            text = json.dumps(get_value(), default=_to_json_value)
            value = json.loads(text, parse_constant=lambda _: None)
            record = RunRecord.from_json(record.to_json() | {name: value}, "the report")
        except (UserError, TypeError, ValueError, RecursionError) as error:
            _log.warning("context.report's %s cannot be stored as it is: %s", name, error)
            text = repr(getattr(report, name, None))[:10_000]
            record = replace(record, notes=record.notes | {f"unreadable_{name}": text})
    return record


def _add_seconds(seconds: Seconds, previous_seconds: float) -> dict[str, float | None]:
    return {"train": round((seconds.train or 0) + previous_seconds, 1), "decode": seconds.decode}


def _convert_counts(hardware: dict[str, Any]) -> dict[str, Any]:
    return hardware | {k: int(hardware[k]) for k in ("threads", "processes") if k in hardware}


def _to_json_value(value: Any) -> Any:
    """Return an array or a tensor as numbers, and anything else as text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
