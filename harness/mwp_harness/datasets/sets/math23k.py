"""Math23K: arithmetic problems in Chinese."""

from pathlib import Path

from mwp_harness._base.text import NUMBERS_AS_TEXT, iter_json_values, read_utf8
from mwp_harness.datasets.raw import RawRecord, cut_fold, read_records
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, Splits, sources
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import CHINESE
from mwp_harness.problems.quantities import from_segmented

_ALL, _VALID, _TEST = "Math_23K.json", "valid23k_processed.json", "test23k_processed.json"


def _read_splits(directory: Path, protocol: str, fold: int | None) -> Splits:
    examples = read_records(directory / _ALL, _convert_record)
    if fold is not None:
        return cut_fold(examples, fold, 5)
    by_id = {example.problem.id: example for example in examples}
    test = _pop_examples(by_id, directory / _TEST)
    valid = _pop_examples(by_id, directory / _VALID) if protocol == "standard" else []
    return list(by_id.values()), valid, test


def _pop_examples(by_id: dict[str, Example], path: Path) -> list[Example]:
    """Remove from `by_id`, and return, the examples whose ids the file `path` lists."""
    records = iter_json_values(path, read_utf8(path), **NUMBERS_AS_TEXT)
    return [by_id.pop(record["id"]) for _, record in records]


def _convert_record(record: RawRecord) -> Example:
    problem = from_segmented(record.id, record.text("original_text"), record.text("segmented_text"))
    return Example(problem, record.text("equation"), record.answers())


SPEC = DatasetSpec(
    name="math23k",
    title="Math23K",
    language=CHINESE,
    credit="Wang, Liu and Shi, EMNLP 2017",
    licence="none stated",
    citation="""@inproceedings{wang2017deep,
  author = {Wang, Yan and Liu, Xiaojiang and Shi, Shuming},
  title = {Deep Neural Solver for Math Word Problems},
  booktitle = {EMNLP},
  year = {2017},
}""",
    read=_read_splits,
    files=sources(
        {
            _ALL: "07aee406bfa4483c2a286a5b9470462740d54de3",
            _VALID: "7ea6ce18cfb50e8137b28fd42ea39de0d6dc9b20",
            _TEST: "34decc852c6fa77c05170bf078c56fd5affdf606",
        },
        "QinJinghui/tcdp/8c6450230a409701edbfbed37d80afcb77af67f4/data",
        "2003pro/Graph2Tree/05b48a1608b1ad8cd7a7246910d0ebfad63ff051/math23k/data",
    ),
    protocols={
        "standard": DataProtocol(),
        "train+valid": DataProtocol([_ALL, _TEST]),
        "5fold": DataProtocol([_ALL], folds=5),
    },
)
