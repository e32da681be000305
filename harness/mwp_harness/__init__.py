"""A benchmark and evaluation harness for math word problem solvers.

The names below, and those of `toolkit`, are the public interface (docs/python.md).
"""

from mwp_harness._base.errors import UserError
from mwp_harness.datasets.catalog import load_dataset, load_folds
from mwp_harness.plugins.protocols import Context, Method, Solver
from mwp_harness.problems.dataset import Dataset
from mwp_harness.problems.example import Example
from mwp_harness.problems.problem import Problem, Quantity
from mwp_harness.runs.derived.frames import read_runs
from mwp_harness.runs.derived.inference import Solution, TrainedSolver, load_solver
from mwp_harness.scoring.prediction_files import score
from mwp_harness.scoring.predictions import Prediction, Stated
from mwp_harness.scoring.replies.extraction import extract_answer
from mwp_harness.scoring.reply_grading import ReplyVerdict, grade_reply
from mwp_harness.scoring.score import Score

__all__ = [
    "Context",
    "Dataset",
    "Example",
    "Method",
    "Prediction",
    "Problem",
    "Quantity",
    "ReplyVerdict",
    "Score",
    "Solution",
    "Solver",
    "Stated",
    "TrainedSolver",
    "UserError",
    "extract_answer",
    "grade_reply",
    "load_dataset",
    "load_folds",
    "load_solver",
    "read_runs",
    "score",
]
