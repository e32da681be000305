"""CM17K: arithmetic, equations and systems in Chinese."""

from pathlib import Path

from mwp_harness.datasets.raw import RawRecord, read_records, read_standard_splits
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, Splits, sources
from mwp_harness.problems.chinese import convert_numerals
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import CHINESE
from mwp_harness.problems.quantities import from_segmented
from mwp_harness.scoring.breakdowns import by_tree_size, by_type

_KINDS = {"0": "arithmetic", "1": "linear", "2": "non-linear", "3": "system"}


def _read_splits(directory: Path, protocol: str, fold: int | None) -> Splits:
    def read_split(name: str) -> list[Example]:
        return read_records(directory / f"{name}.json", _convert_record)

    return read_standard_splits(read_split, protocol)


def _convert_record(record: RawRecord) -> Example:
    kind = _KINDS.get(str(record.fields.get("type")))
    if kind is None:
        record.oddities.append("no known type")
    # The file's `original_text` is the segmented one.
    problem = from_segmented(record.id, record.text("raw_text"), record.text("original_text"))
    equation = record.text("equation")
    return Example(problem, equation, record.answers(), kind or "other", template_by_value=True)


SPEC = DatasetSpec(
    name="cm17k",
    title="CM17K",
    language=CHINESE,
    credit="Qin et al., ACL 2021",
    licence="none stated",
    citation="""@inproceedings{qin2021neural,
  author = {Qin, Jinghui and Liang, Xiaodan and Hong, Yining and Tang, Jianheng and Lin, Liang},
  title = {Neural-Symbolic Solver for Math Word Problems with Auxiliary Tasks},
  booktitle = {ACL},
  year = {2021},
}""",
    read=_read_splits,
    files=sources(
        {
            "train.json": "25761629b3116f6c893755df9658bddaaa4f077b",
            "valid.json": "d75021330f930e1f25dbef2eb3df4357512a1d6d",
            "test.json": "8a0c525457f8d629f1dd190496f28e956316e6ae",
        },
        "QinJinghui/NS-Solver/e3a8dd9bbbbba3f51e5bca8f19db33902d577526/dataset/cm17k",
    ),
    protocols={"standard": DataProtocol(), "lowres": DataProtocol(["valid.json", "test.json"])},
    breakdowns=[by_tree_size(3, 5, 7, 9, 11, 15, 19), by_type(*_KINDS.values())],
    lenient=True,
    prepare_text=convert_numerals,
)
