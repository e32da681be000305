"""Polynomials over the rationals, with a budget for the work that they take."""

from collections.abc import Mapping
from fractions import Fraction
from math import prod

from mwp_harness.expressions.limits import (
    MAX_COEFFICIENT_DIGITS,
    MAX_DEGREE,
    MAX_TERM_PRODUCTS,
    build_limit_error,
    check_digits,
)
from mwp_harness.expressions.values import NEGLIGIBLE

Monomial = tuple[str, ...]
"""Sorted names, repeated by their power: x²y is ("x", "x", "y")."""
Polynomial = dict[Monomial, Fraction]
"""No coefficient is zero, so the zero polynomial is empty. Never mutated."""
Point = dict[str, Fraction]

ONE: Polynomial = {(): Fraction(1)}


def build_constant(value: Fraction) -> Polynomial:
    return {(): value} if value else {}


def build_variable(name: str) -> Polynomial:
    return {(name,): Fraction(1)}


def compute_degree(polynomial: Polynomial) -> int:
    return max(map(len, polynomial), default=0)


def evaluate_polynomial(polynomial: Polynomial, point: Mapping[str, Fraction]) -> Fraction:
    return sum(_evaluate_terms(polynomial, point), Fraction(0))


def is_root(polynomial: Polynomial, point: Mapping[str, Fraction]) -> bool:
    """Return whether `polynomial` is zero at `point`, up to the rounding of irrational values."""
    terms = _evaluate_terms(polynomial, point)
    return abs(sum(terms, Fraction(0))) <= NEGLIGIBLE * sum(abs(term) for term in terms)


def _evaluate_terms(polynomial: Polynomial, point: Mapping[str, Fraction]) -> list[Fraction]:
    return [
        prod((point[name] for name in monomial), start=coefficient)
        for monomial, coefficient in polynomial.items()
    ]


class BoundedAlgebra:
    """Polynomial arithmetic that raises `ExpressionError` after `MAX_TERM_PRODUCTS` operations."""

    def __init__(self) -> None:
        self._remaining_products = MAX_TERM_PRODUCTS

    def add(self, first: Polynomial, second: Polynomial, sign: int = 1) -> Polynomial:
        self._consume_budget(len(second))
        total = dict(first)
        for monomial, coefficient in second.items():
            _add_term(total, monomial, coefficient if sign > 0 else -coefficient)
        return total

    def multiply_polynomials(self, first: Polynomial, second: Polynomial) -> Polynomial:
        if first is ONE or second is ONE:
            return second if first is ONE else first
        if compute_degree(first) + compute_degree(second) > MAX_DEGREE:
            raise build_limit_error("degree")
        self._consume_budget(len(first) * len(second))
        product: Polynomial = {}
        for left, a in first.items():
            for right, b in second.items():
                _add_term(product, tuple(sorted(left + right)), a * b)
        return product

    def raise_to_power(self, base: Polynomial, exponent: int) -> Polynomial:
        if exponent > MAX_DEGREE:
            raise build_limit_error("degree")
        result = ONE
        for _ in range(exponent):
            result = self.multiply_polynomials(result, base)
        return result

    def substitute_variable(
        self, polynomial: Polynomial, name: str, value: Polynomial
    ) -> Polynomial:
        result: Polynomial = {}
        for monomial, coefficient in polynomial.items():
            cofactor = {tuple(other for other in monomial if other != name): coefficient}
            result = self.add(
                result,
                self.multiply_polynomials(
                    cofactor, self.raise_to_power(value, monomial.count(name))
                ),
            )
        return result

    def _consume_budget(self, product_count: int) -> None:
        self._remaining_products -= product_count
        if self._remaining_products < 0:
            raise build_limit_error("terms")


def _add_term(polynomial: Polynomial, monomial: Monomial, amount: Fraction) -> None:
    total = polynomial.pop(monomial) + amount if monomial in polynomial else amount
    if total:
        polynomial[monomial] = check_digits(total, MAX_COEFFICIENT_DIGITS)
