"""The real solutions of equations and systems.

Equations become polynomials, unknowns that occur linearly are eliminated exactly, and a remaining
quadratic is solved in closed form. Only the remaining cases go to sympy.
"""

from fractions import Fraction

from mwp_harness.expressions.limits import MAX_UNKNOWNS, ExpressionError, build_limit_error
from mwp_harness.expressions.polynomials import (
    ONE,
    BoundedAlgebra,
    Point,
    Polynomial,
    build_constant,
    build_variable,
    compute_degree,
    evaluate_polynomial,
    is_root,
)
from mwp_harness.expressions.tree import (
    Operation,
    Tree,
    Unknown,
    equations,
    is_equation,
    preorder,
    unknowns,
)
from mwp_harness.expressions.values import (
    apply_operator,
    compute_logarithm,
    compute_power,
    evaluate,
)

_Quotient = tuple[Polynomial, Polynomial]


def values_of(tree: Tree) -> list[Fraction]:
    """Return an expression's value, or all unknowns' values over all distinct real solutions."""
    if not is_equation(tree):
        return [evaluate(tree)]
    return [value for solution in solve(tree) for value in solution.values()]


def solve(tree: Tree) -> list[Point]:
    """Return the distinct real solutions. Raise `ExpressionError` for none or infinitely many."""
    names = unknowns(tree)
    system = _System(tree)
    points = system.solve()
    if not points:
        raise ExpressionError("no_solution", "no real solution")
    if not names:
        raise ExpressionError("underdetermined", "an equation without an unknown")
    distinct = {tuple(point[name] for name in names) for point in points}
    return [dict(zip(names, values, strict=True)) for values in sorted(distinct)]


class _System:
    """The polynomials that must be zero, and the conditions for their equivalence to the tree."""

    def __init__(self, tree: Tree) -> None:
        self.algebra = BoundedAlgebra()
        self.tree = tree
        self.names = unknowns(tree)
        self.zeros: list[Polynomial] = []
        self.divisors: list[Polynomial] = []
        self.even_roots: list[str] = []
        self.exponential: tuple[str, Fraction, _Quotient] | None = None
        self._check_unknowns()
        for equation in equations(tree):
            difference = self._convert_tree(Operation("-", equation.left, equation.right))
            self.zeros.append(_convert_to_quotient(difference)[0])

    def solve(self) -> list[Point]:
        if self.exponential is None:
            return self._solve_polynomials(self.zeros, self.divisors, self.names)
        # Solve for the value of the power, then for the unknown in its exponent.
        name, base, (numerator, denominator) = self.exponential
        divisors = [divisor for divisor in self.divisors if any(name in term for term in divisor)]
        exponent_divisors = [divisor for divisor in self.divisors if divisor not in divisors]
        points: list[Point] = []
        for point in self._solve_polynomials(self.zeros, divisors, [name]):
            if point[name] > 0:
                scaled_exponent = self.algebra.multiply_polynomials(
                    build_constant(compute_logarithm(point[name], base)), denominator
                )
                zero = self.algebra.add(numerator, scaled_exponent, -1)
                points += self._solve_polynomials([zero], exponent_divisors, unknowns(self.tree))
        return points

    def _solve_polynomials(
        self, zeros: list[Polynomial], divisors: list[Polynomial], names: list[str]
    ) -> list[Point]:
        eliminated: list[tuple[str, Polynomial]] = []
        while pivot := _find_linear_pivot(zeros):
            zero, name = pivot
            value = {term: -c / zero[name,] for term, c in zero.items() if term != (name,)}
            eliminated.append((name, value))
            zeros = [
                self.algebra.substitute_variable(z, name, value) for z in zeros if z is not zero
            ]
            divisors = [
                self.algebra.substitute_variable(divisor, name, value) for divisor in divisors
            ]
        zeros = [zero for zero in zeros if zero]
        if any(compute_degree(zero) == 0 for zero in zeros) or not all(divisors):
            return []
        remaining = [name for name in names if name not in dict(eliminated)]
        points = [
            point
            for point in _find_common_roots(zeros, divisors, remaining)
            if not any(is_root(divisor, point) for divisor in divisors)
        ]
        for point in points:
            for name, value in reversed(eliminated):
                point[name] = evaluate_polynomial(value, point)
        return [p for p in points if all(p.get(root, 0) >= 0 for root in self.even_roots)]

    def _convert_tree(self, tree: Tree) -> Fraction | _Quotient:
        if isinstance(tree, Unknown):
            return build_variable(tree.name), ONE
        if not isinstance(tree, Operation):
            return evaluate(tree)
        left, right = self._convert_tree(tree.left), self._convert_tree(tree.right)
        if isinstance(left, Fraction) and isinstance(right, Fraction):
            return apply_operator(tree.operator, left, right)
        if tree.operator == "^":
            if isinstance(right, Fraction):
                return self._convert_power(_convert_to_quotient(left), right)
            return self._convert_exponential(tree, left, right)
        multiply = self.algebra.multiply_polynomials
        a, b = _convert_to_quotient(left)
        if tree.operator == "/" and isinstance(right, Fraction):
            return multiply(a, build_constant(apply_operator("/", Fraction(1), right))), b
        c, d = _convert_to_quotient(right)
        if tree.operator == "*":
            return multiply(a, c), multiply(b, d)
        if tree.operator == "/":
            self.divisors.append(c)
            return multiply(a, d), multiply(b, c)
        sign = 1 if tree.operator == "+" else -1
        if b == d:
            return self.algebra.add(a, c, sign), b
        return self.algebra.add(multiply(a, d), multiply(c, b), sign), multiply(b, d)

    def _convert_power(self, base: _Quotient, exponent: Fraction) -> _Quotient:
        numerator, denominator = base
        if exponent.denominator > 1:  # a root is one more unknown, and one more equation
            name = self._add_unknown()
            raised = self.algebra.raise_to_power(build_variable(name), exponent.denominator)
            self.zeros.append(
                self.algebra.add(
                    self.algebra.multiply_polynomials(raised, denominator), numerator, -1
                )
            )
            if exponent.denominator % 2 == 0:
                self.even_roots.append(name)
            numerator, denominator = build_variable(name), ONE
        if exponent < 0:
            self.divisors.append(numerator)
            numerator, denominator = denominator, numerator
        multiplicity = abs(exponent.numerator)
        return self.algebra.raise_to_power(numerator, multiplicity), self.algebra.raise_to_power(
            denominator, multiplicity
        )

    def _convert_exponential(
        self, tree: Tree, base: Fraction | _Quotient, exponent: _Quotient
    ) -> _Quotient:
        """Convert a constant to an unknown power. The unknown must occur nowhere else."""
        is_only_occurrence = (
            _count_unknown_leaves(tree) == _count_unknown_leaves(self.tree) and len(self.names) == 1
        )
        if (
            not isinstance(base, Fraction)
            or base <= 0
            or not is_only_occurrence
            or self.exponential
        ):
            raise build_limit_error("degree")
        if base == 1:
            return ONE, ONE
        self.exponential = self._add_unknown(), base, exponent
        return build_variable(self.names[-1]), ONE

    def _add_unknown(self) -> str:
        self.names.append(f"u{len(self.names)}")
        self._check_unknowns()
        return self.names[-1]

    def _check_unknowns(self) -> None:
        if len(self.names) > MAX_UNKNOWNS:
            raise build_limit_error("unknowns")


def _convert_to_quotient(value: Fraction | _Quotient) -> _Quotient:
    return (build_constant(value), ONE) if isinstance(value, Fraction) else value


def _count_unknown_leaves(tree: Tree) -> int:
    return sum(isinstance(node, Unknown) for node in preorder(tree))


def _find_linear_pivot(zeros: list[Polynomial]) -> tuple[Polynomial, str] | None:
    """Return an equation, and an unknown that occurs in it only with a constant coefficient."""
    for zero in sorted(zeros, key=compute_degree):
        for term in zero:
            if len(term) == 1 and sum(term[0] in other for other in zero) == 1:
                return zero, term[0]
    return None


def _find_common_roots(
    zeros: list[Polynomial], divisors: list[Polynomial], names: list[str]
) -> list[Point]:
    if not names:
        return [{}]
    if not zeros:
        raise ExpressionError("underdetermined", "infinitely many solutions")
    lowest = min(zeros, key=compute_degree)
    if len(names) == 1 and compute_degree(lowest) == 2:
        (x,) = names
        a, b, c = (lowest.get((x,) * multiplicity, Fraction(0)) for multiplicity in (2, 1, 0))
        candidates = [{x: root} for root in _solve_quadratic(a, b, c)]
    else:
        from mwp_harness.expressions.nonlinear import (
            find_candidate_roots,  # sympy is slow to import
        )

        candidates = find_candidate_roots(zeros, divisors, names)
    return [point for point in candidates if all(is_root(zero, point) for zero in zeros)]


def _solve_quadratic(a: Fraction, b: Fraction, c: Fraction) -> list[Fraction]:
    discriminant = b * b - 4 * a * c
    if discriminant <= 0:
        return [] if discriminant else [-b / (2 * a)]
    # This form never subtracts two nearly equal rounded values.
    half = -(b + compute_power(discriminant, Fraction(1, 2)) * (1 if b >= 0 else -1)) / 2
    return [half / a, c / half]
