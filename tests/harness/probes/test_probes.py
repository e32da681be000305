"""The probes' problems, their controls, and their storage in runs and leaderboards."""

import gzip
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from mwp_harness import Example, score
from mwp_harness.probes._notes import build_tree_from_notes
from mwp_harness.probes._registry import apply_probe, find_probe, list_probes
from mwp_harness.runs.store.run_files import read_run
from mwp_harness.toolkit import answer_is_correct, fingerprint, read_english
from support import (
    MWP,
    ROOT,
    example,
    read_lines,
    run_program,
    write_dataset,
    write_gold,
    write_lines,
)

COMMAND = "run retrieval demo --limit 60 --out run"


def change_example(name, original, seed=0):
    language = "en" if original.problem.prose else "zh"
    return find_probe(name).change(original, Random(seed), language)


def build_english_example(text, equation, answer, solution=""):
    return Example(read_english("1", text), equation, (answer,), solution=solution)


@pytest.fixture(scope="module")
def numbers(demo):
    return apply_probe(demo, "test", find_probe("numbers"))


def test_gold_formula_keeps_score_and_memorized_answers_lose_it(demo, numbers):
    covered = {record.problem.id for record in numbers.test}
    originals = [record.to_json() for record in demo.test if record.problem.id in covered]
    assert len(originals) > 150
    assert score({record["id"]: record["prefix"] for record in originals}, numbers).accuracy == 1
    assert score({record["id"]: record["answer"][0] for record in originals}, numbers).accuracy == 0


@pytest.mark.parametrize("seed", range(20))
def test_quantity_keeps_type_magnitude_and_order(seed):
    original = example(
        "仓库有米240袋，每袋12.5元，先卖出25%，再卖出(1/3)，剩下的值多少元？",
        "240*(1-25%-(1/3))*12.5",
        "1250",
    )
    new = change_example("numbers", original, seed)
    bags, price, first, second = new.problem.values
    assert re.fullmatch(r"\d+0 \d+\.[1-9] \d+% \(\d/\d\)", " ".join(new.problem.spellings))
    assert first < second < 1 < price < bags and 120 <= bags <= 480
    assert new.answers == (bags * (1 - first - second) * price,) != original.answers
    assert new.answers[0] > 1 and new.answers[0].denominator == 1


@pytest.mark.parametrize(
    ("text", "equation", "answer"),
    [
        ("甲有15个，乙有15个，共有多少个？", "15+15", "30"),
        ("找规律：5，8，11，下一个数是多少？", "11+8-5", "14"),
        ("甲有15个，乙有8个，共有多少个？", "15+8", "24"),
        ("甲有15个，乙有8个，共23个，甲比乙多几个？", "15-8", "7"),
        ("甲有15个，乙有8个，共有多少个？", "", "23"),
    ],
)
def test_numbers_skips_unsafe_problems(text, equation, answer):
    assert change_example("numbers", example(text, equation, answer)) is None


def test_equation_system_keeps_integer_solutions():
    text = "鸡兔同笼，共有头35个，脚94只，鸡和兔各有多少只？"
    new = change_example("numbers", example(text, "x+y=35;2*x+4*y=94", "23", "12"))
    (heads, feet), (hens, rabbits) = new.problem.values, new.answers
    assert (hens + rabbits, 2 * hens + 4 * rabbits) == (heads, feet) != (35, 94)
    assert hens > 1 < rabbits and hens.denominator == rabbits.denominator == 1


def test_calculator_notes_replace_equation():
    text = "A crate holds 18 pears. Five are bad. The rest sell for $30 each. What do they bring?"
    original = build_english_example(text, "", "390", "<<18-5=13>>13 are good. <<13*30=390>>390")
    new = change_example("numbers", original)
    pears, bad, price = new.problem.values
    assert new.answers == ((pears - bad) * price,) != (390,)
    assert "Five are bad" in new.problem.text and not new.equation and not new.solution
    assert build_tree_from_notes(replace(original, solution="<<13*30=390>>390")) is None


@pytest.mark.parametrize(
    ("original", "story", "question"),
    [
        (
            example("甲有15个，乙有8个，共有多少个？", "n0+n1", "23"),
            "甲有15个，乙有8个",
            "共有多少个？",
        ),
        (
            build_english_example(
                "Mr. Li has 15 figs and 8 limes. How many in all?", "n0+n1", "23"
            ),
            "Mr. Li has 15 figs and 8 limes.",
            "How many in all?",
        ),
    ],
)
def test_answer_preserving_probes(original, story, question):
    longer, bare, mixed = (
        change_example(n, original) for n in ("distractor", "no-question", "shuffled")
    )
    assert longer.gold_values == bare.gold_values == mixed.gold_values == original.answers == (23,)
    assert longer.problem.text.startswith(story) and longer.problem.text.endswith(question)
    assert list(longer.problem.values[:2]) == [15, 8] and longer.problem.values[2] not in (
        15,
        8,
        23,
    )
    assert bare.problem.text == story
    assert mixed.problem.tokens != original.problem.tokens
    assert sorted(mixed.problem.tokens) == sorted(original.problem.tokens)
    assert mixed.problem.quantities == original.problem.quantities


def test_distractor_topic_is_unrelated():
    original = build_english_example(
        "The temperature rose from 4 to 9 degrees. How much was that?", "9-4", "5"
    )
    assert not any(
        "outside" in change_example("distractor", original, k).problem.text for k in range(30)
    )


@pytest.mark.parametrize(("name", "minimum"), [("math23k", 800), ("svamp", 800), ("gsm8k", 350)])
def test_documented_coverage_and_version_1_fingerprints(real, name, minimum):
    probed_examples = {
        key: apply_probe(real(name), "test", probe).test for key, probe in list_probes().items()
    }
    assert len(probed_examples["numbers"]) >= minimum
    assert all(answer_is_correct(e.equation, e) for e in probed_examples["numbers"] if e.equation)
    golds = {record.problem.id: record.gold_values for record in real(name).test}
    assert all(
        e.gold_values == golds[e.problem.id] for key in ORDER[1:] for e in probed_examples[key]
    )
    page = (ROOT / "docs/probes.md").read_text("utf-8").lower()
    assert f"| {name} | {' | '.join(f'{len(probed_examples[key]):,}' for key in ORDER)} |" in page
    assert fingerprint(record for key in ORDER for record in probed_examples[key]) == PINNED[name]


def test_character_segmented_split_uses_version_2(real):
    dataset = real("ape210k")
    probed_sets = {name: apply_probe(dataset, "test", find_probe(name)) for name in ORDER}
    assert [probed_sets[name].probe for name in ORDER] == [
        "numbers.1",
        "distractor.2",
        "no-question.2",
        "shuffled.1",
    ]
    counts = " | ".join(f"{len(probed_sets[name].test):,}" for name in ORDER)
    assert f"| Ape210K | {counts} |" in (ROOT / "docs/probes.md").read_text("utf-8")
    tokens = {token for record in probed_sets["distractor"].test for token in record.problem.tokens}
    assert not any(re.search("[一-鿿]{2}", token) for token in tokens)
    assert not any("多少" in record.problem.text for record in probed_sets["no-question"].test)


ORDER = ("numbers", "distractor", "no-question", "shuffled")
PINNED = {"math23k": "61ed02065b74", "svamp": "5569ee074aa5", "gsm8k": "f7920d56557d"}


def test_number_masking_solver_is_stable(mwp):
    mwp(COMMAND)
    result = mwp.json("probe run")["probes"]
    assert result["numbers"]["second_correct"] > 20 and abs(result["numbers"]["difference"]) < 0.05
    assert result["numbers"]["signature"].endswith("|grader:1|probe:numbers.1")
    for name in ("numbers", "distractor"):
        assert mwp.json("compare run run --probe", name)["difference"] == result[name]["difference"]
    assert (
        mwp.json("score run --probe shuffled")["answer_correct"]
        == result["shuffled"]["first_correct"]
    )
    assert re.search(r"no-question +60 ", mwp("probe run"))


def test_predicting_again_keeps_probes(mwp):
    mwp(COMMAND)
    mwp("probe run --probe shuffled")
    mwp("probe run --probe distractor")
    assert list(read_run("run").score.probes) == ["shuffled", "distractor"]
    mwp(COMMAND, "--again")
    assert list(read_run("run").score.probes) == ["shuffled", "distractor"]
    assert "Run `mwp probe` first" in mwp.expect_error("score run --probe numbers")


def test_external_predictions(mwp, demo):
    mwp("export demo --probe numbers --out asked.jsonl")
    exported = read_lines("asked.jsonl")
    write_lines(
        "new.jsonl",
        ({"id": record["id"], "prediction": record["answer"][0]} for record in exported[9:]),
    )
    write_gold("old.jsonl", demo.test)
    assert (
        mwp.json("score new.jsonl --dataset demo --probe numbers")["answer_correct"]
        == len(exported) - 9
    )
    result = mwp.json("compare new.jsonl old.jsonl --dataset demo --probe numbers")
    assert (result["n"], result["only_first"], result["only_second"]) == (len(exported), 0, 9)
    assert "Did you mean 'numbers'" in mwp.expect_error("export demo --probe number")


def test_empty_probe_reports_reason(mwp):
    problems = [
        example(f"甲有{n}个，乙有{n}个，共有多少个？", f"{n}+{n}", f"{2 * n}", id=f"{n}")
        for n in range(3, 43)
    ]
    write_dataset("custom", train=problems[:30], test=problems[30:])
    mwp("run majority custom --out run")
    output = mwp("probe run")
    assert "numbers covers no problem of custom: it needs a gold equation" in output
    assert re.search(r"distractor +10 ", output)
    assert "covers no problem" in mwp.expect_error("export custom --probe numbers")


def test_leaderboard_table_uses_stored_predictions(mwp):
    mwp("run majority demo --out run")
    mwp("submit run")
    result = mwp.json("probe run --probe distractor")["probes"]["distractor"]
    mwp("submit run")
    line = (
        rf"distractor v2 +\| Majority .* {100 * result['first_correct'] / result['n']:.1f} +\| [-+]"
    )
    assert re.search(line, Path("leaderboards/demo.md").read_text("utf-8"))
    (path,) = Path("leaderboards/runs").glob("*/probe.distractor.2.main.jsonl.gz")
    assert mwp.json("probe", path.parent, "--probe distractor")["probes"]["distractor"] == result
    mwp("leaderboard --check --rescore")
    valid_content = gzip.decompress(path.read_bytes())
    path.write_bytes(gzip.compress(valid_content.replace(b'"correct"', b'"wrong_value"')))
    mwp("leaderboard")
    assert mwp.run_command("leaderboard --check --rescore").status == 1
    mwp("leaderboard --rescore")
    assert gzip.decompress(path.read_bytes()) == valid_content


def test_documented_probe_loads_from_entry_point():
    page = (ROOT / "docs/probes.md").read_text("utf-8")
    Path("polite.py").write_text(re.search("```python\n(.*?)```", page, re.DOTALL)[1], "utf-8")
    Path("custom-1.dist-info").mkdir()
    Path("custom-1.dist-info/METADATA").write_text("Name: custom\nVersion: 1\n")
    Path("custom-1.dist-info/entry_points.txt").write_text("[mwp_harness.probes]\npolite = polite")
    output = run_program(
        *MWP, "export", "demo", "--probe", "polite", env=os.environ | {"PYTHONPATH": "."}
    )
    record = json.loads(output.splitlines()[0])
    assert record["text"].endswith("谢谢") and record["tokens"][-1] == "谢谢"
