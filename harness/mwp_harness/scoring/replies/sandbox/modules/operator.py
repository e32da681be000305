# mypy: ignore-errors
"""The arithmetic of the standard `operator` module, for the sandbox."""


def add(left, right):
    return left + right


def sub(left, right):
    return left - right


def mul(left, right):
    return left * right


def truediv(left, right):
    return left / right
