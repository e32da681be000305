"""Removes the question (Patel et al., 2021). The remaining accuracy comes from guessing."""

from dataclasses import replace
from functools import partial
from random import Random

from mwp_harness.probes._editing import PLACEHOLDER_PATTERN, EditableProblem
from mwp_harness.probes._registry import Probe
from mwp_harness.problems.example import Example


def change(
    example: Example, random: Random, language: str, is_character_segmented: bool = False
) -> Example | None:
    editable = EditableProblem.from_problem(example.problem, is_character_segmented)
    story = editable._replace(text=editable.text[: editable.find_question() or 0].rstrip(" ,，"))
    return (
        story.to_example(example)
        if PLACEHOLDER_PATTERN.search(story.text) and not story.contains_question()
        else None
    )


_WORD_PROBE = Probe(
    name="no-question", version=1, change=change, needs="a story with numbers, and then a question"
)
_CHARACTER_PROBE = replace(
    _WORD_PROBE, version=2, change=partial(change, is_character_segmented=True)
)
PROBE = replace(_WORD_PROBE, for_characters=_CHARACTER_PROBE)
