"""Step 1: the section of a reply that answers the problem, and the answer markers."""

import json
import re
from contextlib import suppress
from itertools import islice

from mwp_harness._base.text import NUMBERS_AS_TEXT

_NUMBER_FOLLOWS = r"(?=\s{0,9}[-−–$\\*.]{0,4}(?:\d|[dt]?frac))(?!\s?\d[.)]\ +\**[A-Z])"
_COPULA = r"""\b\**
    (?: \ (?: \([^()\n]{1,40}\) | to\ \w+\ (?:\w+\ )?(?:question|problem) | here | in\ \w+ ) )?
    (?: \ (?:is|are|IS|(?:would|will|should|must)\ be)\b
        (?!\ (?:correct|right|wrong|not|valid|reasonable|consistent)\b) | \s?[:：=] | \ [-–]\ )"""
# Each branch opens with a plain character, which lets the search skip ahead.
ANSWER_MARKER = re.compile(
    rf"""\\(?P<box>boxed|fbox|framebox) | <answer> | <\|begin_of_box\|>
      | 答 (?: 案\**(?:】|(?:应该?|就|即)?[是为](?!正确|否|符合|合理|对|错)
                   |\s?[:：=\n]|(?=\s?\d)) | (?<!解答)\**\s?[:：] )
      | \#\#\#\#{_NUMBER_FOLLOWS} | A:(?<![^\n]A:){_NUMBER_FOLLOWS}
      | Antwort(?:\ (?:ist|lautet)\b|\**:) | [Rr]esp(?:uesta|osta)(?:\ final)?(?:\ (?:es|é)\b|\**:)
      | [Rr](?:éponse|isposta)(?:\ finale)?(?:\ (?:est|è)\b|\**\ ?:) | [Оо]твет\**: | 答えは
      | answers?{_COPULA} | A(?:nswers?|NSWERS?)(?:{_COPULA}|\**\ *\n)""",
    re.VERBOSE,
)
_THINKING_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning|THINK)[>\]▷]"
_THINKING_END = re.compile(rf"[<\[◁](?:/{_THINKING_TAG}|\|channel\|>final|\|end_of_thought\|>)")
_THINKING_START = re.compile(
    rf"[<\[◁](?:{_THINKING_TAG}|\|channel\|>analysis|\|begin_of_thought\|>)"
)
_NEW_QUESTION = re.compile(
    r"[\n。](?:[ #*\[]{0,6}(?:Q|(?i:question|problem|user|human)|问题|题目|问) ?\d{0,3}\**[:：\]]"
    r"|<\|(?:im_start\|>)?user)(?=\s*([^?？\n]*))"
)
_KEYS = ("finalanswer", "最终答案", "answer", "answers", "答案", "result", "结果")
"""From the highest priority to the lowest."""
_ANSWER_KEY = re.compile(
    rf"""(?ia)["']({"|".join(_KEYS).replace("final", "final[_ ]?")})["']\s*:\s*"""
)
_ASIDE = re.compile(
    r"""(?=[验检核【cCvV注如希NILW]) (?:
        (?: 验算|检验|验证|核对|【点评】|\b[Vv]erif[yi]
          | \b[Cc]heck(?:ing)?(?=[:*,]|\ (?:the|our|this|by|it)\b) )
        (?s:.*?) (?=\n\W*(?:所以|因此|综上|Therefore|Thus|So\b)|\Z)
      | (?: 注意|注[:：]|如果(?:你|您|我们)?(?:需要|想|有)|希望
          | Note\b|If\ you|Let\ me\ know|Would\ you ) .* )""",
    re.VERBOSE,
)
_ADJACENT_ANSWER_TAGS = re.compile(r"</answer>\s*<answer>")
_DIGITS = re.compile(r"\d+")


def extract_answer_section(reply: str, question: str) -> str:
    """Return `reply` without its thinking, and without a new question that follows its answer."""
    text = _ADJACENT_ANSWER_TAGS.sub(", ", _remove_thinking(reply))
    return text[: _find_new_question(text, question)]


def _find_new_question(text: str, question: str) -> int | None:
    for match in islice(_NEW_QUESTION.finditer(text), 20):
        before = text[: match.start() + 1]
        previous_numbers = _DIGITS.findall(before)
        new_numbers = {*_DIGITS.findall(match[1])} - {*previous_numbers, *_DIGITS.findall(question)}
        if previous_numbers and (new_numbers or ANSWER_MARKER.search(before)):
            return len(before)
    return None


def remove_asides(text: str) -> str:
    """Remove a verification up to the next conclusion, and any note or offer of help."""
    return _ASIDE.sub("", text)


def starts_new_question(reply: str, question: str) -> bool:
    """Return True if `reply` continues with a new question after its answer."""
    return _find_new_question(_remove_thinking(reply), question) is not None


def _remove_thinking(reply: str) -> str:
    if "assistantfinal" in reply or re.match("analysis[^ ]", reply):  # gpt-oss, without its tokens
        return reply.partition("assistantfinal")[2]
    return _THINKING_START.split(_THINKING_END.split(reply)[-1], 1)[0]


def find_json_answer(text: str) -> str | None:
    """Return the value of the answer key, even if the rest of `text` is not valid JSON."""
    if not ('":' in text or "':" in text or '" :' in text) or not (
        keys := list(_ANSWER_KEY.finditer(text))
    ):
        return None
    if ANSWER_MARKER.search(
        text, text.rfind("}") % (len(text) + 1)
    ):  # The JSON was a tool's output.
        return None
    offset = min(
        reversed(keys), key=lambda key: _KEYS.index(re.sub("[_ ]", "", key[1].casefold()))
    ).end()
    value = re.split(r",\s*[\"']|[}\n]", text[offset : offset + 500])[0]
    with suppress(ValueError, RecursionError):
        value = json.JSONDecoder(**NUMBERS_AS_TEXT).raw_decode(text, offset)[0]
    value = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return value.replace("\b", r"\b").replace("\f", r"\f")  # LaTeX that was not escaped
