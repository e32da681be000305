import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from mwp_harness import UserError, load_dataset
from mwp_harness.scoring.grading import covers_answers
from support import MWP, example, read_lines, run_program, write_dataset, write_gold, write_lines

HEADER = "id,text,equation,answer\n"


@pytest.fixture
def directory(demo):
    return write_dataset("mine", train=demo.train[:60], valid=demo.valid[:9], test=demo.test[:15])


def test_directory_is_accepted_as_dataset(mwp, directory):
    summary = mwp.json("run retrieval", directory, "--out run")
    assert summary["answer_correct"] >= 14
    assert (
        mwp.json("score run/predictions.jsonl --dataset mine")["signature"] == summary["signature"]
    )
    mwp("submit run")
    assert "Retrieval" in Path("leaderboards/mine.md").read_text("utf-8")


def test_export_round_trip(mwp, demo):
    for split in ("train", "test"):
        mwp(f"export demo --split {split} --out copy/{split}.jsonl")
    for copied, original in zip(load_dataset("copy").test, demo.test, strict=True):
        assert (copied.problem, copied.tree) == (original.problem, original.tree)
        assert copied.answers == original.answers


def test_spreadsheet_with_equation_system(directory):
    (directory / "test.jsonl").unlink()
    table = "题目\r\nQuestion\tEquation\tAns\r\n和是10，差是2\tx+y=10;x-y=2\t6;4\r\n\t\t\r\n"
    (directory / "TEST.tsv").write_bytes(table.encode("gbk"))
    (loaded,) = load_dataset(directory).test
    assert (loaded.problem.id, loaded.answers, loaded.template) == (
        "test-1",
        (6, 4),
        "x+y=n0;x-y=n1",
    )


def test_segmented_text_keeps_its_words():
    one = example("商店 有 3 个 篮球", "3", "3")
    dataset = load_dataset(write_dataset("mine", train=[one], test=[one]))
    assert dataset.test[0].problem.tokens == ("商店", "有", "3", "个", "篮球")


def test_overlap_and_flags_are_logged(caplog):
    train = [example("有3个", "3", "3", id="a"), example("有4个", "4+", "4", id="b")]
    test = [example("有5个", "5", "5", id="a"), example("有4个", "4", "4", id="c")]
    load_dataset(write_dataset("mine", train=train, test=test))
    assert "the same id is in train and test: a." in caplog.text
    assert "the same text is in train and test: c (train: b)." in caplog.text
    assert "train.jsonl, line 2: id b is flagged: unreadable equation" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,,3,3", "test.csv, line 2: the text is empty"),
        (f"1,{'有' * 2001},3,3", "test.csv, line 2: a text past the limit"),
        ("", "test.csv: the file has no records"),
    ],
    ids=range(3),
)
def test_refusals(mwp, directory, rows, message):
    (directory / "test.csv").write_text(HEADER + rows, "utf-8")
    assert "both test.csv and test.jsonl" in mwp.expect_error("audit", directory)
    (directory / "test.jsonl").unlink()
    assert message in mwp.expect_error("audit", directory)


def test_ascii_locale():
    text = "小红有3个🍎，又买2个"
    write_dataset(
        "mine", train=[example(text, "3+2", "5")], test=[example(text, "3+2", "5", id="🍎")]
    )
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    def run_mwp(*words):
        return run_program(*MWP, *words, env=ascii_only)

    assert text in run_mwp("export", "mine", "--split", "test")
    assert "Right: 1 of 1." in run_mwp("run", "majority", "mine", "--out", "run")
    assert read_lines("run/predictions.jsonl")[0]["id"] == "🍎"
    assert "Answer: 5" in run_mwp("solve", "run", text)
    assert "Wrote" in run_mwp("submit", "run")


def load_record(record, **overrides):
    write_lines("mine/test.jsonl", [record | overrides])
    return load_dataset("mine").test[0]


FULL_TEXT = "Bo has 3 figs. He gets 4 more. How many now?"
MASKED_TEXT = "Bo has number0 figs. He gets number1 more. How many now?"


@pytest.mark.parametrize(
    "record",
    [
        {
            "Body": FULL_TEXT[:30],
            "Question": FULL_TEXT[31:],
            "Equation": "( 3.0 + 4.0 )",
            "Answer": 7.0,
        },
        {"context": FULL_TEXT[:30], "question": FULL_TEXT[31:], "equation": "3+4", "answer": "7"},
        {"text": FULL_TEXT[:30], "question": FULL_TEXT[31:], "equation": ["+", 3, 4], "answer": 7},
        {
            "Body": FULL_TEXT[:30],
            "Question": FULL_TEXT,
            "equation": "3+4",
            "answer": "So 3+4=7.\n#### 7",
        },
        {
            "Question": MASKED_TEXT,
            "Numbers": "3.0 4.0",
            "Equation": "+ number0 number1",
            "Answer": "7.0",
        },
        {
            "Body": MASKED_TEXT[:42],
            "Question": MASKED_TEXT[43:],
            "Numbers": [3, 4],
            "Equation": "+ n0 n1",
            "ans": 7,
        },
    ],
    ids=range(6),
)
def test_layouts_keep_all_parts(record, caplog):
    loaded = load_record(record)
    assert (loaded.problem.text, loaded.problem.values, loaded.template) == (
        FULL_TEXT,
        [3, 4],
        "(n0+n1)" if "(" in str(record) else "n0+n1",
    )
    assert (loaded.answers, loaded.gold_values, caplog.text) == ((7,), (7,), "")


@pytest.mark.parametrize("extra", ["hint", "problem", "ans"])
def test_unread_field_is_logged(caplog, extra):
    load_record({"text": FULL_TEXT, "answer": "#### 1,250", extra: "8"})
    assert f"test.jsonl, line 1: the field {extra!r} is not read" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "the record has no 'numbers'"),
        ({"numbers": "3"}, "must name each of its 1 numbers once"),
        ({"numbers": "3 four"}, "'four' is not a number"),
        ({"text": FULL_TEXT, "equation": {"a": 1}}, "a text must be a string"),
    ],
)
def test_inconsistent_record_is_refused(change, message):
    with pytest.raises(UserError, match=f"test.jsonl, line 1: .*{message}"):
        load_record({"text": MASKED_TEXT, "answer": 7}, **change)


def test_unread_file_is_logged(caplog):
    write_lines("mine/train_part2.jsonl", [])
    load_record({"text": FULL_TEXT, "answer": 7})
    assert "train_part2.jsonl is not read" in caplog.text


def test_records_without_equations(mwp, demo):
    bare = [replace(gold, equation="") for gold in demo.test[:10]]
    write_dataset("mine", test=bare)
    write_gold("p.jsonl", demo.test[:8])
    summary = mwp.json("score p.jsonl --dataset mine")
    assert (summary["answer_correct"], summary["equation_correct"], summary["breakdowns"]) == (
        8,
        None,
        {},
    )
    assert "has no train split" in mwp.expect_error("run majority mine")
    assert "Wrote" in mwp("submit p.jsonl --dataset mine --name a")
    assert "Wrote" in mwp("report")

    write_dataset("mine", test=bare[:5] + demo.test[5:10])
    summary = mwp.json("score p.jsonl --dataset mine")
    assert (summary["equation_correct"], summary["equation_n"]) == (3, 5)
    assert sum(cell["n"] for cell in summary["breakdowns"]["tree_size"].values()) == 5
    assert re.search(r"all +10 +80\.0 \S* *\S+ +60\.0", mwp("score p.jsonl --dataset mine"))


def test_english_export_keeps_quantities(mwp, real, data_dir):
    mwp("export svamp --split train --out copy/test.jsonl --data-dir", data_dir)
    pairs = zip(load_dataset("copy").test, real("svamp").train, strict=True)
    assert all(
        (copy.problem, copy.tree) == (original.problem, original.tree) for copy, original in pairs
    )


def test_anomalous_record_is_logged(caplog):
    complete = {"body": FULL_TEXT[:30], "question": FULL_TEXT[31:], "equation": "3+4", "answer": 7}
    write_lines("mine/test.jsonl", [complete, complete | {"body": None}, complete | {"answer": 70}])
    load_dataset("mine")
    assert "test.jsonl, line 2: no body, unlike others" in caplog.text
    assert "test.jsonl, line 3: the equation does not give the answer" in caplog.text


def test_one_file_is_test_split(mwp, demo):
    write_dataset(".", test=demo.test[:10]).joinpath("test.jsonl").rename("problems.json")
    write_gold("p.jsonl", demo.test[:8])
    assert mwp.json("score p.jsonl --dataset ./problems.json")["answer_correct"] == 8
    mwp("submit p.jsonl --dataset ./problems.json --name system")
    (run,) = Path("leaderboards/runs").iterdir()
    assert mwp.json("score", run, "--show 1")["problems"][0]["answer"]
    assert mwp.json("compare p.jsonl", run)["difference"] == 0


def test_repeated_ids_are_replaced_by_positions(caplog):
    write_lines("p.jsonl", ({"id": 0, "text": f"Is it {n}?", "answer": n} for n in range(2)))
    assert [gold.problem.id for gold in load_dataset("p.jsonl").test] == ["test-1", "test-2"]
    assert "line 2: the id '0' appears twice, so the problems are numbered" in caplog.text


def test_last_record_of_type_sum_is_kept():
    Path("p.csv").write_text("text,type,answer\n4个加5个是几个？,Sum,9\n", "utf-8")
    assert load_dataset("p.csv").test[0].kind == "Sum"


@pytest.mark.parametrize("answer", ["0,75", "2,5", "6,4", "1,250"])
@pytest.mark.parametrize("template", ['{{"text": "Why?", "answer": "{}"}}', "text;answer\nWhy?;{}"])
def test_hashes_do_not_change_gold(answer, template):
    def read_answers(cell):
        Path("p.txt").write_text(template.format(cell))
        try:
            return load_dataset("p.txt").test[0].answers
        except UserError as error:
            return str(error)

    assert read_answers(f"So. #### {answer}") == read_answers(answer)


@pytest.mark.parametrize(
    ("name", "file_name"), [("ape210k", "test.ape.json"), ("math23k", "test23k_processed.json")]
)
def test_published_file_as_custom_data(real, data_dir, name, file_name):
    actual, expected = load_dataset(data_dir / name / file_name).test, real(name).test
    assert [gold.problem for gold in actual] == [gold.problem for gold in expected]
    assert all(covers_answers(a.answers, b.answers) for a, b in zip(actual, expected, strict=True))


def test_masked_numbers_are_refused():
    write_lines("p.jsonl", [{"text": "有temp_a个", "num_list": [3], "answer": 3}])
    with pytest.raises(UserError, match="line 1: the text has placeholders such as temp_a"):
        load_dataset("p.jsonl")
