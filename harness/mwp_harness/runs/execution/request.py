"""A requested run, and its resolution into a method, a data set and a record."""

import dataclasses
import json
import logging
import shlex
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from mwp_harness._base.errors import UserError, check_name
from mwp_harness.datasets.catalog import ResolvedDataset, find_spec, resolve_dataset
from mwp_harness.plugins.profiles import NO_PROFILE, list_profile_names, read_profile
from mwp_harness.plugins.registry import Plugin, find_plugin
from mwp_harness.plugins.settings import (
    convert_settings,
    format_setting,
    get_defaults,
    select_settings,
)
from mwp_harness.plugins.source import identify_code
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import fingerprint
from mwp_harness.runs.execution.contents import hash_paths, hash_referenced_runs, resolve_paths
from mwp_harness.runs.store.local import LocalValues
from mwp_harness.runs.store.record import RunRecord, compute_short_hash
from mwp_harness.runs.store.redaction import (
    hash_secrets,
    hash_value,
    redact_command,
    redact_value,
    strip_url_credentials,
)
from mwp_harness.scoring.signature import compute_signature

_STANDARD_PROFILES = ("paper", "full", "cpu", "smoke")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The arguments of `mwp run`."""

    method: str
    dataset: str
    protocol: str | None = None
    profile: str | None = None
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    split: str = "test"
    fold: int | None = None
    train_share: float = 1.0
    limit: int | None = None
    device: str = "auto"

    def to_arguments(self) -> list[str]:
        """Return the command line, after `mwp`, that makes this request."""
        arguments = ["run", self.method, self.dataset]
        for parameter in dataclasses.fields(self)[2:]:
            value = getattr(self, parameter.name)
            if parameter.name == "options":
                for name, setting in value.items():
                    arguments += ("--set", f"{name}={format_setting(setting)}")
            elif value != parameter.default:
                arguments += (f"--{parameter.name.replace('_', '-')}", str(value))
        return arguments


@dataclass(frozen=True)
class ResolvedRequest:
    """A validated request, with its method instantiated."""

    request: Request
    data: ResolvedDataset
    plugin: Plugin
    method: Any
    record: RunRecord
    """What is known before the data is loaded."""
    local: LocalValues


def resolve_request(request: Request, language: str | None = None) -> ResolvedRequest:
    """Validate `request`, or raise `UserError`. `language` is a custom data set's, if known."""
    data = resolve_dataset(request.dataset, request.protocol)
    data.check_fold(request.fold)
    check_name("split", request.split, ("test", "valid"))
    check_name("device", request.device, ("auto", "cpu", "cuda", "mps"))
    if not 0 < request.train_share <= 1:
        raise UserError(f"--train-share must be above 0 and at most 1, not {request.train_share}.")
    language = data.language(language)
    plugin = find_plugin(request.method)
    method_class = plugin.load()
    profile = _select_profile(plugin, method_class, request)
    scopes = [language, data.protocol, data.name if data.spec else ""]
    with plugin.wrap_errors("while building it from its defaults"):
        defaults = get_defaults(method_class)
    base = defaults | convert_settings(method_class, read_profile(method_class, profile, scopes))
    overrides = convert_settings(method_class, request.options)
    with plugin.wrap_errors("while building it"):
        method = method_class(**base | overrides)

    values = serialize_settings(method)
    incidental = select_settings(method_class, "incidental")
    secrets = select_settings(method_class, "secret")
    hashed_values = hash_secrets(values, secrets)
    settings = {name: redact_value(value) for name, value in hashed_values.items()}
    shortened = [name for name in settings if settings[name] != hashed_values[name]]
    name_hashes = {name: hash_value(values[name]) for name in shortened if name not in incidental}
    at_default = [name for name in defaults if getattr(method, name) == defaults[name]]
    changed = [name for name in sorted(overrides) if overrides[name] != base[name]]
    is_default_protocol = not data.spec or data.protocol == next(iter(data.spec.protocols))
    request = replace(
        request, profile=profile, protocol=None if is_default_protocol else data.protocol
    )
    record = RunRecord(
        status="training",
        origin="harness",
        method=plugin.name,
        description=plugin.read_text_constant("DESCRIPTION") or None,
        **identify_code(plugin, cast(Hashable, method_class))._asdict(),
        profile=profile,
        settings=settings,
        contents=name_hashes | hash_paths(method_class, values),
        shortened=shortened,
        secrets=secrets,
        options={name: settings[name] for name in changed if name not in incidental},
        incidental=incidental,
        at_default=at_default,
        recipe=compute_short_hash(
            {k: v for k, v in settings.items() if k not in incidental + at_default}
        ),
        seed=request.seed,
        dataset=data.name,
        own_data=data.spec is None,
        language=language,
        protocol=data.protocol,
        fold=request.fold,
        folds=data.folds,
        split=request.split,
        train_share=request.train_share,
        limit=request.limit,
        command=_format_command(request, secrets),
    )
    record = replace(record, contents=record.contents | hash_referenced_runs(method, record))
    redacted = {k: strip_url_credentials(v) for k, v in values.items() if v != settings[k]}
    local = LocalValues(
        redacted | resolve_paths(method_class, values), str(data.path) if data.path else None
    )
    return ResolvedRequest(request, data, plugin, method, record, local)


def serialize_settings(method: Any) -> dict[str, Any]:
    """Return the settings of a `method` instance as JSON values, unredacted."""
    values = {setting.name: getattr(method, setting.name) for setting in dataclasses.fields(method)}
    return dict(json.loads(json.dumps(values, default=str)))


def add_data_hashes(record: RunRecord, dataset: Dataset) -> RunRecord:
    """Return `record` with the hashes of the problems in `dataset`."""
    return replace(
        record,
        train_hash=fingerprint(dataset.share(record.train_share, record.seed or 0).train),
        data_hash=fingerprint(dataset.train + dataset.valid),
        signature=compute_signature(dataset, record.split),
    )


def redact_dataset(argument: str) -> str:
    """Return the data set `argument` redacted, so that a path never reads as a data set's name."""
    redacted: str = redact_value(argument)
    return f"./{redacted}" if redacted != argument and find_spec(redacted) else redacted


def _select_profile(plugin: Plugin, method_class: type[Any], request: Request) -> str:
    names = list_profile_names(method_class)
    if names == [NO_PROFILE] and request.profile in (None, *_STANDARD_PROFILES):
        if request.profile and hasattr(method_class, "epochs"):
            _log.warning("%s has no profiles, so it trains with its defaults.", plugin.name)
        return NO_PROFILE
    if request.profile:
        profile = request.profile
    elif hasattr(method_class, "default_profile"):
        profile = str(method_class.default_profile(request.device))
    else:
        profile = "cpu" if "cpu" in names else names[0]
    if NO_PROFILE in names and profile in _STANDARD_PROFILES and profile not in names:
        return NO_PROFILE
    check_name(f"{plugin.name} profile", profile, names)
    return profile


def _format_command(request: Request, secrets: list[str]) -> str:
    displayed = replace(
        request,
        dataset=redact_dataset(request.dataset),
        profile=None if request.profile == NO_PROFILE else request.profile,
        options=hash_secrets(request.options, secrets),
    )
    return redact_command(shlex.join(["mwp", *displayed.to_arguments()]))
