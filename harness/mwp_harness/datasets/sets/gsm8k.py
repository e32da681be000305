"""GSM8K: grade-school problems in English, with answers but no equations."""

from pathlib import Path

from mwp_harness._base.cells import split_worked_solution
from mwp_harness.datasets.raw import RawRecord, hold_out, read_records
from mwp_harness.datasets.spec import DatasetSpec, Splits, sources
from mwp_harness.problems.english import read_english
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import ENGLISH
from mwp_harness.scoring.gold import parse_gold


def _read_splits(directory: Path, protocol: str, fold: int | None) -> Splits:
    train = read_records(directory / "train.jsonl", _convert_record, ids="train-{}", by_line=True)
    test = read_records(directory / "test.jsonl", _convert_record, ids="{}", by_line=True)
    return *hold_out(train, every=20), test


def _convert_record(record: RawRecord) -> Example:
    problem = read_english(record.id, record.text("question"))
    steps, answer = split_worked_solution(record.text("answer"))
    return Example(problem, "", parse_gold(answer), solution=steps)


SPEC = DatasetSpec(
    name="gsm8k",
    title="GSM8K",
    language=ENGLISH,
    credit="Cobbe et al., 2021",
    licence="MIT",
    citation="""@article{cobbe2021training,
  author = {Cobbe, Karl and Kosaraju, Vineet and Bavarian, Mohammad and others},
  title = {Training Verifiers to Solve Math Word Problems},
  journal = {arXiv:2110.14168},
  year = {2021},
}""",
    read=_read_splits,
    files=sources(
        {
            "train.jsonl": "7d97154b91aef28d01c3301741c81ce90039a4b1",
            "test.jsonl": "e4c2ff4942b9a78bd74f04141224c11e28d12dc9",
        },
        "openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data",
    ),
)
