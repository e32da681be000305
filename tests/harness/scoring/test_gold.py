"""Parsing values in golds and predictions: the expected value, or an error with the line."""

import shutil
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mwp_harness import Dataset, UserError, load_dataset, score
from support import example, write_lines

VALUES = [
    *(("$18", "18"), ("-$6.50", "-6.5"), ("€ 7", "7"), ("¥12元", "12"), ("$1,250", "1250")),
    *(
        ("1,234,567.5", "1234567.5"),
        ("12 500", "12500"),
        ("1'250", "1250"),
        ("$3 million", "3000000"),
    ),
    *(
        ("3 1/2", "3.5"),
        ("2½", "2.5"),
        ("3又1/4米", "3.25"),
        (r"\frac{3}{4}", "0.75"),
        ("25 %", "0.25"),
    ),
    *(
        ("7 figs", "7"),
        ("5m", "5"),
        ("24 cm²", "24"),
        ("60 km/h", "60"),
        ("40（个）", "40"),
        ("３万", "30000"),
    ),
    *(
        ("[6, 4]", "6 4"),
        ("6;4", "6 4"),
        ("6, 4", "6 4"),
        ("6，4", "6 4"),
        ("−3", "-3"),
        ("seven", "7"),
    ),
]


def load_gold(cell, suffix="jsonl"):
    Path("mine").mkdir(exist_ok=True)
    frame = pd.DataFrame({"text": ["How many?"], "answer": [cell]})
    save_frame(frame, f"mine/test.{suffix}")
    return load_dataset("mine").test[0].answers


def save_frame(frame, name):
    writers = {
        ".jsonl": lambda: frame.to_json(name, orient="records", lines=True),
        ".csv": lambda: frame.to_csv(name, index=False),
        ".xlsx": lambda: frame.to_excel(name, index=False),
        ".parquet": lambda: frame.to_parquet(name),
    }
    writers[Path(name).suffix]()
    return name


def build_dataset(*answers):
    return Dataset("mine", "standard", [], [], [example("多少？", "", *answers)])


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx", "parquet"])
def test_gold_and_prediction_parse_identically(suffix):
    for written, expected in VALUES:
        assert load_gold(written, suffix) == tuple(map(Fraction, expected.split())), written
        file = save_frame(pd.DataFrame({"id": [1], "prediction": [written]}), f"p.{suffix}")
        data = build_dataset(*expected.split())
        assert score(file, data).accuracy == score({1: written}, data).accuracy == 1, written


@pytest.mark.parametrize(
    ("written", "expected"), [("1,250", "1250"), ("6,4", "6 4"), ("15.000", "15")]
)
def test_json_gets_no_spreadsheet_repairs(written, expected):
    assert load_gold(written) == tuple(map(Fraction, expected.split()))
    file, data = (
        write_lines("p.jsonl", [{"id": 1, "prediction": written}]),
        build_dataset(*expected.split()),
    )
    assert score(file, data).accuracy == score({1: written}, data).accuracy == 1


@pytest.mark.parametrize(
    "value",
    [
        np.int64(18),
        np.uint8(18),
        np.float32(18),
        np.float64(18),
        np.array(18),
        np.array([18.0]),
        Decimal("18.0"),
        np.str_("18"),
    ],
    ids=repr,
)
def test_python_number_types(value):
    assert score({np.int64(1): value}, build_dataset("18")).accuracy == 1


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (";", "15.000 1.250,5", "15000 1250.5"),
        (";", "1,250 6,4 0,75", "1.25 6.4 0.75"),
        (";", "2,5 6,4 1.500", "2.5 6.4 1500"),
        (";", "15.000 0.5", "15 0.5"),
        ("\t", "2,125 0.5", "2125 0.5"),
        ("\t", "3.125 7", "3.125 7"),
        ("\t", "12,5% 2.000", "0.125 2000"),
        (",", "15.000 '3/4", "15 0.75"),
    ],
)
def test_decimal_separator_is_inferred_per_table(separator, cells, values):
    Path("mine").mkdir()
    lines = (f"How many?{separator}{cell}\n" for cell in cells.split())
    Path("mine/test.csv").write_text(f"text{separator}answer\n{''.join(lines)}")
    assert [gold.answers for gold in load_dataset("mine").test] == [
        (Fraction(v),) for v in values.split()
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "",
        None,
        "(5)",
        "n/a",
        "3-4",
        "4:30",
        "0,75",
        "2 dozen",
        "$5B",
        "5-",
        "1/0",
        "x",
        "3 or 4",
        "6;",
        True,
    ],
)
def test_unparsable_gold_is_refused(cell):
    with pytest.raises(UserError, match=r"test\.jsonl, line 1: the answer"):
        load_gold(cell)


@pytest.mark.parametrize("total", ["Total", "合计"])
def test_totals_row_is_skipped(total):
    Path("mine").mkdir()
    Path("mine/test.csv").write_text(f"text,answer\nHow many?,7\n{total},7\n\n", "utf-8")
    assert len(load_dataset("mine").test) == 1


@pytest.mark.parametrize(
    ("prediction", "cause"),
    [("temp_a * temp_b", "named n0"), ("n0 n1 *", "postfix"), ("def f(): return 1", "a program")],
)
def test_unparsable_majority_reports_cause(demo, prediction, cause):
    with pytest.raises(UserError, match=cause):
        score({gold.problem.id: prediction for gold in demo.test}, demo)


def test_workbook_with_offset_table():
    Path("mine").mkdir()
    frame = pd.DataFrame({"ID": [1, 2], "Question": ["How many?"] * 2, "Answer": [1.125, "0,5"]})
    with pd.ExcelWriter("mine/test.xlsx") as book:
        pd.DataFrame({"About": ["Our problems"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Problems", startrow=2, startcol=1, index=False)
    assert [(gold.problem.id, *gold.answers) for gold in load_dataset("mine").test] == [
        ("1", 1.125),
        ("2", 0.5),
    ]
    frame.assign(Answer=[1, pd.Timestamp("2024-03-04")]).to_excel("mine/test.xlsx")
    with pytest.raises(UserError, match=r"sheet Sheet1, line 3: .* is a date"):
        load_dataset("mine")


def test_hub_shards():
    Path("mine/data").mkdir(parents=True)
    for shard in range(2):
        frame = pd.DataFrame({"question": [f"What is {shard}?"], "answer": [f"So.\n#### {shard}"]})
        save_frame(frame, f"mine/data/test-0000{shard}-of-00002.parquet")
    assert [gold.answers for gold in load_dataset("mine").test] == [(0,), (1,)]
    Path("mine/data/test-00001-of-00002.parquet").unlink()
    with pytest.raises(UserError, match="has 2 files, and 1 are here"):
        load_dataset("mine")


def test_valid_test_overlap_is_logged(caplog):
    write_lines("mine/valid.jsonl", [{"text": "Bo has 3 figs. How many?", "answer": 3}])
    write_lines("mine/test.jsonl", [{"text": "bo has 3 figs , how many", "answer": 3}])
    load_dataset("mine")
    assert "the same text is in valid and test: test-1 (valid: valid-1)" in caplog.text


@pytest.mark.parametrize(
    ("name", "count", "answer"),
    [
        ("cmath_dev.jsonl", 600, Fraction(1, 72)),
        ("gsmhardv2.jsonl", 1319, Fraction("2.0107e-06")),
        ("mgsm_zh.tsv", 250, 2125),
    ],
)
def test_unmodified_published_files(custom_data, name, count, answer):
    Path("mine").mkdir()
    shutil.copy(custom_data / name, f"mine/test{Path(name).suffix}")
    test = load_dataset("mine").test
    assert len(test) == count
    assert (answer,) in [gold.answers for gold in test]
