"""The type of run.json. A new field needs only its declaration, with a default for older runs.

pydantic validates a record against this type, reading constraints from the fields' metadata.
`make generated` writes its JSON Schema.
"""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

from mwp_harness._base.errors import NewerFormatError, UserError
from mwp_harness._base.files import write_json
from mwp_harness._base.formats import get_format_version, get_stored_version, parse_file, versioned
from mwp_harness.plugins.profiles import NO_PROFILE
from mwp_harness.plugins.settings import format_setting
from mwp_harness.runs.store.migrations import migrate_record
from mwp_harness.scoring.breakdowns import Heading

SOLVER_NAME_PATTERN = re.compile(r"[\w-]+")
_MAX_DIRECTORY_NAME_LENGTH = 120


@dataclass(frozen=True)
class Seconds:
    train: float | None = field(default=None, metadata={"ge": 0})
    decode: float | None = field(default=None, metadata={"ge": 0})


@dataclass(frozen=True)
class CurvePoint:
    stage: str = "train"
    epoch: int = field(default=0, metadata={"ge": 0})
    loss: float | None = None
    valid: float | None = None
    seconds: float | None = field(default=None, metadata={"ge": 0})


@dataclass(frozen=True)
class DataChoice:
    """The fields of a record that name its data."""

    dataset: str
    own_data: bool
    language: str
    protocol: str
    fold: int | None
    limit: int | None

    def __str__(self) -> str:
        name = f"{self.dataset} {self.protocol}"
        return name if self.fold is None else f"{name} fold {self.fold}"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A run's `run.json`."""

    status: Literal["training", "finished"] = "finished"
    origin: Literal["harness", "outside"] = "outside"
    method: str = field(metadata={"min_length": 1})
    name: str | None = None
    """The row's name, if the submitter chose another than the method's."""
    description: str | None = None
    code: str | None = None
    """A built-in method's version, such as `v1`, or else a hash of the method's source.

    A run that was resumed after an edit has both values, joined by `+`.
    """
    code_aliases: list[str] = field(default_factory=list)
    """The values of `code` that format 2, which hashed docstrings too, has for the same source."""
    source: str | None = None
    """Set only for a method outside this project: the hash of records that lack `code`."""
    inputs: str | None = None
    """Other input that the method read, such as a prompt."""
    profile: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """Every setting, redacted."""
    contents: dict[str, str] = field(default_factory=dict)
    """A hash for each setting that names a file or a run, or that is in `shortened`."""
    shortened: list[str] = field(default_factory=list)
    """The settings from which a URL or a private path was removed."""
    secrets: list[str] = field(default_factory=list)
    """The settings that are declared `SECRET`."""
    options: dict[str, Any] = field(default_factory=dict)
    """The settings that differ from the profile, except incidental ones."""
    incidental: list[str] = field(default_factory=list)
    at_default: list[str] = field(default_factory=list)
    recipe: str = ""
    """A hash of the settings that are in neither `incidental` nor `at_default`."""
    seed: int | None = field(default=None, metadata={"ge": 0})

    dataset: str = field(metadata={"pattern": r"^[^/\\]+$"})
    own_data: bool = False
    language: str = "zh"
    protocol: str
    fold: int | None = field(default=None, metadata={"ge": 0})
    folds: int | None = field(default=None, metadata={"ge": 2})
    split: str = field(default="test", metadata={"pattern": "^(valid|test)$"})
    train_share: float = field(default=1.0, metadata={"gt": 0, "le": 1})
    limit: int | None = field(default=None, metadata={"ge": 1})
    train_hash: str | None = None
    data_hash: str | None = None
    """A hash of all of train and valid; `train_hash` covers only the fraction that was used."""
    shares: list[tuple[float, int]] = field(default_factory=list)
    """For a vote: each member's fraction of train, and the seed that sampled it."""
    trained_on: DataChoice | None = None
    """The training data, if it is not the data on which the model is graded."""
    members: list[str] = field(default_factory=list)
    """For a vote: the names of its members."""

    signature: str = ""
    solvers: list[str] = field(default_factory=list)
    top_templates: list[str] = field(default_factory=list)
    headings: dict[str, Heading] = field(default_factory=dict)
    extractor: int | None = None
    probes: dict[str, str] = field(default_factory=dict)
    """The signature of each probe whose predictions are stored."""

    command: str | None = None
    study: str | None = None
    extra_data: str | None = None
    credit: str | None = None
    may_have_seen_test: bool = False
    encoder: dict[str, str | None] | None = None
    commit: str | None = None
    dirty: bool | None = None
    libraries: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    seconds: Seconds = Seconds()
    clock: Literal["wall", "processor"] = "wall"
    """What `seconds` measures: elapsed time, or processor time per thread."""
    parameters: int | None = None
    peak_gb: float | None = None
    """The peak main memory of the first process."""
    augmented: int = 0
    """How many training problems the method added. Seen and unseen count them."""
    tokens: dict[str, int] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    curve: list[CurvePoint] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "RunRecord":
        """Return the record in `path`. Raises `UserError` if it is missing or invalid."""
        return cls.from_json(parse_file(path), path)

    @classmethod
    def from_json(cls, value: Any, location: object) -> "RunRecord":
        """Migrate and validate a stored `value`. Raises `UserError`, naming `location`."""
        from pydantic import ValidationError

        prefix = f"{location}: not a valid run:"
        if not isinstance(value, dict) or "version" not in value:
            raise UserError(f"{prefix} expected an object with a version.")
        version = get_stored_version("run", value, location)
        try:
            value = migrate_record(value, version)
            record: RunRecord = _get_adapter().validate_json(
                json.dumps(value, ensure_ascii=False).encode("utf-8", "replace"), strict=True
            )
        except ValidationError as error:
            detail = error.errors()[0]
            key_path = "".join(f"{key}: " for key in detail["loc"])
            raise UserError(f"{prefix} {key_path}{detail['msg']}.") from error
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{prefix} a field is missing or malformed: {error}.") from error
        if unknown := value.keys() - {"version", *(member.name for member in fields(cls))}:
            raise NewerFormatError(
                f"{location}: {min(unknown)!r} is from a newer release. Upgrade."
            )
        # A solver's name is part of a file name.
        if not all(map(SOLVER_NAME_PATTERN.fullmatch, record.solvers)):
            raise UserError(f"{prefix} solvers: expected words, got {record.solvers}.")
        has_results = record.solvers and re.search(r"\|n:[1-9]\d*\|", record.signature)
        if record.status == "finished" and not has_results:
            raise UserError(f"{prefix} a finished run needs solvers and a signature.")
        return record

    def write(self, path: Path) -> None:
        """Validate the record, and write it to `path` atomically."""
        value = self.to_json()
        self.from_json(value, path)
        write_json(path, value)

    def to_json(self) -> dict[str, Any]:
        return versioned("run", json.loads(json.dumps(asdict(self))))

    def build_directory_name(self) -> str:
        """Return the default name of the run's directory."""
        names = (self.study, self.dataset, self.protocol, self.name or self.method, self.profile)
        parts = [name for name in names if name not in (None, NO_PROFILE)]
        parts += (f"{key}={format_setting(value)}" for key, value in self.options.items())
        parts += (self.contents[key] for key in self.options if key in self.shortened)
        if self.trained_on:
            parts.append(f"from-{self.trained_on}".replace(" ", "-"))
        if self.train_share != 1:
            parts.append(f"share{self.train_share}")
        numbers = {"limit": self.limit, "fold": self.fold, "seed": self.seed}
        parts += (f"{key}{value}" for key, value in numbers.items() if value is not None)
        if self.split != "test":
            parts.append(self.split)
        name = "-".join(map(str, parts))
        sanitized = re.sub(r"[^\w.=+-]+", "_", name, flags=re.ASCII).lstrip(".")
        sanitized = sanitized[:_MAX_DIRECTORY_NAME_LENGTH]
        return name if sanitized == name else f"{sanitized}-{compute_short_hash(name)}"


def compute_short_hash(value: Any) -> str:
    """Return eight hexadecimal digits that identify a JSON `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def generate_schema() -> dict[str, Any]:
    """Return the JSON Schema of run.json."""
    schema: dict[str, Any] = _get_adapter().json_schema()
    schema["properties"] = {"version": {"const": get_format_version("run")}, **schema["properties"]}
    schema["required"].insert(0, "version")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


@cache
def _get_adapter() -> Any:
    from pydantic import TypeAdapter  # scoring a file needs no record

    return TypeAdapter(RunRecord)
