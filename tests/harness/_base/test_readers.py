"""Variants of a file give the clean file's score, or an error with the file, line and cause."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwp_harness import Dataset, UserError, score
from mwp_harness._base.text import MAX_FILE_BYTES, read_text
from support import example

DATASET = Dataset(
    "mine",
    "standard",
    [],
    [],
    [example("有3个和4个", "3*4", "12", id="1"), example("有3个和4个", "3/4", "0.75", id="2")],
)
RECORDS = [{"id": 1, "prediction": ["*", "n0", "n1"]}, {"id": "2", "prediction": "3÷4"}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
TABLE = "id,prediction\n1,* n0 n1\n2,3÷4\n"


def score_content(content):
    Path("p.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    return score("p.txt", DATASET)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.replace('"id"', '"ID"'),
        *(LINES.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        "| id | prediction |\n|---|---|\n| 1 | * n0 n1 |\n| 2 | 3÷4 |\n",
        TABLE + "Total,15\n",
        json.dumps({"model": "m", "results": RECORDS}),
        TABLE,
        f"```json\n{LINES}```\n",
        f"\n```\n{TABLE}```",
        LINES.encode("utf-32"),
        *(TABLE.replace(",", separator) for separator in ("\t", ";", "|", ", ")),
        *(TABLE.replace("\n", end) for end in ("\r\n", "\r", ",,\n,,,\n")),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("我的预测\n\n" + TABLE).encode("gbk"),
        "sep=;\n" + TABLE.replace(",", ";"),
        ",Prediction, ID ,note\n0,３×４,1.0,a\n1,（３／４）,２,b\n",
        "id,prediction\n1,\"['*', 'n0', 'n1']\"\n2,x=3/4\n",
    ],
    ids=lambda content: "",
)
def test_variants_score_like_clean_file(content):
    assert [(row.verdict, row.exact) for row in score_content(content).rows] == [
        ("correct", True)
    ] * 2


@pytest.mark.parametrize("sign", "×÷")
@pytest.mark.parametrize("rows", [1, 2, 30])
def test_gbk_operators_are_decoded_or_refused(sign, rows):
    text = "id,prediction\n" + f"1,3{sign}4\n" * rows
    Path("p.txt").write_bytes(text.encode("gbk"))
    with suppress(UserError):
        assert score("p.txt", DATASET, vote=True).rows[0].prediction in ("3×4", "3/4")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Tom’s 3 figs cost £4 at the café.", "cp1252"), ("小明有3個蘋果，還剩幾個？", "big5")],
)
def test_legacy_encodings(text, encoding):
    Path("p.txt").write_bytes(f"text,answer\n{text},3\n".encode(encoding))
    assert text in read_text(Path("p.txt"))


def test_decimal_comma():
    assert score_content("id;prediction\n1;12\n2;0,75\n").accuracy == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "p.txt: the file is empty"),
        (f"Here it is:\n```json\n{LINES}```", "p.txt, line 2: a markdown fence"),
        ('{"id": 1, "id": 2, "prediction": 3}', "p.txt, line 1: 'id' appears twice"),
        ("[]", "p.txt: the file has no predictions"),
        (LINES + '{"id": 3,\n', "p.txt, line 3: not valid JSON"),
        (json.dumps(RECORDS)[:-1], "p.txt, line 1: the JSON array does not end"),
        (LINES + '{"id": 3}', "p.txt, line 3: the record has no 'prediction'"),
        (LINES + LINES, "p.txt, line 3: the id '1' appears twice"),
        (TABLE + "9,1", "p.txt, line 4: the id '9' is not in the test split"),
        ("id,prediction\n7,1\n8,1\n9,1", "looks like another split"),
        ("id,answer\n1,2", "p.txt, line 1: neither JSON nor a table with the headings"),
        ("id,prediction\n1,0,75", "p.txt, line 2: 3 cells under 2 headings"),
        ("id;prediction\n1;1,250", "p.txt, line 2: the comma in '1,250' may mark"),
        ("id,prediction\n2,3月4日", "p.txt, line 2: '3月4日' is a date"),
        ('id,prediction\n1,"2\n2,3', "p.txt, line 2: not valid CSV"),
        (b"id,prediction\n1,\xff\xff", "p.txt, line 2: not UTF-8"),
        (
            "id,prediction\n1,（3+4）".encode("gbk"),
            "p.txt, line 2: not UTF-8, and its encoding may be GBK",
        ),
        ("id;prediction\n1;15.000", "p.txt, line 2: the point in '15.000' may mark"),
        ("id;prediction\n1;15.000\n2;0,5\n3;0.5", "p.txt, line 2: the point in '15.000' may"),
        ('id,prediction\n1,"6,4"', "p.txt, line 2: the comma in '6,4' may mark decimals or a list"),
        ("id,prediction\n1,(4.5)", "line 2: '(4.5)' may be a negative number"),
        ("id,prediction\n1,2024-03-04", "is a date"),
        ("id,prediction\n1,1.23457E+11", "a spreadsheet has rounded"),
        (b"PAR1", "p.txt: not a complete Parquet file"),
        (b"PK\x03\x04", "p.txt: a workbook"),
        ("[" * 100_000, "nested too deeply"),
        (TABLE + "3," + "1" * 100_000, "p.txt, line 4: a record past the limit"),
        (json.dumps({"id": "1" * 100_000, "reply": "1"}), "p.txt, line 1: a record past the limit"),
    ],
    ids=lambda value: "",
)
def test_invalid_file_error_has_location(content, message):
    with pytest.raises(UserError) as error:
        score_content(content)
    assert message in str(error.value)


def test_oversized_file_is_refused_before_reading():
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="larger than the limit of 256 MiB"):
        score("huge.jsonl", DATASET)


@given(st.sampled_from([LINES, TABLE]), st.integers(0, 80), st.binary(max_size=6))
def test_corrupt_file_is_scored_or_refused(content, offset, noise):
    try:
        assert (
            len(score_content(content.encode()[:offset] + noise + content.encode()[offset:]).rows)
            == 2
        )
    except UserError as error:
        assert str(error).startswith("p.txt")


@given(
    st.text("0123456789×÷（）²+\n,小红有个苹果é’", min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_detected_as_gbk(text, encoding):
    Path("p.txt").write_bytes(text.encode(encoding))
    assert read_text(Path("p.txt")) == text
