"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mwp_harness._base.errors import UserError
from mwp_harness.scoring.prediction_files import ReadOptions

DatasetName = Annotated[
    str, Argument(metavar="DATASET", help="A name from `mwp list`, or your own directory or file.")
]
FileOrRun = Annotated[
    str, Argument(metavar="FILE_OR_RUN", help="Predictions, replies, or a run: DIRECTORY[:solver].")
]
DatasetOption = Annotated[
    str | None,
    Option("--dataset", help="The data that a file is for: a name, a directory or a file."),
]
Protocol = Annotated[
    str | None, Option(help="Which problems train, select and test.  [default: the set's first]")
]
Vote = Annotated[
    bool, Option("--vote", help="Of several replies, grade the most common value, not the mean.")
]
Fields = Annotated[
    list[str] | None,
    Option(
        "--field",
        metavar="NAME=PATH",
        help="The field with the id, question, prompt, reply, prediction or finish_reason.",
    ),
]
GradeTruncated = Annotated[
    bool, Option("--grade-cut-replies", help="Grade a truncated reply as it is.")
]
InOrder = Annotated[
    bool,
    Option(
        "--in-order", help="The file has no ids: one record or line for each problem, in order."
    ),
]
ScoreLimit = Annotated[
    int | None, Option("--limit", min=1, help="Score only the first N problems of the split.")
]
Templates = Annotated[
    bool,
    Option("--templates", help="Also show accuracy on the ten most common training templates."),
]
Fold = Annotated[int | None, Option(help="One fold of a k-fold protocol, from 0.  [default: all]")]
Probe = Annotated[str | None, Option(help="A changed copy of the split, such as numbers.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
DataDir = Annotated[
    Path | None, Option(help="The data directory.  [default: $MWP_DATA_DIR, else the user's cache]")
]
Out = Annotated[Path | None, Option(help="The run's directory.  [default: in runs/]")]
MethodFile = Annotated[str | None, Option(help="The .py file, for a run made from one.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Force = Annotated[bool, Option("--force", help="Replace the run in that directory.")]
LeaderboardDirectory = Annotated[Path, Option(help="The leaderboards' directory.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a hyper-parameter.")
]
Profile = Annotated[
    str | None,
    Option(help="paper, full, cpu or smoke.  [default: paper with a CUDA GPU, else cpu]"),
]
Limit = Annotated[int | None, Option(min=1, help="Keep the first N problems of every split.")]
DEFAULT_LEADERBOARD_DIRECTORY = Path("leaderboards")


def build_read_options(
    vote: bool,
    fields: list[str] | None,
    grade_cut_replies: bool,
    in_order: bool = False,
    limit: int | None = None,
) -> ReadOptions:
    """Return the options for reading a file, from the values of their flags."""
    return ReadOptions(vote, parse_settings(fields, "--field"), grade_cut_replies, in_order, limit)


def parse_settings(pairs: list[str] | None, option: str = "--set") -> dict[str, str]:
    """Return the KEY=VALUE `pairs` of `option` as a dict, or raise `UserError`."""
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"{option} takes KEY=VALUE, not {pair!r}.")
        settings[key.strip()] = value
    return settings
