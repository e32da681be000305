"""The same predictions, golds and replies get the same verdicts in every container."""

import csv
import io
import json
import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import example as with_example
from hypothesis import given, settings
from hypothesis import strategies as st

from mwp_harness import Dataset, UserError, load_dataset, score
from mwp_harness.expressions.limits import ExpressionError
from mwp_harness.expressions.parsing import parse
from mwp_harness.expressions.printing import to_infix
from mwp_harness.expressions.values import evaluate
from support import example, read_lines, write_lines

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "gbk", "big5", "cp1252")
DELIMITERS = ",;\t|"
AMBIGUITY = re.compile(r"line \d+: .*(may mark|is a date|may be GBK)")


def write_containers(records, encodings):
    """Yield the path of `records` in each container. CSV is written in each of `encodings`."""
    yield write_lines("file.jsonl", records)
    Path("file.json").write_text(json.dumps(records, indent=1))
    yield Path("file.json")
    pd.DataFrame(records).to_parquet("file.parquet")
    yield Path("file.parquet")
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append([str(cell) if isinstance(cell, list) else cell for cell in row])
    workbook.save("file.xlsx")
    yield Path("file.xlsx")
    for delimiter in DELIMITERS:
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=delimiter).writerows(rows)
        contents = {}  # a dict, since several encodings give the same bytes
        for encoding in encodings:
            with suppress(UnicodeEncodeError):
                contents[buffer.getvalue().encode(encoding)] = None
        for content in contents:
            Path("file.csv").write_bytes(content)
            yield Path("file.csv")


def get_verdicts(result):
    return [(row.id, row.verdict, row.exact) for row in result.rows]


def assert_same_or_refused(records, read_file, expected):
    for path in write_containers(records, ENCODINGS):
        try:
            assert read_file(path) == expected, path.read_bytes()
        except UserError as error:
            assert path.suffix in (".csv", ".xlsx"), error
            assert AMBIGUITY.search(str(error))


numerals = st.one_of(
    st.integers(1, 9999).map(str),
    st.sampled_from(["100", "750", "3000", "2000", "0.5", "3.14", "1.125", "12.500", "25%"]),
)
prefix_tokens = st.recursive(
    numerals.map(lambda numeral: [numeral]),
    lambda operands: st.tuples(st.sampled_from("+-*/"), operands, operands).map(
        lambda node: [node[0], *node[1], *node[2]]
    ),
    max_leaves=4,
)


def compute_value(tokens):
    try:
        value = evaluate(parse(tokens))
    except ExpressionError:
        return "0"
    return f"{Decimal(value.numerator) / value.denominator:f}"


NOTATIONS = {
    "tokens": list,
    "prefix": " ".join,
    "infix": lambda tokens: to_infix(parse(tokens)),
    "signs": lambda tokens: to_infix(parse(tokens)).replace("*", "×").replace("/", "÷"),
    "values": compute_value,
    "numbers": lambda tokens: float(compute_value(tokens)),
}


def build_dataset(expressions):
    """Every second problem has another answer than its expression's value."""
    examples = [
        example(
            "多少？", " ".join(tokens), "7" if index % 2 else compute_value(tokens), id=f"p{index}"
        )
        for index, tokens in enumerate(expressions)
    ]
    return Dataset("custom", "standard", [], [], examples)


@pytest.mark.parametrize("notation", NOTATIONS)
@settings(max_examples=6)
@given(st.lists(prefix_tokens, min_size=1, max_size=6))
@with_example([["/", "-", "3000", "750", "15"], ["7"], ["-", "500", "300"], ["*", "1.125", "100"]])
def test_predictions(notation, expressions):
    dataset = build_dataset(expressions)
    predictions = {f"p{i}": NOTATIONS[notation](tokens) for i, tokens in enumerate(expressions)}
    records = [{"id": key, "prediction": value} for key, value in predictions.items()]
    expected = get_verdicts(score(predictions, dataset))
    assert_same_or_refused(records, lambda path: get_verdicts(score(path, dataset)), expected)


@pytest.mark.parametrize("notation", ["tokens", "prefix", "infix"])
@pytest.mark.parametrize("answer_format", ["{}", "So 1+2=3.\n#### {}"])
@settings(max_examples=3)
@given(st.lists(prefix_tokens, min_size=1, max_size=6))
def test_golds(notation, answer_format, expressions):
    records = [
        {
            "text": "How many figs are left?",
            "equation": NOTATIONS[notation](tokens),
            "answer": answer_format.format(compute_value(tokens)),
        }
        for tokens in expressions
    ]

    def read_golds(path):
        return [(example.tree, example.answers) for example in load_dataset(path).test]

    expected = [(parse(tokens), (Decimal(compute_value(tokens)),)) for tokens in expressions]
    assert_same_or_refused(records, read_golds, expected)


@pytest.mark.parametrize("sample_count", [1, 3])
@pytest.mark.parametrize("field", ["reply", "prediction"])
@settings(max_examples=3)
@given(st.lists(prefix_tokens, min_size=1, max_size=6))
def test_replies(field, sample_count, expressions):
    dataset, replies = build_dataset(expressions), {}
    for index, tokens in enumerate(expressions):
        text = f'It\'s "1,250"; a|b,\t3 000 of them.\nThe answer is {compute_value(tokens)}.'
        replies[f"p{index}"] = text if sample_count == 1 else [text, "The answer is 7.", text]
    records = [{"id": key, field: value} for key, value in replies.items()]
    expected = score(replies, dataset, replies=True).summary()
    assert_same_or_refused(records, lambda path: score(path, dataset).summary(), expected)


def test_decimal_commas_in_expressions():
    expressions = [["*", "3.14", "5"], ["7"], ["-", "3.5", "2.25"]]
    Path("p.csv").write_text("id;prediction\np0;3,14*5\np1;7\np2;- 3,5 2,25\n")
    assert score("p.csv", build_dataset(expressions)).accuracy == 1


@pytest.mark.parametrize(
    ("system", "notation", "correct_count"),
    [
        ("gts", "prefix", 745),
        ("graph2tree", "infix", 775),
        ("tsnmd", "tokens", 767),
        ("gpt35", None, 604),
    ],
)
def test_published_predictions_are_never_refused(
    real, outside_predictions, system, notation, correct_count
):
    dataset = replace(real("math23k"), train=[])  # the breakdowns by template are slow
    records = read_lines(outside_predictions / f"math23k_{system}.jsonl")
    for record in records if notation else ():
        record["prediction"] = NOTATIONS[notation](record["prediction"])
    expected = score({record["id"]: record["prediction"] for record in records}, dataset)
    assert expected.summary()["answer_correct"] == correct_count
    for path in write_containers(records, ["utf-16"]):
        assert get_verdicts(score(path, dataset)) == get_verdicts(expected), path
