"""Which field of a record is graded, and how its cell is parsed."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from mwp_harness import Dataset, UserError, load_dataset, score
from mwp_harness.expressions.printing import to_prefix
from support import example, write_lines

SYSTEM = example("和是86，差是74", "x+y=86; x-y=74", "80", "6")
CIRCLE = example("直径是5", "3.14*5", "15.7")


def build_dataset(*examples):
    return Dataset("custom", "standard", [], [], list(examples))


def score_records(records, dataset, **options):
    return score(write_lines("p.jsonl", records), dataset, **options)


@pytest.mark.parametrize(
    ("gold", "prediction", "verdict", "exact"),
    [
        (SYSTEM, [80, 6], "correct", None),
        (SYSTEM, ["6", "80.0"], "correct", None),
        (SYSTEM, [80, 7], "wrong_value", None),
        (SYSTEM, [80, 6, 7], "wrong_value", None),
        (SYSTEM, "x=80, y=6", "correct", False),
        (SYSTEM, "x+y=86,x-y=74", "correct", True),
        (SYSTEM, "x+y=86\nx-y=74\n", "correct", True),
        (SYSTEM, "x+y=86; x-y=74;", "correct", True),
        (SYSTEM, ["x+y=86", "x-y=74"], "correct", True),
        (SYSTEM, "x + y = n0 SEP x - y = n1", "correct", True),
        (SYSTEM, "SEP = + x y n0 = - x y n1", "correct", True),
        (SYSTEM, ["<BRG>", "=", "+", "x", "y", "n0", "=", "-", "x", "y", "n1"], "correct", True),
        (SYSTEM, ["= + x y n0", "= - x y n1"], "correct", True),
        (CIRCLE, "* PI 5", "correct", True),
        (CIRCLE, "π*n0", "correct", True),
        (CIRCLE, [15.7], "correct", None),
        (CIRCLE, ["15.7", "3"], "unparsable", False),
        (CIRCLE, [15.7, 15.7], "unparsable", False),
    ],
)
def test_notations_of_other_solvers(gold, prediction, verdict, exact):
    records = [{"id": 1, "prediction": prediction}]
    pd.DataFrame(records).to_csv("p.csv", index=False)
    for predictions in ({1: prediction}, write_lines("p.jsonl", records), "p.csv"):
        (row,) = score(predictions, build_dataset(gold)).rows
        assert (row.verdict, row.exact) == (verdict, exact)


def test_cm17k_answers_and_equations(real):
    dataset = real("cm17k")

    def count_correct(predict):
        predictions = {example.problem.id: predict(example) for example in dataset.test}
        return score(predictions, dataset).summary()["answer_correct"]

    assert count_correct(lambda gold: list(map(float, gold.listed_answers))) == 1704
    assert count_correct(lambda gold: gold.equation.split(";")) == 1635
    assert count_correct(lambda gold: " ".join(to_prefix(gold.tree)).replace(";", "SEP")) == 1635


def test_slots_from_n1_are_refused(demo):
    predictions = {
        gold.problem.id: gold.template.replace("n2", "n3").replace("n1", "n2").replace("n0", "n1")
        for gold in demo.test[:9]
    }
    with pytest.raises(UserError, match="slots appear to start at n1"):
        score(predictions, demo)
    assert score({demo.test[0].problem.id: "n1*n1"}, demo).accuracy == 0


@pytest.mark.parametrize(
    ("reference", "output"),
    [("output", "model_output"), ("response", "generated_text"), ("output", "predict")],
)
def test_two_candidate_fields_are_both_named(reference, output):
    records = [{"id": 1, reference: "So #### 15.7", output: "The answer is 3."}]
    with pytest.raises(UserError, match=f"--field reply={reference} or --field \\w+={output}"):
        score_records(records, build_dataset(CIRCLE))
    assert score_records(records, build_dataset(CIRCLE), fields={"reply": output}).accuracy == 0


def test_reference_beside_unknown_field_is_refused():
    golds = [replace(example("多少？", "", "7", id=key), solution="3+4=7.") for key in "abc"]
    records = [{"id": key, "output": "3+4=7.\n#### 7", "my_model": "It is 1."} for key in "abc"]
    with pytest.raises(UserError, match=r"'output' holds .* reference solutions.*\(my_model\)"):
        score_records(records, build_dataset(*golds))
    assert score_records(records, build_dataset(*golds), fields={"reply": "output"}).accuracy == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"response": "It is 15.7.", "choices": ["1", "2"]},
        {"response": "It is 15.7.", "choices": [{"label": "A", "text": "1"}]},
        {"response": "It is 15.7.", "output": "It is 15.7."},
        {"response": "It is 15.7.", "custom_id": "1"},
        {"prediction": "So the answer is 15.7."},
        {"output": "* 3.14 n0"},
        {"response": "3.14 * 5 = 15.7"},
    ],
    ids=str,
)
def test_output_field_is_recognized(fields):
    assert score_records([{"id": 1} | fields], build_dataset(CIRCLE)).accuracy == 1


@pytest.mark.parametrize("container", [list, np.array, json.dumps])
def test_list_of_replies_in_csv_cell(container):
    replies = ["It's 15.7, so\nAnswer: 15.7", "Answer: 3", r'"\boxed{15.7}"']
    cell = np.array(replies, dtype=object) if container is np.array else container(replies)
    pd.DataFrame({"id": [1], "reply": [cell]}).to_csv("p.csv")
    assert score("p.csv", build_dataset(CIRCLE)).accuracy == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("=3.14*5", r"formula with no stored value \(cell B2\)"),
        ("#DIV/0!", "error value, #DIV/0!"),
        (pd.Timestamp("2024-03-04").date(), "a date or a time, 2024-03-04"),
    ],
)
def test_invalid_workbook_cell_is_refused_only_if_read(cell, cause):
    def write_workbook(*rows):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save("p.xlsx")
        return "p.xlsx"

    dataset = build_dataset(CIRCLE)
    with pytest.raises(UserError, match=f"line 2: 'prediction' is .*{cause}"):
        score(write_workbook(["id", "prediction"], [1, cell]), dataset)
    with pytest.raises(UserError, match=f"line 2: 'equation' is .*{cause}"):
        load_dataset(write_workbook(["text", "equation", "answer"], ["How many?", cell, 1]))
    assert score(write_workbook(["id", "note", "prediction"], [1, cell, 15.7]), dataset).accuracy


def test_parquet_float32_and_unread_timestamp():
    columns = {
        "text": ["How many?"],
        "answer": pa.array([70000.1], pa.float32()),
        "created": pa.array([2**60], pa.timestamp("us")),
    }
    parquet.write_table(pa.table(columns), "test.parquet")
    assert score({"test-1": 70000.1}, load_dataset("test.parquet")).accuracy == 1


def test_control_characters_are_named():
    Path("p.csv").write_text("id,reply\n1,\x1b[0m3\x01\x02\n")
    with pytest.raises(UserError, match=r"line 2: the control character U\+001B"):
        score("p.csv", build_dataset(CIRCLE))


def test_one_misdecoded_operator_is_refused(demo):
    rows = [f"{gold.problem.id},{gold.equation}\n" for gold in demo.test[:20]]
    content = "id,prediction\n" + "".join(rows).replace("*", "×", 1)
    Path("p.csv").write_bytes(content.encode("gbk"))
    with pytest.raises(UserError, match="line 5: not UTF-8, and its encoding may be GBK"):
        score("p.csv", demo)
