import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from mwp_harness.scoring.statistics import (
    apply_holm_correction,
    compute_mcnemar_p,
    compute_paired_interval,
    compute_wilson_interval,
)

counts = st.integers(0, 3000)


@given(counts, counts.filter(bool))
def test_wilson_and_mcnemar_match_scipy(first, second):
    reference = binomtest(first, first + second)
    interval = tuple(reference.proportion_ci(method="wilson"))
    assert compute_wilson_interval(first, first + second) == pytest.approx(interval, abs=1e-12)
    assert compute_mcnemar_p(first, second) == pytest.approx(reference.pvalue, rel=1e-8, abs=1e-200)


def test_mcnemar_without_discordant_pairs():
    assert compute_mcnemar_p(0, 0) == 1


@pytest.mark.parametrize(
    ("both", "only_first", "only_second", "interval"),
    [(36, 12, 2, (0.0569, 0.3404)), (20, 12, 2, (0.0562, 0.3292)), (18, 12, 2, (0.0562, 0.3290))],
)
def test_paired_interval(both, only_first, only_second, interval):
    assert compute_paired_interval(both, only_first, only_second, 50) == pytest.approx(
        interval, abs=1e-4
    )


def test_holm():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
