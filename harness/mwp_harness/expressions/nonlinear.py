"""Solving, with sympy, what linear elimination leaves: higher degrees, and two curves."""

from fractions import Fraction
from functools import reduce
from itertools import count, product
from operator import add

from sympy import QQ, Poly, Rational, Symbol

from mwp_harness.expressions.limits import (
    MAX_DEGREE,
    ExpressionError,
    build_limit_error,
    check_digits,
)
from mwp_harness.expressions.polynomials import Point, Polynomial, compute_degree
from mwp_harness.expressions.values import PRECISION

MAX_CURVE_DIGITS = 20
"""A resultant's coefficients are up to MAX_DEGREE times as long as those of its curves."""


def find_candidate_roots(
    zeros: list[Polynomial], divisors: list[Polynomial], names: list[str]
) -> list[Point]:
    """Return finitely many points, which include every common real root of `zeros`."""
    if len(names) > 2:
        raise build_limit_error("unknowns of a non-linear system")
    if len(names) == 1:
        lowest = _convert_to_sympy(min(zeros, key=compute_degree), names)
        return [{names[0]: root} for root in _find_real_roots(lowest)]

    degrees = sorted(map(compute_degree, zeros))
    if len(zeros) > 1 and degrees[0] * degrees[-1] > MAX_DEGREE:
        raise build_limit_error("degree")
    for polynomial in (*zeros, *divisors):
        for coefficient in polynomial.values():
            check_digits(coefficient, MAX_CURVE_DIGITS)
    curves = [_convert_to_sympy(zero, names) for zero in sorted(zeros, key=compute_degree)]
    for divisor in divisors:
        curves = [
            _remove_common_factors(curve, _convert_to_sympy(divisor, names)) for curve in curves
        ]
    if any(curve.is_ground for curve in curves):
        return []
    if not reduce(Poly.gcd, curves).is_ground:
        raise ExpressionError("underdetermined", "the equations share a curve")

    first, *others = curves
    combinations = (
        reduce(add, (c * weight**k for k, c in enumerate(others))) for weight in count(1)
    )
    second = next(combination for combination in combinations if first.gcd(combination).is_ground)
    x, y = first.gens
    xs = _find_real_roots(first.reorder(y, x).resultant(second.reorder(y, x)))
    ys = _find_real_roots(first.resultant(second))
    return [dict(zip(names, pair, strict=True)) for pair in product(xs, ys)]


def _convert_to_sympy(polynomial: Polynomial, names: list[str]) -> Poly:
    terms = {
        tuple(map(monomial.count, names)): QQ(value.numerator, value.denominator)
        for monomial, value in polynomial.items()
    }
    return Poly.from_dict(terms, *map(Symbol, names), domain=QQ)


def _remove_common_factors(curve: Poly, divisor: Poly) -> Poly:
    while not (common_factor := curve.gcd(divisor)).is_ground:
        curve = curve.quo(common_factor)
    return curve


def _find_real_roots(polynomial: Poly) -> list[Fraction]:
    roots: list[Fraction] = []
    for factor, _ in polynomial.factor_list()[1]:
        if factor.degree() == 1:
            roots.append(_convert_to_fraction(-factor.TC() / factor.LC()))
        else:
            coefficients = [int(c) for c in factor.clear_denoms()[1].all_coeffs()]
            for low, high in factor.intervals(sqf=True, fast=True):
                roots.append(
                    _bisect_root(
                        coefficients, _convert_to_fraction(low), _convert_to_fraction(high)
                    )
                )
    return roots


def _bisect_root(coefficients: list[int], low: Fraction, high: Fraction) -> Fraction:
    """Refine an irrational root. Unlike sympy's refinement, this takes a bounded time."""

    def is_positive(point: Fraction) -> bool:
        total, scale = 0, 1
        for coefficient in coefficients:
            total = total * point.numerator + coefficient * scale
            scale *= point.denominator
        return total > 0

    is_increasing = is_positive(high)
    while (high - low) * 10**PRECISION > abs(low):
        middle = (low + high) / 2
        low, high = (low, middle) if is_positive(middle) == is_increasing else (middle, high)
    return low


def _convert_to_fraction(value: Rational) -> Fraction:
    return Fraction(int(value.p), int(value.q))
