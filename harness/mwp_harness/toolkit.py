"""The public API for methods, baselines and data sets, in addition to the top-level names."""

from mwp_harness._base.errors import check_name
from mwp_harness._base.files import replacing, write_json, write_text
from mwp_harness._base.formats import migrate, versioned
from mwp_harness._base.text import read_text
from mwp_harness.datasets.raw import RawRecord, cut_fold, hold_out, read_records
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, Source, Splits, sources
from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.parsing import parse
from mwp_harness.expressions.printing import to_infix
from mwp_harness.expressions.solving import values_of
from mwp_harness.expressions.tree import (
    Leaf,
    Number,
    Operation,
    Slot,
    Tree,
    Unknown,
    fill_slots,
    from_preorder,
    is_equation,
    preorder,
    tie_to_slots,
    unknowns,
)
from mwp_harness.plugins.protocols import (
    EARLIER_HARDWARE,
    FINISHED_RUN,
    INCIDENTAL,
    PATH,
    SECRET,
    SERVED_NAME,
    Report,
    TrainingPlan,
    require,
)
from mwp_harness.probes._registry import Probe
from mwp_harness.problems.dataset import Breakdown, Trained
from mwp_harness.problems.english import from_placeholders, read_english
from mwp_harness.problems.example import fingerprint
from mwp_harness.problems.languages import CHINESE, ENGLISH, Language
from mwp_harness.problems.quantities import from_segmented
from mwp_harness.runs.execution.predicting import processes
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import MODEL_DIR, read_run
from mwp_harness.scoring.breakdowns import by_tag, by_tree_size, by_type
from mwp_harness.scoring.grading import answer_is_correct
from mwp_harness.scoring.replies.extraction import EXTRACTOR_VERSION
from mwp_harness.scoring.replies.formats._completions import Completion, parse_completions
from mwp_harness.scoring.voting import group_by_value, vote, vote_unordered

__all__ = [
    "CHINESE",
    "EARLIER_HARDWARE",
    "ENGLISH",
    "EXTRACTOR_VERSION",
    "FINISHED_RUN",
    "INCIDENTAL",
    "MODEL_DIR",
    "PATH",
    "SECRET",
    "SERVED_NAME",
    "Breakdown",
    "Completion",
    "DataProtocol",
    "DatasetSpec",
    "ExpressionError",
    "Language",
    "Leaf",
    "Number",
    "Operation",
    "Probe",
    "RawRecord",
    "Report",
    "RunRecord",
    "Slot",
    "Source",
    "Splits",
    "Trained",
    "TrainingPlan",
    "Tree",
    "Unknown",
    "answer_is_correct",
    "by_tag",
    "by_tree_size",
    "by_type",
    "check_name",
    "cut_fold",
    "fill_slots",
    "fingerprint",
    "from_placeholders",
    "from_preorder",
    "from_segmented",
    "group_by_value",
    "hold_out",
    "is_equation",
    "migrate",
    "parse",
    "parse_completions",
    "preorder",
    "processes",
    "read_english",
    "read_records",
    "read_run",
    "read_text",
    "replacing",
    "require",
    "sources",
    "tie_to_slots",
    "to_infix",
    "unknowns",
    "values_of",
    "versioned",
    "vote",
    "vote_unordered",
    "write_json",
    "write_text",
]
