from fractions import Fraction
from math import comb

import pytest

from runs.core import differences, significance
from runs.core.significance import Share


def exact_fisher(a, b):
    hits = a.hits + b.hits
    ways = [comb(a.of, each) * comb(b.of, hits - each) for each in range(hits + 1)]
    return float(Fraction(sum(each for each in ways if each <= ways[a.hits]), sum(ways)))


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 9), (12, 12), (29, 31), (900, 700)])
def test_fisher_equals_the_sum_of_exact_fractions(m, n):
    for a in (Share(hits, m) for hits in range(0, m + 1, m // 6 + 1)):
        for b in (Share(hits, n) for hits in range(0, n + 1, n // 5 + 1)):
            assert significance.fisher(a, b) == pytest.approx(exact_fisher(a, b), rel=1e-6, abs=1e-15)


def test_values_from_other_implementations():
    # The interval is from Newcombe (1998), method 11. The rank test is SciPy's asymptotic `mannwhitneyu`.
    assert significance.gap_interval(Share(48, 80), Share(56, 70)) == pytest.approx((0.0428, 0.3422), abs=1e-4)
    assert significance.mann_whitney([19, 22, 16, 29, 24], [20, 11, 17, 12]) == pytest.approx(
        (0.111347, 0.15), abs=1e-6
    )
    assert significance.holm([0.01, 0.04, 0.03, 0.6]) == pytest.approx([0.04, 0.09, 0.09, 0.6])


@pytest.mark.parametrize(
    ("a", "b"), [([1], [2]), ([1] * 3, [2] * 3), ([5] * 40, [5] * 40), ([1] * 40, [1, 9]), ([1, 2, 3], [4, 5, 6])]
)
def test_a_few_runs_or_many_ties_prove_nothing(a, b):
    assert differences.verdicts([differences.of_amounts(a, b)])[0].level == "unclear"


@pytest.mark.parametrize(
    ("a", "b", "others", "headline"),
    [
        ((3, 29), (8, 31), 0, "No clear difference"),
        ((0, 2), (2, 2), 0, "No clear difference"),
        ((0, 29), (6, 31), 0, "Probably higher in B"),
        ((0, 29), (6, 31), 9, "A hint, but it could be chance"),
        ((80, 310), (30, 290), 9, "Clearly lower in B"),
        ((0, 0), (8, 31), 0, "Nothing to compare"),
    ],
)
def test_a_verdict_allows_for_size_and_for_other_comparisons(a, b, others, headline):
    family = [differences.of_rates(Share(*a), Share(*b)), *[differences.of_rates(Share(1, 9), Share(1, 9))] * others]
    assert differences.verdicts(family)[0].headline == headline


def test_equal_rates_are_not_called_the_same():
    [verdict] = differences.verdicts([differences.of_rates(Share(0, 3), Share(0, 3))])
    assert (
        "does not show that they are the same. B's true rate could be anywhere from 70 points lower" in verdict.detail
    )


@pytest.mark.parametrize(
    ("a", "b", "tested", "said"),
    [
        ({1, 2}, {3}, ({1, 2}, {3}), ""),
        ({1, 2}, {2, 3}, ({1}, {3}), "The sets share 1 run. The verdicts leave those out, and rest on 1 against 1."),
        ({1, 2, 3}, {3}, ({1, 2}, {3}), "All of B is also in A. So the verdicts set B against A's 2 other runs."),
        ({1}, {1}, (set(), set()), "A and B are the same runs, so there is nothing to test."),
    ],
)
def test_no_run_is_tested_against_itself(a, b, tested, said):
    assert (differences.apart(a, b), differences.overlap(len(a), len(b), len(a & b))) == (tested, said)
