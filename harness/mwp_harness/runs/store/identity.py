"""The identity of a run. Rows, resuming, loading, sweeps and `submit` all compare it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from mwp_harness.runs.store.record import DataChoice, RunRecord, compute_short_hash
from mwp_harness.runs.store.redaction import hash_secrets, redact_value
from mwp_harness.scoring.signature import Signature

CODE_FIELDS = ("code", "source")


@dataclass(frozen=True)
class RunIdentity:
    """Everything that determines a run's result. Compare those of one `build_identities` call."""

    method: str
    name: str | None
    origin: str
    study: str | None
    profile: str | None
    seed: int | None
    extra_data: str | None
    dataset: str
    own_data: bool
    language: str
    protocol: str
    fold: int | None
    split: str
    train_share: float
    limit: int | None
    trained_on: DataChoice | None
    settings: dict[str, Any]
    contents: dict[str, str]
    # The remaining fields are None if one of the compared records does not have them.
    code: str | None
    source: str | None
    train_hash: str | None
    data_hash: str | None
    graded_hash: str | None
    extractor: int | None
    encoder_revision: str | None
    inputs: str | None
    may_have_seen_test: bool | None


class Difference(NamedTuple):
    field: str
    """A field of `RunIdentity`."""
    key: str | None
    """The setting's name, if `field` is `settings` or `contents`."""
    previous: Any
    current: Any

    @property
    def label(self) -> str:
        prefixes = {"settings": "--set", "contents": "content of"}
        return f"{prefixes[self.field]} {self.key}" if self.key else self.field

    def __str__(self) -> str:
        return f"{self.label} was {self.previous!r}, is {self.current!r}"


def build_identities(records: Sequence[RunRecord]) -> list[RunIdentity]:
    """Return the identity of each of `records`, restricted to what all of them recorded.

    An older release, or an unfinished run, records less. What is unknown is not a difference.
    """
    canonical_codes = {alias: record.code for record in records for alias in record.code_aliases}
    optional_values = [_get_optional_values(record) for record in records]
    for values in optional_values:
        values["code"] = canonical_codes.get(values["code"], values["code"])
    unknown = {name for values in optional_values for name in values if values[name] is None}
    if "code" not in unknown:
        unknown.add("source")  # it depends on docstrings and on the version of Python
    hashed = set.intersection(*(set(record.contents) for record in records))
    required = [field.name for field in fields(RunIdentity) if field.name not in optional_values[0]]
    identities = []
    for record, values, settings in zip(
        records, optional_values, _align_settings(records, hashed), strict=True
    ):
        values |= dict.fromkeys(unknown) | {name: getattr(record, name) for name in required}
        values |= {"settings": settings, "contents": {key: record.contents[key] for key in hashed}}
        identities.append(RunIdentity(**values))
    return identities


def compare_runs(previous: RunRecord, current: RunRecord) -> list[Difference]:
    """Return how the identities of two runs differ: an empty list if they are the same run."""
    return _list_differences(*build_identities([previous, current]))


def compare_systems(previous: RunRecord, current: RunRecord) -> list[Difference]:
    """Return how two runs differ, other than by being seeds or folds of one system."""
    is_same_fold = previous.fold == current.fold
    is_same_sample = previous.train_share == 1 or previous.seed == current.seed
    identities = build_identities([previous, current])
    return _list_differences(
        *(_to_system(identity, is_same_fold, is_same_sample) for identity in identities)
    )


def partition_by_system(records: Sequence[RunRecord]) -> list[list[int]]:
    """Return the indices of `records`, grouped by system, in order of first occurrence.

    Unknown fields make equality intransitive. So a hash table separates the records that certainly
    differ, and only the distinct records in one bucket are compared in pairs.
    """
    if not records:
        return []
    hashed = {key for record in records for key in record.contents}
    buckets = defaultdict[str, list[int]](list)
    for index, identity in enumerate(build_identities(records)):
        settings = {key: value for key, value in identity.settings.items() if key not in hashed}
        system = _to_system(replace(identity, settings=settings), False, False)
        buckets[_serialize_identity(system)].append(index)
    return sorted(group for bucket in buckets.values() for group in _split_bucket(records, bucket))


def hash_system(record: RunRecord) -> str:
    """Return a hash that the folds of one seed share. A vote identifies its members by it."""
    (identity,) = build_identities([record])
    settings = {key: identity.settings[key] for key in identity.settings.keys() - record.at_default}
    system = _to_system(replace(identity, settings=settings), False, False)
    return compute_short_hash(_serialize_identity(replace(system, seed=record.seed)))


def format_differences(differences: Sequence[Difference]) -> str:
    return "; ".join(map(str, differences))


def _split_bucket(records: Sequence[RunRecord], indices: list[int]) -> list[list[int]]:
    """A record joins the first group from none of whose distinct records it differs."""
    groups: list[tuple[list[int], dict[str, RunRecord]]] = []
    for index in indices:
        record = records[index]
        for group in groups:
            if not any(compare_systems(other, record) for other in group[1].values()):
                break
        else:
            groups.append(group := ([], {}))
        members, distinct_records = group
        members.append(index)
        is_same_sample = record.train_share == 1 or record.data_hash is None
        system = _to_system(build_identities([record])[0], True, is_same_sample)
        distinct_records[_serialize_identity(system)] = record
    return [members for members, _ in groups]


def _get_optional_values(record: RunRecord) -> dict[str, Any]:
    is_finished = record.status == "finished"
    return {
        "code": record.code,
        "source": record.source,
        "train_hash": record.train_hash,
        "data_hash": record.data_hash,
        "graded_hash": Signature.parse(record.signature).hash if record.signature else None,
        "extractor": record.extractor,
        "encoder_revision": (record.encoder or {}).get("revision"),
        "inputs": (record.inputs or "") if is_finished else None,
        "may_have_seen_test": record.may_have_seen_test if is_finished else None,
    }


def _align_settings(records: Sequence[RunRecord], hashed: set[str]) -> list[dict[str, Any]]:
    """Return each record's settings, without those that are incidental or in `hashed`.

    A record that predates a setting had, in effect, its default. So a setting that some records
    lack is omitted wherever it has its default value.
    """
    ignored = hashed.union(*(record.incidental for record in records))
    secrets = {key for record in records for key in record.secrets}
    partly_hashed = {key for record in records for key in record.contents}
    shared = set.intersection(*(set(record.settings) for record in records))
    added_defaults = {
        (key, repr(record.settings.get(key)))
        for record in records
        for key in record.at_default
        if key not in shared
    }
    return [
        {
            key: redact_value(value) if key in partly_hashed else value
            for key, value in hash_secrets(record.settings, secrets).items()
            if key not in ignored and (key in shared or (key, repr(value)) not in added_defaults)
        }
        for record in records
    ]


def _to_system(identity: RunIdentity, is_same_fold: bool, is_same_sample: bool) -> RunIdentity:
    """Clear the fields that vary between the seeds and folds of one system."""
    return replace(
        identity,
        seed=None,
        fold=identity.fold if is_same_fold else None,
        graded_hash=None,
        data_hash=identity.data_hash if is_same_fold else None,
        train_hash=identity.train_hash if is_same_fold and is_same_sample else None,
    )


def _serialize_identity(identity: RunIdentity) -> str:
    values = vars(identity) | {"trained_on": str(identity.trained_on)}
    return repr(json.loads(json.dumps(values, sort_keys=True), parse_int=float))  # as 1 == 1.0


def _list_differences(previous: RunIdentity, current: RunIdentity) -> list[Difference]:
    if previous == current:
        return []
    differences = []
    for name, before in vars(previous).items():
        after = getattr(current, name)
        if not isinstance(before, dict):
            if before != after:
                differences.append(Difference(name, None, before, after))
            continue
        # Two methods have different settings by definition.
        keys = before | after if previous.method == current.method else before.keys() & after
        differences += (
            Difference(name, key, before.get(key), after.get(key))
            for key in sorted(keys)
            if (key in before, before.get(key)) != (key in after, after.get(key))
        )
    return differences
