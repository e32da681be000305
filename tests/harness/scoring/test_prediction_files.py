"""Scoring files of replies, through the command line and from Python."""

from pathlib import Path

import pandas as pd
import pytest

from mwp_harness import UserError, load_dataset, score
from mwp_harness._base.text import read_text
from mwp_harness.runs.store.run_files import read_run
from mwp_harness.scoring.replies.extraction import EXTRACTOR_VERSION
from support import read_lines, write_lines


def format_reply(example):
    return f"First 1+1=2. So it is $\\boxed{{{example.listed_answers[0]}}}$."


@pytest.mark.parametrize("field", ["reply", "Response", "output", "completion"])
@pytest.mark.parametrize("key", ["id", "question"])
def test_replies_by_id_or_by_question(mwp, demo, field, key):
    def get_key(problem):
        return problem.id if key == "id" else f" {problem.text[:5]} {problem.text[5:]}"

    write_lines(
        "r.jsonl",
        (
            {key: get_key(example.problem), field: format_reply(example)}
            for example in demo.test[149::-1]
        ),
    )
    summary = mwp.json("score r.jsonl --dataset demo")
    assert (summary["answer_correct"], summary["equation_correct"], summary["extractor"]) == (
        150,
        None,
        EXTRACTOR_VERSION,
    )


def test_unequal_reply_counts_require_vote(mwp, demo):
    first, second = demo.test[:2]
    correct = first.answers[0]
    lines = [
        (first, "Answer: 1"),
        (first, f"Answer: {correct}.0"),
        (first, f"Answer: {2 * correct}/2"),
    ]
    lines += [(second, ["no idea", "no idea", format_reply(second), "Answer: 1"])]
    write_lines("r.jsonl", ({"id": example.problem.id, "reply": reply} for example, reply in lines))
    assert "line 4: the id 'generated-test-1' has 4 replies, not 3" in mwp.expect_error(
        "score r.jsonl --dataset demo"
    )
    assert mwp.json("score r.jsonl --dataset demo --vote")["answer_correct"] == 2


def test_prose_predictions_are_graded_as_replies(mwp, demo):
    write_lines(
        "p.jsonl",
        ({"id": example.problem.id, "prediction": format_reply(example)} for example in demo.test),
    )
    assert mwp.json("score p.jsonl --dataset demo")["answer_correct"] == 200


@pytest.mark.parametrize("blank", ["n/a", "N/A", "none", "-", "?"])
def test_placeholder_among_bare_answers(demo, blank):
    answers = {example.problem.id: example.listed_answers[0] for example in demo.test} | {
        "generated-test-0": blank
    }
    summary = score(answers, demo).summary()
    assert (summary["answer_correct"], summary["equation_correct"]) == (199, None)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_long_reply(mwp, demo, suffix):
    record = {
        "id": "generated-test-0",
        "reply": "Let me think, 1+2=3.\n" * 20_000 + format_reply(demo.test[0]),
    }
    write_lines("r.jsonl", [record])
    pd.DataFrame([record]).to_csv("r.csv")
    assert mwp.json(f"score r.{suffix} --dataset demo")["answer_correct"] == 1


def test_submit_compare_and_python_take_replies(mwp, demo):
    replies = {
        example.problem.id: f"Secret words.\n方程：{example.equation}\n{format_reply(example)}"
        for example in demo.test[:150]
    }
    assert score(replies, demo, replies=True).summary()["equation_correct"] >= 140
    write_lines("r.jsonl", ({"id": key, "reply": reply} for key, reply in replies.items()))
    mwp("submit r.jsonl --dataset demo --name model --credit Someone")
    (run,) = Path("leaderboards/runs").iterdir()
    assert not any("Secret" in read_text(path) for path in run.iterdir())
    assert read_run(run).record.extractor == EXTRACTOR_VERSION
    assert "may have seen the test set; credit: Someone" in Path("leaderboards/demo.md").read_text(
        "utf-8"
    )
    assert mwp.json("compare", run, "r.jsonl")["difference"] == 0
    assert mwp.json("score", run / "predictions.jsonl", "--dataset demo")["answer_correct"] == 150
    assert "up to date" in mwp("leaderboard --check --rescore")


@pytest.mark.parametrize(
    ("name", "correct"),
    [
        ("gsm8k_gpt3_6b_finetuned.jsonl", 286),
        ("gsm8k_gpt3_175b_finetuned.jsonl", 458),
        ("gsm8k_gpt3_175b_verifier.jsonl", 742),
        # These differ from their sources' counts; docs/language-models.md says why.
        ("gsm8k_tora70b.jsonl", 1113),
        ("gsm8k_davinci002_cot.jsonl", 578),
        ("svamp_davinci002_cot.jsonl", 632),
        ("gsm8k_gpt4.jsonl", 1239),
        ("gsm8k_gpt4o_json.json", 1269),
        ("gsm8k_zh_qwen32b_sft.jsonl", 1042),
        ("math23k_glm4_free.json", 893),
        ("math23k_glm4_marked.jsonl", 909),
        ("gsm8k_deepseek_flash.jsonl", 1249),
        ("svamp_opencompass", 665),
        ("math23k_gpt35_in_order.txt", 662),
        ("ape210k_gpt4_code.jsonl", 343),
    ],
)
def test_published_replies(real, data_dir, outside_replies, name, correct):
    dataset_name = name.partition("_")[0]
    data = (
        load_dataset(dataset_name, "original", data_dir=data_dir)
        if dataset_name == "svamp"
        else real(dataset_name)
    )
    result = score(outside_replies / name, data, in_order="in_order" in name)
    assert result.summary()["answer_correct"] == correct


def test_published_programs(custom_data):
    lines = read_lines(custom_data / "gsmhardv2.jsonl")[:200]
    write_lines("hard/test.jsonl", lines)
    programs = {f"test-{k}": line["code"] for k, line in enumerate(lines, 1)}
    assert score(programs, load_dataset("hard"), replies=True).accuracy > 0.99


def test_field_option_for_unknown_format(mwp, demo):
    write_lines(
        "r.jsonl",
        (
            {"id": example.problem.id, "result": {"Text": format_reply(example)}}
            for example in demo.test
        ),
    )
    command = "score r.jsonl --dataset demo"
    assert "Its fields are id, result.Text" in mwp.expect_error(command)
    assert "no 'result.txt'" in mwp.expect_error(command, "--field reply=result.txt")
    assert "JMESPath" in mwp.expect_error(command, "--field reply=result..")
    assert mwp.json(command, "--field reply=result.Text")["answer_correct"] == 200
    pd.DataFrame({"Key": ["generated-test-0"], "My Text": [format_reply(demo.test[0])]}).to_csv(
        "r.csv"
    )
    assert score("r.csv", demo, fields={"id": "key", "reply": "my text"}).accuracy == 1 / 200


def test_question_takes_precedence_over_id(mwp, demo, caplog):
    lines = [
        {"id": f"generated-test-{k}", "reply": format_reply(example)}
        for k, example in enumerate(demo.test, 1)
    ]
    write_lines("r.jsonl", lines[:50])
    assert "the ids look shifted by one" in mwp.expect_error("score r.jsonl --dataset demo")
    write_lines("r.jsonl", lines[:180])
    assert "shifted by one" in mwp.expect_error("score r.jsonl --dataset demo")
    write_lines(
        "r.jsonl",
        (
            line | {"question": example.problem.text}
            for line, example in zip(lines, demo.test, strict=True)
        ),
    )
    assert mwp.json("score r.jsonl --dataset demo")["answer_correct"] == 200
    assert "matched by the question" in caplog.text
    write_lines("r.jsonl", [lines[0] | {"question": "Bo has 3 figs. How many?"}])
    assert "which is not that of the id" in mwp.expect_error("score r.jsonl --dataset demo")
    assert mwp.json("score r.jsonl --dataset demo --field question=")["answered"] == 1
    write_lines("r.jsonl", [lines[0] | {"text": "Whatever the tool logged."}])
    assert mwp.json("score r.jsonl --dataset demo")["answered"] == 1


def test_mean_majority_and_pass_at_k(mwp, demo):
    def build_replies(index, example):
        return [
            format_reply(example) if k < (3 if index % 2 else 1) else "Answer: 0.123"
            for k in range(4)
        ]

    write_lines(
        "r.jsonl",
        (
            {"id": example.problem.id, "reply": build_replies(index, example)}
            for index, example in enumerate(demo.test)
        ),
    )
    summary = mwp.json("score r.jsonl --dataset demo")
    assert summary["answer_correct"] == 100
    assert summary["samples"] == {
        "k": 4,
        "mean": 0.5,
        "majority": 0.5,
        "pass": {"1": 0.5, "2": 0.75, "4": 1},
    }
    assert "pass@2 75.0" in mwp("score r.jsonl --dataset demo")
    assert mwp("submit r.jsonl --dataset demo --name model").count("Stored") == 4
    assert mwp.json("compare r.jsonl r.jsonl --dataset demo")["seeds"] == [4, 4]


def test_show_prints_excerpt_and_rule(mwp, demo):
    first = demo.test[0]
    write_lines(
        "a.jsonl", [{"id": first.problem.id, "reply": "words " * 99 + "[2J So **0.5** of 7."}]
    )
    write_lines("b.jsonl", [{"id": first.problem.id, "reply": format_reply(first)}])
    output = mwp("score a.jsonl --dataset demo --show 1")
    assert all(part in output for part in ("wrong_value", "unmarked, bold", "So **0.5** of 7."))
    assert "" not in output
    assert (
        format_reply(first)
        in mwp("compare a.jsonl b.jsonl --dataset demo").partition("second reply")[2]
    )


def test_large_file_is_streamed(demo, monkeypatch):
    monkeypatch.setattr("mwp_harness._base.readers.MAX_FILE_BYTES", 100)
    path = write_lines(
        "r.jsonl",
        ({"id": example.problem.id, "reply": format_reply(example)} for example in demo.test),
    )
    assert score(path, demo).accuracy == 1
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(UserError, match="line 200: not a line of JSON"):
        score(path, demo)
