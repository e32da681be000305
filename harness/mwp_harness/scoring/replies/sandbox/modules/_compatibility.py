# mypy: ignore-errors
"""Helpers for rewritten programs. Like its siblings, this module runs only inside the sandbox."""

from fractions import Fraction


def exit_program(status=None):
    raise SystemExit


def to_real(value):
    if isinstance(value, tuple):
        return tuple(to_real(item) for item in value)
    return float(value) if isinstance(value, Fraction) else value


def to_falsy(value):
    return 0 if isinstance(value, Fraction) and value == 0 else value


def build_key(key=None):
    return to_real if key is None else lambda value: to_real(key(value))


class Generator:
    """An iterator over what `produce` emits, which may be infinite.

    Monty cannot suspend a function, so `produce` is rerun for a longer prefix when needed.
    """

    def __init__(self, produce, arguments):
        self.produce = produce
        self.arguments = arguments
        self.items = []
        self.index = 0
        self.is_complete = False

    def __iter__(self):
        return self

    def __next__(self):
        if self.index == len(self.items) and not self.is_complete:
            self.fill_buffer(max(64, 8 * self.index))
        if self.index >= len(self.items):
            raise StopIteration
        self.index += 1
        return self.items[self.index - 1]

    def fill_buffer(self, size):
        items = []

        def emit(values):
            for value in values:
                items.append(list(value) if type(value) is list else value)
                if len(items) == size:
                    raise KeyboardInterrupt  # `except Exception` in the program does not catch it

        try:
            self.produce(emit, *self.arguments)
            self.is_complete = True
        except KeyboardInterrupt:
            pass
        if items[: len(self.items)] != self.items:
            raise NotImplementedError("a generator with side effects")
        self.items = items
