import json
from pathlib import Path

import math_verify
import pytest

from mwp_harness import extract_answer, grade_reply, load_dataset
from mwp_harness.scoring.entries import read_entries
from mwp_harness.scoring.grading import grade
from mwp_harness.scoring.matching import Matcher
from support import example, read_lines
from support.measuring import measure_mwp

FILES = [
    *("gsm8k_gpt3_6b_finetuned", "gsm8k_gpt3_175b_finetuned", "gsm8k_gpt3_175b_verifier"),
    *("gsm8k_tora70b", "gsm8k_davinci002_cot", "svamp_davinci002_cot", "gsm8k_gpt4"),
    *("gsm8k_gpt4o_json", "math23k_glm4_free", "math23k_glm4_marked"),
    "gsm8k_llama8b_free",
]


@pytest.mark.parametrize("name", FILES)
def test_against_math_verify(race, report, real, data_dir, outside_replies, name):
    dataset_name = name.partition("_")[0]
    if dataset_name == "svamp":
        dataset = load_dataset("svamp", "original", data_dir=data_dir)
    else:
        dataset = real(dataset_name)
    matcher, (path,) = Matcher(dataset.test, name), outside_replies.glob(f"{name}.json*")
    cases = []
    for entry in read_entries(path, {}):
        gold = matcher.match_entry(entry)
        cases.append((entry.outputs[0].text, gold.listed_answers[0], gold.problem.text))
    for reply in ("```python\n1\n```", "1"):  # Exclude start-up from the rate.
        grade_reply(reply, 1)
        math_verify.parse(reply)
    correct_counts = {}

    def run_grade_reply():
        correct_counts["ours"] = sum(grade_reply(*case).correct for case in cases)

    def run_math_verify():
        correct_counts["math_verify"] = sum(
            math_verify.verify(math_verify.parse(gold), math_verify.parse(reply))
            for reply, gold, _ in cases
        )

    # A second round would hit Math-Verify's caches.
    seconds, reference_seconds = race(run_grade_reply, run_math_verify, rounds=1)
    report(name, f"{reference_seconds / seconds:.1f} times as fast; correct: {correct_counts}")


def test_long_replies(race, report):
    gold, length = example("有3个和4个", "3+4", "7"), 200_000
    pieces = [
        "So 1+2=3.\n",
        "1",
        "1,",
        "(",
        "\\boxed{",
        "answer ",
        "答案是",
        " ",
        "\n",
        "x=",
        "\\frac{1}",
        "*",
        "one ",
    ]
    replies = [piece * (length // len(piece)) for piece in pieces]
    replies += [f"The answer is {reply}" for reply in replies]
    seconds = race(*(lambda r=r: grade(extract_answer(r, gold.problem), gold) for r in replies))
    report("the slowest of 26 replies of 200,000 characters", f"{max(seconds):.2f} s")


def test_mwp_score_on_many_replies(benchmark, report, data_dir, outside_replies):
    lines = read_lines(outside_replies / "gsm8k_gpt4.jsonl")

    def measure_scoring(problems, samples, thinking):
        with Path("r.jsonl").open("w") as file:
            for k in range(samples):
                for line in lines[:problems]:
                    reply = f"<think>{line['reply'] * thinking} {k}</think>{line['reply']}"
                    print(json.dumps(line | {"reply": reply}), file=file)
        seconds, peak = measure_mwp("score r.jsonl --dataset gsm8k --data-dir", data_dir)
        size = Path("r.jsonl").stat().st_size / 1e6
        report(f"{problems * samples:,} replies, {size:.0f} MB", f"{seconds:.1f} s, {peak:.2f} GB")

    benchmark.pedantic(
        lambda: [measure_scoring(*case) for case in ((1000, 1, 0), (1000, 100, 0), (1319, 64, 25))]
    )
