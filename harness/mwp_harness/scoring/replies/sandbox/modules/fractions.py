# mypy: ignore-errors
"""`fractions.Fraction` in the subset of Python that the sandbox runs."""

import math
from decimal import Decimal


def _to_ratio(value):
    if isinstance(value, Fraction):
        return value.numerator, value.denominator
    if isinstance(value, str):
        numerator, _, denominator = value.strip().partition("/")
        if denominator:
            return int(numerator), int(denominator)
        return Decimal(numerator).as_integer_ratio()
    return (int(value), 1) if isinstance(value, int) else value.as_integer_ratio()


def _define_operator(exact, inexact):
    """Return the method and the reflected method of a binary operator on a/b and c/d."""

    def apply_operator(left, right):
        if isinstance(left, float) or isinstance(right, float):
            return inexact(float(left), float(right))
        return exact(*_to_ratio(left), *_to_ratio(right))

    return apply_operator, lambda right, left: apply_operator(left, right)


def _raise_to_power(a, b, c, d):
    if d != 1:
        return (a / b) ** (c / d)
    return Fraction(a**c, b**c) if c >= 0 else Fraction(b**-c, a**-c)


_ADD = _define_operator(lambda a, b, c, d: Fraction(a * d + c * b, b * d), lambda x, y: x + y)
_SUB = _define_operator(lambda a, b, c, d: Fraction(a * d - c * b, b * d), lambda x, y: x - y)
_MUL = _define_operator(lambda a, b, c, d: Fraction(a * c, b * d), lambda x, y: x * y)
_DIV = _define_operator(lambda a, b, c, d: Fraction(a * d, b * c), lambda x, y: x / y)
_FLOORDIV = _define_operator(lambda a, b, c, d: a * d // (b * c), lambda x, y: x // y)
_MOD = _define_operator(lambda a, b, c, d: Fraction(a * d % (b * c), b * d), lambda x, y: x % y)
_POW = _define_operator(_raise_to_power, lambda x, y: x**y)


class Fraction:
    __add__ = _ADD[0]
    __radd__ = _ADD[1]
    __sub__ = _SUB[0]
    __rsub__ = _SUB[1]
    __mul__ = _MUL[0]
    __rmul__ = _MUL[1]
    __truediv__ = _DIV[0]
    __rtruediv__ = _DIV[1]
    __floordiv__ = _FLOORDIV[0]
    __rfloordiv__ = _FLOORDIV[1]
    __mod__ = _MOD[0]
    __rmod__ = _MOD[1]
    __pow__ = _POW[0]
    __rpow__ = _POW[1]

    def __init__(self, numerator=0, denominator=1):
        a, b = _to_ratio(numerator)
        c, d = _to_ratio(denominator)
        if b * c == 0:
            raise ZeroDivisionError("division by zero")
        divisor = math.gcd(a * d, b * c) * (1 if b * c > 0 else -1)
        self.numerator = a * d // divisor
        self.denominator = b * c // divisor

    def as_integer_ratio(self):
        return self.numerator, self.denominator

    def is_integer(self):
        return self.denominator == 1

    def limit_denominator(self, max_denominator=1_000_000):
        if self.denominator <= max_denominator:
            return self
        # The last two convergents of the continued fraction, p0/q0 and p1/q1.
        p0, q0, p1, q1 = 0, 1, 1, 0
        dividend, divisor = self.numerator, self.denominator
        while q0 + dividend // divisor * q1 <= max_denominator:
            term = dividend // divisor
            p0, q0, p1, q1 = p1, q1, p0 + term * p1, q0 + term * q1
            dividend, divisor = divisor, dividend % divisor
        steps = (max_denominator - q0) // q1
        convergent, bound = Fraction(p1, q1), Fraction(p0 + steps * p1, q0 + steps * q1)
        is_closer = (abs(convergent - self) - abs(bound - self)).numerator <= 0
        return convergent if is_closer else bound

    def __eq__(self, other):
        is_number = isinstance(other, (int, float, Fraction))
        return is_number and abs(other) != math.inf and _to_ratio(other) == _to_ratio(self)

    def __hash__(self):
        return hash(self.numerator if self.denominator == 1 else float(self))

    def __neg__(self):
        return Fraction(-self.numerator, self.denominator)

    def __abs__(self):
        return Fraction(abs(self.numerator), self.denominator)

    def __float__(self):
        return self.numerator / self.denominator

    def __floor__(self):
        return self.numerator // self.denominator

    def __ceil__(self):
        return -(-self.numerator // self.denominator)

    def __int__(self):
        return math.floor(self) if self.numerator >= 0 else math.ceil(self)

    def __round__(self, digits=None):
        if digits is not None:
            scale = Fraction(10) ** digits
            return round(self * scale) / scale
        quotient, remainder = divmod(self.numerator, self.denominator)
        excess = 2 * remainder - self.denominator
        return quotient + 1 if excess > 0 or (excess == 0 and quotient % 2) else quotient

    def __str__(self):
        return str(self.numerator) if self.is_integer() else f"{self.numerator}/{self.denominator}"

    def __repr__(self):
        return str(self)
