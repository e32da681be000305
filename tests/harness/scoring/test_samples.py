"""Several replies to each problem: no metric depends on their order."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mwp_harness import score
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.seeds import compare_seeds, compute_interval
from mwp_harness.scoring.statistics import compute_clustered_interval, compute_wilson_interval
from support import write_gold, write_lines


def build_replies(examples, seed):
    """One correct reply of four per problem; first if `seed` is None, else at a random index."""
    generator, replies = random.Random(seed), {}
    for example in examples:
        texts = [f"答案：{example.answers[0] + offset}" for offset in range(4)]
        replies[example.problem.id] = texts if seed is None else generator.sample(texts, 4)
    return replies


@pytest.mark.parametrize("vote", [False, True])
def test_summary_is_independent_of_order(demo, vote):
    ordered, shuffled = (
        score(build_replies(demo.test, seed), demo, replies=True, vote=vote).summary()
        for seed in (None, 1)
    )
    assert ordered == shuffled
    assert 0.15 < ordered["samples"]["majority"] < 0.35  # a four-way tie is a fair draw


def test_compare_and_leaderboard_are_independent_of_order(mwp, demo):
    baseline, outputs = write_gold("baseline.jsonl", demo.test[:60]), []
    for seed in (None, 1):
        replies = build_replies(demo.test, seed)
        records = ({"id": key, "reply": text} for key in replies for text in replies[key])
        write_lines("replies.jsonl", records)
        comparison = mwp.json("compare replies.jsonl", baseline, "--dataset demo")
        mwp(f"submit replies.jsonl --dataset demo --name M --boards {seed}")
        mwp(f"submit baseline.jsonl --dataset demo --name B --boards {seed}")
        page = Path(f"{seed}/demo.md").read_text("utf-8")
        outputs.append((comparison["interval"], comparison["p"], page))
    assert outputs[0] == outputs[1]


def test_samples_have_no_seed_variance():
    seeds = [
        [
            GradedPrediction(str(i), None, "correct" if k == 0 else "missing", None, None, {})
            for i in range(200)
        ]
        for k in range(4)
    ]
    samples = [[replace(row, sample=k) for row in rows] for k, rows in enumerate(seeds)]
    assert compute_interval(samples) == pytest.approx(compute_wilson_interval(200, 800))
    assert compare_seeds(samples, seeds[:1])["p"] < 0.001 < compare_seeds(seeds, seeds[:1])["p"]


def test_clustered_interval_coverage():
    generator = np.random.default_rng(0)
    counts = generator.binomial(8, generator.beta(1, 3, (2000, 100)))
    intervals = np.array([compute_clustered_interval(row.tolist(), 8) for row in counts])
    assert 0.93 < np.mean((intervals[:, 0] < 0.25) & (intervals[:, 1] > 0.25)) < 0.97
    assert compute_clustered_interval([8, 0, 0], 8) == pytest.approx(compute_wilson_interval(1, 3))
