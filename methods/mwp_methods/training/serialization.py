"""Serialization of weights and checkpoints: safetensors with versioned metadata and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from mwp_harness import UserError
from mwp_harness.toolkit import migrate, replacing, versioned

Tensors = Mapping[str, Tensor]
"""Tensors by name, as in a state dict."""


class CorruptFileError(UserError):
    """A file is missing, unreadable or fails its checksum."""


def save_tensors(
    path: Path,
    groups: Mapping[str, Tensors],
    metadata: Mapping[str, Any],
    backup_path: Path | None = None,
) -> None:
    """Write `groups` and `metadata` to `path` atomically, with a checksum.

    An existing file is moved to `backup_path`, if given. Raise `UserError` if the write fails.
    """
    flattened = {
        f"{group}/{name}": tensor.detach().cpu().contiguous()
        for group, tensors in groups.items()
        for name, tensor in tensors.items()
    }
    file_header = {
        key: json.dumps(v) for key, v in versioned("tensors", {"facts": metadata}).items()
    }
    try:
        with replacing(path) as temporary_path:
            save_file(
                flattened,
                temporary_path,
                file_header | {"crc32": _compute_checksum(flattened, file_header["facts"])},
            )
            if backup_path and path.exists():
                path.replace(backup_path)
    except (OSError, SafetensorError) as error:
        raise UserError(
            f"Cannot write {path}: {error}. The last checkpoint is kept: "
            "free disk space, then repeat the command."
        ) from error


def load_tensors(path: Path) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
    """Return the tensor groups and metadata in `path`, or raise `CorruptFileError`."""
    try:
        with safe_open(path, "pt") as file:
            file_header = file.metadata() or {}
            document = {
                "version": int(file_header["version"]),
                "facts": json.loads(file_header["facts"]),
            }
            metadata = migrate("tensors", document, path)["facts"]
            flattened = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        cause = f"is corrupt: {error}" if path.exists() else "is missing"
        raise CorruptFileError(f"{path} {cause}.") from error
    if "crc32" in file_header and file_header["crc32"] != _compute_checksum(
        flattened, file_header["facts"]
    ):
        raise CorruptFileError(f"{path} is corrupt: its checksum differs.")
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in flattened.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return groups, metadata


def load_model_tensors(path: Path) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
    """Like `load_tensors`, with the recovery advice for a finished run's model."""
    try:
        return load_tensors(path)
    except CorruptFileError as error:
        raise UserError(
            f"{error} Restore a copy, or train again with another --out, which keeps this "
            "run's predictions."
        ) from error


def get_untied_state(module: nn.Module) -> dict[str, Tensor]:
    """Return the state dict with each tied weight once, as safetensors requires."""
    state, canonical_names = module.state_dict(), _get_canonical_names(module)
    return {name: tensor for name, tensor in state.items() if canonical_names[name] == name}


def load_untied_state(module: nn.Module, state: Tensors) -> None:
    module.load_state_dict(
        {
            name: state[canonical_name]
            for name, canonical_name in _get_canonical_names(module).items()
            if canonical_name in state
        }
    )


def compute_checksums(directory: Path) -> dict[str, int]:
    return {
        path.name: zlib.crc32(path.read_bytes()) for path in directory.iterdir() if path.is_file()
    }


def verify_files(directory: Path, checksums: Mapping[str, int | None]) -> None:
    """Raise `UserError` unless each file matches its checksum or, if that is None, is JSON."""
    for name, expected in checksums.items():
        try:
            content = (directory / name).read_bytes()
            is_valid = (
                json.loads(content) is not None
                if expected is None
                else expected == zlib.crc32(content)
            )
        except (OSError, ValueError):
            is_valid = False
        if not is_valid:
            raise UserError(
                f"{directory / name} is corrupt or missing; the weights are not affected. Copy it "
                "from a run with the same data and encoder: this run's command makes one with "
                "--set epochs=1 --out OTHER."
            )


def _get_canonical_names(module: nn.Module) -> dict[str, str]:
    names: dict[int, str] = {}
    state = module.state_dict(keep_vars=True)
    return {name: names.setdefault(id(tensor), name) for name, tensor in state.items()}


def _compute_checksum(tensors: Tensors, metadata: str) -> str:
    checksum = zlib.crc32(metadata.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
