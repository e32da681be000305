"""Finding the field that fills each role of a record: its id, its question, its reply."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mwp_harness._base.errors import UserError, check_name
from mwp_harness._base.readers import read_input_records
from mwp_harness._base.records import InputRecord, normalize_name
from mwp_harness._base.tables import MissingHeaderError
from mwp_harness.scoring.replies.formats import ROLES, FieldPath, compile_path, find_format
from mwp_harness.scoring.replies.formats._completions import FINISH_REASON_KEYS

MAX_REPLY_RECORD_CHARACTERS = 10_000_000
FIELD_ADVICE = " Name the right field with --field, as in --field reply=result.text."
_IN_ORDER_ADVICE = " If the file has no ids and follows the order of the split, add --in-order."
_KEY_ROLES, _OUTPUT_ROLES = ("id", "question", "prompt"), ("prediction", "reply")
_FIELD_NAMES = {
    "id": ("id", "doc_id", "custom_id", "key"),
    "question": ("question", "problem", "doc"),
    "prompt": ("text", "prompt", "instruction", "input", "query", "messages"),
    "prediction": ("prediction", "pred", "predict", "model_prediction"),
    "reply": (
        *("reply", "response", "output", "completion", "generation", "content"),
        *("replies", "responses", "outputs", "completions", "generations", "predictions", "resps"),
        *("generated_text", "generated_output", "generated_response", "generated_solution"),
        *("model_output", "model_response", "model_completion", "llm_output", "llm_response"),
    ),
    "finish_reason": tuple(map(normalize_name, FINISH_REASON_KEYS)),
}
_GOLD_FIELDS = ("answer", "gold", "label", "target", "ground_truth", "reference", "solution")
_KNOWN_FIELDS = {*chain(*_FIELD_NAMES.values()), *_GOLD_FIELDS}
_STATUS_FIELD = re.compile("err|exception|traceback|fail|status|success")


class RoleValues(NamedTuple):
    """The value of each role in one record; None where the record has none."""

    record: InputRecord
    id: Any
    question: Any
    prompts: list[Any]
    finish_reason: Any
    output: Any
    """The prediction or the reply."""
    output_role: Literal["prediction", "reply", "declared_reply"] | None
    """What the field's name suggests, or `declared_reply` if that is certain."""
    output_fields: Sequence[str]
    """If the output was found by name: that name, then the names of the fields with no role."""


class RoleResolver:
    """Resolves roles by the user's `fields`, else by the record's format, else by field name."""

    def __init__(self, fields: Mapping[str, str], in_order: bool) -> None:
        for role in fields:
            check_name("field", role, ROLES)
        if fields.get("reply") and fields.get("prediction"):
            raise UserError("--field names both a reply and a prediction. Keep one of them.")
        self._fields, self._in_order = fields, in_order
        self._key_names = self._get_names(_KEY_ROLES)
        self._output_names = self._get_names(_OUTPUT_ROLES)
        self._group_names_cached = lru_cache(maxsize=256)(self._group_names)

    def read_file(self, path: Path) -> Iterator[RoleValues]:
        """Yield the roles of each record. Raise `UserError` if one is missing or ambiguous."""
        unresolved = {role for role, field_path in self._fields.items() if field_path}
        first_record, has_output = None, False
        duplicates: dict[Any, Any] = {}
        for record in self._read_records(path):
            first_record = first_record or record
            reply_format = find_format(record)
            is_duplicate = reply_format and reply_format.is_duplicate
            if is_duplicate and is_duplicate(record, duplicates):
                continue
            paths = {**reply_format.paths, **self._fields} if reply_format else self._fields
            values = {role: _search_record(record, role, paths[role]) for role in paths}
            if unresolved:
                unresolved = {role for role in unresolved if values[role] is None}
            roles = self._resolve_roles(record, paths, values)
            has_output = has_output or roles.output_role is not None
            yield roles
        if first_record is None:
            raise UserError(f"{path}: the file has no predictions.")
        for role in unresolved:
            raise first_record.build_missing_field_error([self._fields[role]], FIELD_ADVICE)
        if not has_output:
            raise first_record.build_missing_field_error(self._output_names, FIELD_ADVICE)

    def _get_names(self, roles: tuple[str, ...]) -> list[str]:
        named = [normalize_name(self._fields[role]) for role in roles if self._fields.get(role)]
        return named or [
            name for role in roles if role not in self._fields for name in _FIELD_NAMES[role]
        ]

    def _read_records(self, path: Path) -> Iterator[InputRecord]:
        required = [self._key_names, self._output_names]
        default_names = []
        if self._in_order:
            required, default_names = [self._output_names], self._output_names[:1]
        try:
            yield from read_input_records(
                path, required, MAX_REPLY_RECORD_CHARACTERS, default_names
            )
        except MissingHeaderError as error:
            raise UserError(f"{error}{'' if self._in_order else _IN_ORDER_ADVICE}") from error

    def _group_names(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        """Return the candidates for each role among a record's field `names`, by priority."""
        groups = {role: [name for name in _FIELD_NAMES[role] if name in names] for role in ROLES}
        groups["output"] = [name for name in names if name in self._output_names]
        groups["prompt"] = [name for name in groups["prompt"] if name not in groups["output"]]
        groups["unknown"] = [name for name in names if name not in _KNOWN_FIELDS]
        return {role: candidates for role, candidates in groups.items() if candidates}

    def _resolve_roles(
        self, record: InputRecord, paths: Mapping[str, FieldPath], values: dict[str, Any]
    ) -> RoleValues:
        names = self._group_names_cached(tuple(record.fields))
        for role in ("id", "question", "finish_reason"):
            if role not in paths:
                values[role] = record.get_field(names[role]) if role in names else None
        prompts = [values["prompt"]] if "prompt" in paths else []
        if "prompt" in names and not prompts:
            prompts = [record.get_field([name]) for name in names["prompt"]]
        output_role: Any = None
        output_fields = []
        if paths.get("prediction"):
            output, output_role = values["prediction"], "prediction"
        elif paths.get("reply"):
            output, output_role = values["reply"], "declared_reply"
        elif "output" in names:
            output, output_role = _select_output(record, names["output"])
            if output_role == "reply" and "unknown" in names:
                output_fields = [names["output"][0], *names["unknown"]]
        elif _is_failure(record):
            output = None
        else:
            raise record.build_missing_field_error(self._output_names, FIELD_ADVICE)
        if isinstance(output, dict) and record.fields.get("error"):  # the body of an error response
            output = None
        has_key = values["id"] is not None or values["question"] or any(prompts)
        if not (has_key or self._in_order or (_is_failure(record) and not output)):
            raise record.build_missing_field_error(self._key_names, FIELD_ADVICE + _IN_ORDER_ADVICE)
        identifier, question, reason = values["id"], values["question"], values["finish_reason"]
        return RoleValues(
            record, identifier, question, prompts, reason, output, output_role, output_fields
        )


def _is_failure(record: InputRecord) -> bool:
    """Whether a record that lacks its output can be the log of a failed request."""
    return any(map(_STATUS_FIELD.search, record.fields))


def _select_output(record: InputRecord, names: list[str]) -> tuple[Any, str]:
    """Return the value and the role of the fields `names`. Raise `UserError` if they differ."""
    output = record.get_field(names)
    for name in names[1:]:
        if record.get_field([name]) != output:
            options = " or ".join(f"--field {_get_output_role(name)}={name}" for name in names)
            raise UserError(
                f"{record.location}: each of the fields {' and '.join(map(repr, names))} could be "
                f"the system's output. Select one with {options}."
            )
    return output, "declared_reply" if "reply" in names else _get_output_role(names[0])


def _get_output_role(name: str) -> str:
    return "prediction" if name in _FIELD_NAMES["prediction"] else "reply"


def _search_record(record: InputRecord, role: str, path: FieldPath) -> Any:
    if callable(path):
        return path(record)
    if not path:
        return None
    if normalize_name(path) in record.fields:
        return record.get_field([normalize_name(path)])
    try:
        return record.check_value(path, compile_path(path)(record.raw_fields))
    except ValueError as error:
        raise UserError(
            f"--field {role}={path} is neither a field name nor a JMESPath: {error}"
        ) from error
