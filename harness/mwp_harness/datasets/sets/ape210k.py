"""Ape210K: a large set of arithmetic problems in Chinese."""

from fractions import Fraction
from pathlib import Path

from mwp_harness.datasets.raw import RawRecord, join_fractions, read_records, read_standard_splits
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, Splits, sources
from mwp_harness.expressions.parsing import tokenize_infix
from mwp_harness.expressions.tree import Number, preorder
from mwp_harness.problems.dataset import Breakdown
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import CHINESE
from mwp_harness.problems.quantities import from_segmented
from mwp_harness.scoring.grading import is_gold_correct

_USUAL_CONSTANTS = {*map(Fraction, (1, 2, 3, 4, 5, 6, 7, 10, 100)), Fraction("3.14")}


def _read_splits(directory: Path, protocol: str, fold: int | None) -> Splits:
    def read_split(name: str) -> list[Example]:
        return read_records(directory / f"{name}.ape.json", _convert_record, by_line=True)

    return read_standard_splits(read_split, protocol)


def _passes_filter(example: Example) -> bool:
    """Return whether `example` passes our reconstruction of the SCL paper's test filter."""
    if example.tree is None or not is_gold_correct(example):
        return False
    problem = example.problem
    equation_tokens = tokenize_infix(example.equation.removeprefix("x="), problem.fractions)
    numbers = {node.value for node in preorder(example.tree) if isinstance(node, Number)}
    return (
        len(problem.tokens) <= 150
        and len(equation_tokens) <= 50
        and all(problem.values.count(number) == 1 for number in numbers - _USUAL_CONSTANTS)
    )


def _convert_record(record: RawRecord) -> Example:
    joined = join_fractions(record.text("segmented_text"))
    problem = from_segmented(record.id, record.text("original_text"), joined)
    return Example(problem, record.text("equation"), record.answers())


SPEC = DatasetSpec(
    name="ape210k",
    title="Ape210K",
    language=CHINESE,
    credit="Zhao et al., 2020",
    licence="none stated",
    citation="""@article{zhao2020ape210k,
  author = {Zhao, Wei and Shang, Mingyue and Liu, Yang and Wang, Liang and Liu, Jingming},
  title = {{Ape210K}: A Large-Scale and Template-Rich Dataset of Math Word Problems},
  journal = {arXiv:2009.11506},
  year = {2020},
}""",
    read=_read_splits,
    files=sources(
        {
            "train.ape.json": "6713c82ee3b593c92ce9f8420e38911253fdc3ea",
            "valid.ape.json": "98baa7ba095f0bd0de5c6aa884d2836a1de2ca3a",
            "test.ape.json": "43a02df470c702b41c1a98b86e78eb9c76258265",
        },
        "Chenny0808/ape210k/52c52ebb517fdcd3dc69e908cc45f8bb0a121094/data",
        "LYH-YF/MWPToolkit/0993beb336c286a0f974d58834e932cf65e32249/dataset/ape200k",
        "qinzhuowu/NumS2T/85db911f52e693209c57c709313da07a94e3a4bd/data/ape",
    ),
    protocols={
        "standard": DataProtocol(),
        "lowres": DataProtocol(["valid.ape.json", "test.ape.json"]),
    },
    breakdowns=[
        Breakdown(
            "subset",
            "filtered subset",
            lambda example, _: "kept" if _passes_filter(example) else "dropped",
            ("kept", "dropped"),
        )
    ],
)
