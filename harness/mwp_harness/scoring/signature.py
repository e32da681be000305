"""The signature: one line that identifies everything that can change a score."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from mwp_harness._base.errors import UserError
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import fingerprint
from mwp_harness.scoring.grading import GRADER_VERSION

_SIGNATURE_PATTERN = re.compile(
    r"data:(.*)\|protocol:(.*?)(?:\|fold:(\w+))?\|split:(\w+)\|n:(\d+)\|hash:(\w+)\|grader:(\d+)"
    r"(?:\|probe:([\w-]+\.\d+))?",
    re.DOTALL,
)


class Signature(NamedTuple):
    data: str
    protocol: str
    fold: str | None
    """A number, or `all` for pooled folds."""
    split: str
    n: int
    hash: str
    grader: int
    probe: str | None = None
    """The probe's name and version."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the signature that `text` spells, or raise `UserError`."""
        if not (match := _SIGNATURE_PATTERN.fullmatch(text)):
            raise UserError(f"{text!r:.200} is not a signature.")
        data, protocol, fold, split, n, digest, grader, probe = match.groups()
        return cls(data, protocol, fold, split, int(n), digest, int(grader), probe)

    def __str__(self) -> str:
        return "|".join(f"{key}:{part}" for key, part in self._asdict().items() if part is not None)


def compute_signature(dataset: Dataset, split: str) -> str:
    """Return the signature of a score on `split` of `dataset`."""
    examples, fold = dataset.split(split), None if dataset.fold is None else str(dataset.fold)
    return str(
        Signature(
            dataset.name,
            dataset.protocol,
            fold,
            split,
            len(examples),
            fingerprint(examples),
            GRADER_VERSION,
            dataset.probe,
        )
    )


def pool_signatures(fold_signatures: Sequence[str]) -> str:
    """Return the signature of the score that pools the folds with `fold_signatures`."""
    parts = list(map(Signature.parse, fold_signatures))
    digest = hashlib.sha256("".join(fold_signatures).encode()).hexdigest()[:12]
    return str(parts[0]._replace(fold="all", n=sum(part.n for part in parts), hash=digest))


def check_comparable(first: str, second: str) -> None:
    """Raise `UserError` unless the signatures are equal, or `first` is a probe of `second`."""
    actual, reference = Signature.parse(first), Signature.parse(second)
    if actual.probe and not reference.probe:
        actual = actual._replace(n=max(actual.n, reference.n), hash=reference.hash, probe=None)
    pairs = zip(Signature._fields, actual, reference, strict=True)
    if differences := [
        f"{key} {left} against {right}" for key, left, right in pairs if left != right
    ]:
        raise UserError(f"The two signatures differ: {'; '.join(differences)}.")
