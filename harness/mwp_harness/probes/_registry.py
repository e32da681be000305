"""The `Probe` type, the registry of probes, and their application to a split."""

import importlib
import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from random import Random

from mwp_harness._base.discovery import list_entry_point_modules, list_modules
from mwp_harness._base.errors import UserError, check_name
from mwp_harness.problems.dataset import Breakdown, Dataset
from mwp_harness.problems.example import Example
from mwp_harness.scoring.breakdowns import get_breakdowns

GROUP = "mwp_harness.probes"
_CHINESE_RUN = re.compile("[\u3400-\u9fff]+")
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A way to change problems. `change` gives None for one that it cannot change safely."""

    name: str
    version: int
    """Part of the signature. Increment it whenever the generated problems change."""
    change: Callable[[Example, Random, str], Example | None]
    """Takes an example, a generator seeded for it, and the language code."""
    needs: str
    """The precondition on a problem, for the error when no problem meets it."""
    for_characters: "Probe | None" = None
    """The variant, with its own version, for a split that is segmented into Chinese characters."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+\.\d+", str(self)):
            raise UserError(
                f"A probe's name must be one word and its version an integer, not {self}."
            )

    def select_variant(self, examples: Iterable[Example]) -> "Probe":
        """Return the variant of this probe that applies to the split `examples`."""
        tokens = {token for example in examples for token in example.problem.tokens}
        chinese_lengths = {len(run) for token in tokens for run in _CHINESE_RUN.findall(token)}
        return self.for_characters if self.for_characters and chinese_lengths == {1} else self

    def __str__(self) -> str:
        return f"{self.name}.{self.version}"


class EmptyProbeError(UserError):
    pass


def list_probes() -> dict[str, Probe]:
    """Return the built-in and the installed probes, by name."""
    probes: dict[str, Probe] = {}
    for module in (
        *sorted(list_modules(__name__.rpartition(".")[0])),
        *list_entry_point_modules(GROUP),
    ):
        try:
            probe = importlib.import_module(module).PROBE
            probes.setdefault(probe.name, probe)
        except Exception as error:  # noqa: BLE001 (one package's error must not stop the others)
            _log.warning("%s offers no probe: %s: %s", module, type(error).__name__, error)
    return probes


def find_probe(name: str) -> Probe:
    check_name("probe", name, probes := list_probes())
    return probes[name]


def apply_probe(dataset: Dataset, split: str, probe: Probe) -> Dataset:
    """Return `dataset` with `split` transformed by `probe`. Ids and breakdown labels are kept.

    Raise `EmptyProbeError` if the probe applies to no problem.
    """
    check_name("split", split, ("test", "valid"))
    probe = probe.select_variant(dataset.split(split))
    originals = {example.problem.id: example for example in dataset.split(split)}
    changed = (
        probe.change(example, Random(f"{probe.name} {problem_id}"), dataset.language)
        for problem_id, example in originals.items()
    )

    def label_by_original(breakdown: Breakdown) -> Breakdown:
        return replace(
            breakdown,
            label=lambda example, seen: breakdown.label(originals[example.problem.id], seen),
        )

    covered = [example for example in changed if example is not None]
    if not covered:
        raise EmptyProbeError(
            f"The probe {probe.name} covers no problem of {dataset.name}: it needs {probe.needs}."
        )
    dataset = (
        replace(dataset, valid=covered) if split == "valid" else replace(dataset, test=covered)
    )
    breakdowns = list(map(label_by_original, get_breakdowns(dataset)))
    return replace(dataset, breakdowns=breakdowns, probe=str(probe))
