"""Statistics over seeds, in seeded simulations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp

from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.seeds import compare_seeds, compute_interval


def build_seeds(solved):
    verdicts = ("missing", "correct")
    return [
        [
            GradedPrediction(str(k), None, verdicts[int(ok)], None, None, {})
            for k, ok in enumerate(flags)
        ]
        for flags in solved
    ]


def simulate_system(random, easiness, count, shift=0.0, noise=0.0):
    """Problems differ in easiness; each seed adds noise per problem, and a common offset."""
    seed_effect = random.normal(shift, noise, (count, 1))
    return build_seeds(
        easiness + 0.15 * random.standard_normal((count, len(easiness))) + seed_effect > 0.3
    )


@pytest.mark.parametrize("counts", [(3, 3), (1, 3)])
def test_false_positive_rate(counts):
    random = np.random.default_rng(0)
    pairs = (
        [simulate_system(random, e, count, noise=0.04) for count in counts]
        for e in random.random((300, 200))
    )
    assert np.mean([compare_seeds(*pair)["p"] < 0.05 for pair in pairs]) <= 0.06


def test_power_at_five_points():
    random = np.random.default_rng(0)
    pairs = (
        [simulate_system(random, e, 3, shift, 0.003) for shift in (0.05, 0)]
        for e in random.random((40, 1000))
    )
    assert np.mean([compare_seeds(*pair)["p"] < 0.05 for pair in pairs]) >= 0.9


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4), st.integers(1, 30))
def test_seed_order_invariance_and_interval_contains_mean(seed, a, b, n):
    random = np.random.default_rng(seed)
    easiness = random.random(n)
    first, second = (simulate_system(random, easiness, count, noise=0.2) for count in (a, b))
    result = compare_seeds(first, second)
    assert (result, compute_interval(first)) == (
        compare_seeds(first[::-1], second[::-1]),
        compute_interval(first[::-1]),
    )
    mean = np.mean([row.correct for rows in first for row in rows])
    assert compute_interval(first)[0] - 1e-12 <= mean <= compute_interval(first)[1] + 1e-12
    assert result["difference"] == pytest.approx(
        mean - np.mean([r.correct for s in second for r in s])
    )


def test_equal_accuracy_seeds_match_paired_t_test():
    first, second = np.array([[1, 1, 1, 0, 1, 0], [1, 1, 0, 1, 1, 0]]), np.eye(6)[:2]
    expected = ttest_1samp(first.mean(0) - second.mean(0), 0)
    result = compare_seeds(build_seeds(first), build_seeds(second))
    assert [result["p"], *result["interval"][:1]] == pytest.approx(
        [expected.pvalue, expected.confidence_interval().low]
    )


def test_minimum_deviation_applies_only_to_single_seed():
    first = build_seeds([np.arange(200) < 120] * 3)
    second = build_seeds([np.arange(200) < 100] * 3)
    assert compare_seeds(first, second[:1])["p"] < 0.05 < compare_seeds(first, second[:1], 0.1)["p"]
    assert compare_seeds(first, second, 0.1) == compare_seeds(first, second)
