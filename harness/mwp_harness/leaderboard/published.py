"""Scores cited from papers, as `published.toml` lists them."""

from dataclasses import dataclass, field
from pathlib import Path

from mwp_harness._base.formats import read_checked
from mwp_harness.leaderboard.ranking import Benchmark


@dataclass(frozen=True)
class CitedScore:
    """See schemas/published.v2.json. Accuracies are in percent."""

    dataset: str
    system: str
    setting: str
    answer: float
    source: str
    equation: float | None = None
    method: str | None = None
    protocol: str = "standard"
    pretrained: bool = False
    other_problems: bool = False

    def get_accuracy(self, metric: str) -> float | None:
        return {"answer": self.answer, "equation": self.equation}.get(metric)

    def is_comparable(self, benchmark: Benchmark) -> bool:
        """Return True if this score was measured on the problems of `benchmark`."""
        return (
            (self.dataset, self.protocol, "test")
            == (benchmark.dataset, benchmark.protocol, benchmark.split)
            and benchmark.is_complete
            and not (self.other_problems or benchmark.is_custom_data)
        )


@dataclass(frozen=True)
class Published:
    scores: list[CitedScore] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    """The reference for each value of `CitedScore.source`."""


def read_published(root: Path) -> Published:
    """Return the cited scores of the leaderboards in `root`, which may have none."""
    path = root / "published.toml"
    if not path.exists():
        return Published()
    content = read_checked("published", path)
    return Published([CitedScore(**score) for score in content["scores"]], content["sources"])
