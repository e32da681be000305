"""A user's method file, with the behaviours that tests of runs need."""

from pathlib import Path

from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.runs.store.run_files import find_runs

READER_SOURCE = '''"""Predicts the content of a file."""
from dataclasses import dataclass, field
from pathlib import Path
from mwp_harness.toolkit import PATH, SECRET

@dataclass(frozen=True)
class Reader:
    directory: str = field(default="", metadata=PATH)
    label: str = ""
    credential: str = field(default="", metadata=SECRET)
    rate: float | None = None
    sizes: tuple[int, ...] = (1,)

    def fit(self, train, valid, context):
        # a comment
        if Path("stop").exists():
            (context.checkpoint_dir / "state").touch()
            raise KeyboardInterrupt
        context.report.notes["lengths"] = [len(self.label), len(self.credential)]
        slot = Path(self.directory, "slot").read_text() if self.directory else "n0"
        return lambda problems: [self.credential[-2:] or slot] * len(problems)
'''


def write_reader(old="", new=""):
    """Write reader.py, with `old` replaced by `new`."""
    assert old in READER_SOURCE
    Path("reader.py").write_text(READER_SOURCE.replace(old, new) if old else READER_SOURCE)


def interrupt_reader(mwp, *command):
    """Run `command`, which stops after its first checkpoint."""
    Path("stop").touch()
    assert mwp.run_command(*command).status == 130
    Path("stop").unlink()


def count_seeds(directory="runs"):
    """Return the seed count of each row that the runs in `directory` form, in ascending order."""
    rankings = rank_runs(find_runs(Path(directory)))
    return sorted(len(row.trials) for ranking in rankings for row in ranking.rows)
