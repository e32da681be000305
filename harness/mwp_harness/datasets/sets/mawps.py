"""MAWPS: arithmetic problems in English, in the five folds of Patel et al."""

from mwp_harness.datasets.sets._patel import REPOSITORY, read_fold
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, sources
from mwp_harness.problems.dataset import Breakdown, Trained
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import ENGLISH


def _label_repeated_problem(example: Example, trained: Trained) -> str:
    numbers = trained.wordings.get(example.problem.wording, ())
    return "in_train" if tuple(example.problem.values) in numbers else "new"


def _label_repeated_wording(example: Example, trained: Trained) -> str:
    return "in_train" if example.problem.wording in trained.wordings else "new"


SPEC = DatasetSpec(
    name="mawps",
    title="MAWPS",
    language=ENGLISH,
    credit="Koncel-Kedziorski et al., NAACL 2016; folds by Patel et al.",
    licence="none stated",
    citation="""@inproceedings{koncel2016mawps,
  author = {Koncel-Kedziorski, Rik and Roy, Subhro and Amini, Aida and Kushman, Nate and
    Hajishirzi, Hannaneh},
  title = {{MAWPS}: A Math Word Problem Repository},
  booktitle = {NAACL},
  year = {2016},
}""",
    read=read_fold,
    files=sources(
        {
            "fold0/train.csv": "f88c68144215255297e0b545008f183e1996635e",
            "fold0/dev.csv": "f97935058545bfd92c0e7c94758263df4eddaaa9",
            "fold1/train.csv": "6731f498221094b28e98e3a5119f657da09749fd",
            "fold1/dev.csv": "78118e4a3242f2f8cf51b6e1dbe5ddb213ad83a4",
            "fold2/train.csv": "fe16823367818fb53a446e3a8c515ea35ddbad4f",
            "fold2/dev.csv": "147137f6ec057678a0e0d867e8cc9fa5b39e0414",
            "fold3/train.csv": "d596a07782eb7e5291b3b96bf998024c53a5d7a1",
            "fold3/dev.csv": "929ca520d88a03bb68975dd638056ddba994cd22",
            "fold4/train.csv": "d937362dc2df8a6b58e8aa21ef83d9fed4c48f29",
            "fold4/dev.csv": "0ede0f5583e7b0f89af3f161281f2b29f7bd1911",
        },
        f"{REPOSITORY}/data/cv_mawps",
    ),
    protocols={"5fold": DataProtocol(folds=5)},
    breakdowns=[
        Breakdown(
            "repeated",
            "problem in its fold's training file, numbers and all",
            _label_repeated_problem,
        ),
        Breakdown(
            "text", "text in its fold's training file, numbers masked", _label_repeated_wording
        ),
    ],
)
