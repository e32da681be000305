"""The declaration of a data set."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mwp_harness.problems.dataset import Breakdown
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import Language

HOST = "https://raw.githubusercontent.com"
Splits = tuple[list[Example], list[Example], list[Example]]
"""Train, valid and test. The first two may be empty."""


@dataclass(frozen=True)
class Source:
    """A file to download, with its checksum."""

    blob: str
    """The git blob id of the content: `git hash-object --no-filters FILE`."""
    locations: tuple[str, ...]
    """The file, then its mirrors: a full URL, or GitHub's REPOSITORY/COMMIT/PATH."""

    @property
    def urls(self) -> list[str]:
        host = os.environ.get("MWP_MIRROR", HOST).rstrip("/")
        return [
            location if "://" in location else f"{host}/{location}" for location in self.locations
        ]


def sources(blobs: Mapping[str, str], *directories: str) -> dict[str, Source]:
    """Return a `Source` for each file of `blobs`, in a remote directory and its mirrors."""
    return {
        name: Source(blob, tuple(f"{directory}/{name}" for directory in directories))
        for name, blob in blobs.items()
    }


@dataclass(frozen=True)
class DataProtocol:
    """One way to split a data set: the files that it reads, and its number of folds."""

    files: Sequence[str] | None = None
    """The names of the files that it reads, or None for all."""
    folds: int | None = None


@dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    """The declaration of a data set."""

    name: str
    title: str
    language: Language
    credit: str
    licence: str
    citation: str
    """A BibTeX entry."""
    read: Callable[[Path, str, int | None], Splits]
    """Takes the directory of its files, a protocol and a fold."""
    files: Mapping[str, Source] = field(default_factory=dict)
    protocols: Mapping[str, DataProtocol] = field(
        default_factory=lambda: {"standard": DataProtocol()}
    )
    """The first is the default."""
    breakdowns: Sequence[Breakdown] = ()
    lenient: bool = False
    """Whether it also gets the lenient score."""
    prepare_text: Callable[[str], str] = str
    """The preprocessing that its authors applied to raw text, which `mwp solve` repeats."""

    def list_files(self, protocol: str) -> Sequence[str]:
        """Return the names of the files that `protocol` reads."""
        files = self.protocols[protocol].files
        return list(self.files) if files is None else files
