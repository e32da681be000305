"""Which problem a record answers: by its text, its id or its position."""

import json
import re
from pathlib import Path

import pytest

from mwp_harness import UserError, score
from support import write_lines

COMMAND = "score r.jsonl --dataset demo"


def format_reply(example):
    return f"The answer is {example.listed_answers[0]}."


def build_records(examples):
    return [{"id": example.problem.id, "reply": format_reply(example)} for example in examples]


@pytest.mark.parametrize("probe", ["numbers", "distractor", "no-question", "shuffled"])
@pytest.mark.parametrize(("field", "template"), [("question", "{}"), ("prompt", "Q: {}\nA:")])
def test_texts_of_probe_are_refused_by_name(mwp, probe, field, template):
    exported = map(json.loads, mwp("export demo --probe", probe).splitlines())
    records = [
        {"id": record["id"], field: template.format(record["text"]), "reply": record["answer"][0]}
        for record in exported
    ]
    write_lines("r.jsonl", records)
    assert f"--dataset demo --probe {probe}." in mwp.expect_error(COMMAND)
    assert mwp.json(COMMAND, "--probe", probe)["answer_correct"] == len(records)


def test_prompt_from_other_data_is_refused(mwp, demo):
    pairs = zip(build_records(demo.test), demo.valid, strict=False)
    write_lines("r.jsonl", (record | {"prompt": other.problem.text} for record, other in pairs))
    assert "the problems of --dataset demo --split valid" in mwp.expect_error(COMMAND)
    write_lines("r.jsonl", [build_records(demo.test)[0] | {"prompt": "Bo has 3 figs. How many?"}])
    assert "--field prompt=" in mwp.expect_error(COMMAND)
    assert mwp.json(COMMAND, "--field prompt=")["answer_correct"] == 1


def test_other_wording_is_accepted_but_other_numbers_are_not(demo):
    first, second = records = build_records(demo.test[:2])
    text = demo.test[0].problem.text
    write_lines("r.jsonl", [first | {"question": text.replace("一共", "总共")}, second])
    assert score("r.jsonl", demo, limit=2).accuracy == 1
    write_lines("r.jsonl", (record | {"prompt": "Solve it in 2 steps."} for record in records))
    assert score("r.jsonl", demo, limit=2).accuracy == 1
    write_lines("r.jsonl", [first | {"question": re.sub(r"\d+", r"1\g<0>", text, count=1)}, second])
    with pytest.raises(UserError, match="not that of the id"):
        score("r.jsonl", demo)


@pytest.mark.parametrize(
    "serialize",
    [
        lambda values: "\n".join(values),
        lambda values: "\r\n".join(values) + "\r\n\r\n",
        lambda values: "prediction\n" + "\n".join(values),
        lambda values: "".join(json.dumps(f"Hm.\nAnswer: {value}") + "\n" for value in values),
        lambda values: "".join(f"So, the answer is {value}.\n" for value in values),
        lambda values: "".join(json.dumps({"output": value}) + "\n" for value in values),
        lambda values: "".join(json.dumps(["+", value, "0"]) + "\n" for value in values),
        json.dumps,
    ],
    ids=range(8),
)
def test_in_order(mwp, demo, serialize):
    values = [example.listed_answers[0] for example in demo.test]
    Path("r.jsonl").write_text(serialize(values))
    assert mwp.json(COMMAND, "--in-order")["answer_correct"] == 200
    Path("r.jsonl").write_text(serialize([*values, "1"]))
    assert "200 problems, but there are 201" in mwp.expect_error(COMMAND, "--in-order")
    Path("r.jsonl").write_text(serialize(values[:10]))
    assert "200 problems, but there are 10" in mwp.expect_error(COMMAND, "--in-order")
    assert mwp.json(COMMAND, "--in-order --limit 10")["answer_correct"] == 10


def test_in_order_keeps_blank_lines_and_checks_ids(mwp, demo):
    Path("r.jsonl").write_text(f"\n{demo.test[1].equation}\n\n")
    assert "--in-order" in mwp.expect_error(COMMAND)
    result = score("r.jsonl", demo, in_order=True, limit=3)
    assert [row.verdict for row in result.rows] == ["missing", "correct", "missing"]
    write_lines("r.jsonl", build_records(demo.test)[::-1])
    assert "ids, in another order" in mwp.expect_error(COMMAND, "--in-order")


def test_limit_gives_signature_of_limited_run(mwp, demo):
    write_lines("r.jsonl", build_records(demo.test[:50]))
    summary = mwp.json(COMMAND, "--limit 10")
    assert (summary["n"], summary["answer_correct"]) == (10, 10)
    assert summary["signature"] == mwp.json("run majority demo --limit 10 --out a")["signature"]
    mwp("run majority demo --out b")
    assert mwp.json("score b --limit 10")["signature"] == summary["signature"]
    assert mwp.json("compare b r.jsonl --limit 10")["n"] == 10


def test_shards(mwp, demo):
    for index in range(20):
        write_lines(f"out/part{index}.jsonl", build_records(demo.test[10 * index :][:10]))
    Path("out/README.md").write_text("Notes")
    assert mwp.json("score out --dataset demo --in-order")["answer_correct"] == 200
    assert mwp.json("score out/part3.jsonl out/part7.jsonl --dataset demo")["answer_correct"] == 20
    assert "not shards" in mwp.expect_error("score out out --dataset demo")
    Path("empty").mkdir()
    assert "neither a run nor a file" in mwp.expect_error("score empty --dataset demo")


@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.parametrize("sample_count", [1, 3])
def test_failed_request_is_one_missing_reply(demo, sample_count, has_id):
    records = build_records(demo.test[:4]) * sample_count
    records[0] = {"error": "timeout"} | ({"id": records[0]["id"]} if has_id else {})
    result = score(write_lines("r.jsonl", records), demo, limit=4)
    assert result.accuracy == pytest.approx(1 - 1 / len(records))


def test_retried_request_counts_once(demo):
    records = build_records(demo.test[:4])
    write_lines("r.jsonl", [{"id": records[0]["id"], "error": "timeout"}, *records])
    assert score("r.jsonl", demo, limit=4).accuracy == 1
