"""One more sentence before the question, with a quantity that the answer does not need.

It is about something that the problem never mentions, or it could change the answer.
"""

import re
from dataclasses import replace
from functools import partial
from random import Random

from mwp_harness.probes._editing import EditableProblem, make_placeholder
from mwp_harness.probes._registry import Probe
from mwp_harness.problems.example import Example

_SENTENCES = {  # each with a pattern of the problems that it must not be added to
    "zh": {
        "今天 的 气温 是 @ 摄氏度 ，": "温|度|℃|天",
        "街 对面 的 大楼 有 @ 层 ，": "楼|层|街",
        "邻居 家 的 门牌号 是 @ 号 ，": "邻|门|号",
        "窗外 的 电线 上 停 着 @ 只 麻雀 ，": "鸟|雀|只|电线",
        "附近 的 邮局 已经 开 了 @ 年 ，": "邮|年|岁",
    },
    "en": {
        "The temperature outside is @ degrees. ": "temperature|degree|°",
        "The building across the street has @ floors. ": "building|floor|street|stor(ey|ies)",
        "A neighbour lives at house number @. ": "neighbo|house",
        "On the radio, channel @ is playing. ": "radio|channel|play",
        "The town's post office opened @ years ago. ": "post|year|old|town",
    },
}
_REFERS_TO_NUMBERS = re.compile(r"(?i)这些数|以上|上面|上述|数列|规律|these numbers|above")


def change(
    example: Example, random: Random, language: str, is_character_segmented: bool = False
) -> Example | None:
    editable, text = (
        EditableProblem.from_problem(example.problem, is_character_segmented),
        example.problem.text,
    )
    candidates = [
        candidate
        for candidate, excluding_pattern in _SENTENCES[language].items()
        if not re.search(excluding_pattern, text, re.I)
    ]
    if not candidates or editable.find_question() is None or _REFERS_TO_NUMBERS.search(text):
        return None
    used_values = {*example.problem.values, *example.answers}
    numbers = [str(n) for n in range(5, 36) if n not in used_values]
    if not numbers:
        return None
    sentence, number = (
        choices[int(random.random() * len(choices))] for choices in (candidates, numbers)
    )
    if is_character_segmented:
        sentence = " ".join(sentence.replace(" ", ""))
    if not editable.is_prose:
        sentence += " "
    sentence = sentence.replace("@", make_placeholder(len(editable.spellings)))
    sentence = sentence.lower() if text.islower() else sentence  # match the text's case
    offset = editable.find_last_sentence()
    text = editable.text[:offset] + sentence + editable.text[offset:]
    return EditableProblem(
        text, [*editable.spellings, number], [*editable.written, number], editable.is_prose
    ).to_example(example)


_WORD_PROBE = Probe(
    name="distractor", version=1, change=change, needs="a text that ends on a question"
)
_CHARACTER_PROBE = replace(
    _WORD_PROBE, version=2, change=partial(change, is_character_segmented=True)
)
PROBE = replace(_WORD_PROBE, for_characters=_CHARACTER_PROBE)
