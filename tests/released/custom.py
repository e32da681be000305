"""A user's method, as stored runs of earlier releases hashed it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Custom:
    def fit(self, train, valid, context):
        return lambda problems: ["n0+n1"] * len(problems)
