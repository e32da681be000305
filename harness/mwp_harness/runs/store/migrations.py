"""Migrations of run records. They apply as a record is read; the file is not rewritten.

A new field whose default is true of older runs needs no migration.
"""

from collections.abc import Callable
from typing import Any

from mwp_harness._base.formats import Json

_VERSION_1_DATASETS = ("math23k", "cm17k", "ape210k", "demo")
_VERSION_1_INCIDENTAL = (
    "checkpoint_seconds",
    "teacher",
    "base_url",
    "workers",
    "retries",
    "timeout",
)
_VERSION_1_HEADINGS = {
    "tree_size": ("tree size", ["<=3", "5", "7", "9", "11", "13-15", "17-19", ">=11", ">=21"]),
    "template": ("seen and unseen template", ["seen", "unseen"]),
    "type": ("problem type", ["arithmetic", "linear", "non-linear", "system"]),
    "subset": ("filtered subset", ["kept", "dropped"]),
    "text": ("text in training, numbers masked", ["in_train", "new"]),
    "top_template": ("commonest training templates", [f"#{rank}" for rank in range(1, 11)]),
}
_HASHES_OF_METHOD_VERSION_1 = {
    "bert2tree": ("c14e2850", "5a68b8b7", "e6716958"),
    "deduct": ("fe685a81",),
    "generative": ("8ce84a97",),
    "graph2tree": ("6ffb94a6",),
    "gts": ("66528cfa", "843ef836"),
    "laptop": ("28abaa7e",),
    "llm": ("19f85233",),
    "majority": ("213187df",),
    "mathsolver": ("2e150e3f", "544c57ec", "bda939bb"),
    "retrieval": ("1b202449",),
    "scl": ("3ee54fe7", "2e01823a", "6a2af075"),
    "seq2seq": ("1b3c8020",),
}
"""Format 2 identified a built-in method by a hash. The first of each tuple is the released one;
the others are those of the leaderboards' runs, made while the pinned losses held."""
_PENDING_SETTING_PREFIX = "--set "
_PENDING_CONTENT_PREFIX = "content of "
_PENDING_FIELDS = (
    *("method", "profile", "seed", "code", "source", "dataset", "own_data", "language"),
    *("protocol", "fold", "split", "train_share", "limit", "train_hash", "data_hash"),
)


def _migrate_1_to_2(record: Json) -> Json:
    return record | {
        "incidental": [name for name in record["settings"] if name in _VERSION_1_INCIDENTAL],
        "folds": None if record["fold"] is None else 5,
        "own_data": record["dataset"] not in _VERSION_1_DATASETS,
        "language": "zh",
        "headings": {
            name: {"title": title, "labels": labels}
            for name, (title, labels) in _VERSION_1_HEADINGS.items()
        },
    }


def _migrate_2_to_3(record: Json) -> Json:
    if record.get("source"):  # a user's method
        return record
    changes: Json = {}
    if record.get("code"):
        released = _HASHES_OF_METHOD_VERSION_1.get(record["method"], ())
        codes = ["v1" if code in released else code for code in record["code"].split("+")]
        changes["code"] = "+".join(dict.fromkeys(codes))
    if record["method"] == "llm":
        changes["secrets"] = ["extra_body"]
    return record | changes


_MIGRATIONS: list[Callable[[Json], Json]] = [_migrate_1_to_2, _migrate_2_to_3]


def migrate_record(record: Json, version: int) -> Json:
    """Return `record`, which is stored in format `version`, in the current format."""
    for migration in _MIGRATIONS[version - 1 :]:
        record = migration(record)
    return record


def convert_pending(started_with: Json) -> Json:
    """Return the record of an unfinished run that was stored as pending.json."""

    def select_prefixed(prefix: str) -> dict[str, Any]:
        items = started_with.items()
        return {key.removeprefix(prefix): value for key, value in items if key.startswith(prefix)}

    record = {
        "status": "training",
        "origin": "harness",
        "settings": select_prefixed(_PENDING_SETTING_PREFIX),
        "contents": select_prefixed(_PENDING_CONTENT_PREFIX),
        **{name: started_with[name] for name in _PENDING_FIELDS if name in started_with},
    }
    if "language" not in started_with:  # version 1
        record["own_data"] = started_with.get("dataset") not in _VERSION_1_DATASETS
    return record
