"""HMWP: equations and systems in Chinese."""

from pathlib import Path

from mwp_harness.datasets.raw import RawRecord, cut_fold, read_records
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, Splits, sources
from mwp_harness.problems.chinese import convert_numerals
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import CHINESE
from mwp_harness.problems.quantities import from_segmented
from mwp_harness.scoring.breakdowns import by_tree_size


def _read_splits(directory: Path, protocol: str, fold: int | None) -> Splits:
    # The file's own ids repeat.
    return cut_fold(read_records(directory / "hmwp.json", _convert_record, ids="{}"), fold or 0, 5)


def _convert_record(record: RawRecord) -> Example:
    segmented = record.text("original_text")
    problem = from_segmented(record.id, segmented, segmented)
    return Example(problem, record.text("equation"), record.answers(), template_by_value=True)


SPEC = DatasetSpec(
    name="hmwp",
    title="HMWP",
    language=CHINESE,
    credit="Qin et al., EMNLP 2020",
    licence="none stated",
    citation="""@inproceedings{qin2020semantically,
  author = {Qin, Jinghui and Lin, Lihui and Liang, Xiaodan and Zhang, Rumin and Lin, Liang},
  title = {Semantically-Aligned Universal Tree-Structured Solver for Math Word Problems},
  booktitle = {EMNLP},
  year = {2020},
}""",
    read=_read_splits,
    files=sources(
        {
            "hmwp.json": "4aafc37bc65c50c299b9e649eacc431262131aca",
        },
        "QinJinghui/SAU-Solver/cde57e6b08fd643f9ccdac8f672d56a2bd470edf/dataset/hmwp",
    ),
    protocols={"5fold": DataProtocol(folds=5)},
    breakdowns=[by_tree_size(3, 5, 7, 9, 11, 15, 19)],
    prepare_text=convert_numerals,
)
