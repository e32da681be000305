"""The separators of languages that write 2.500 for 2500 and 2,5 for 2.5."""

import re

from mwp_harness._base.cells import build_thousands_pattern

_LOCALIZED_NUMBER = re.compile(
    rf"(?<![\d.,])(?:(?:{build_thousands_pattern('[.]')})(?:,\d+)?"
    r"|(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))(?!\d|[.,]\d))"
)
_SEPARATOR_CUE = re.compile(r"\.\d{3}|,(?<=\d,)(?!\d{3}\b)\d|,(?<=\b0,)\d")
_FUNCTION_WORDS = re.compile(
    r"""(?ix) \b(?:
        der|das|ist|sind|und|ein|eine|wie|viele?|antwort|lautet|kostet|insgesamt   # German
      | el|los|las|es|una|por|que|cada|tiene|cu[aá]nt[oa]s?|respuesta              # Spanish
      | les|est|une|des|donc|sont|combien|r[ée]ponse                               # French
      | uma|são|é|quant[oaie]s?|resposta|è|sono|quindi|risposta          # Portuguese, Italian
      | het|een|zijn|hoeveel|antwoord | [а-яё]{2,} )\b                   # Dutch, Russian
    """
)
_ENGLISH_WORDS = re.compile(r"(?i)\b(?:the|of|and|is|are|how|answer|so|each)\b")
_CONTEXT_LENGTH = 400


def normalize_separators(text: str, question: str) -> str:
    """Rewrite the numbers of `text` with a decimal point, if its language has a decimal comma."""
    if not _SEPARATOR_CUE.search(text) or not _LOCALIZED_NUMBER.search(text):
        return text
    # A reply without function words is taken to be in the language of the question.
    if (_count_language_evidence(text) or _count_language_evidence(question)) <= 0:
        return text
    return _LOCALIZED_NUMBER.sub(lambda match: match[0].replace(".", "").replace(",", "."), text)


def _count_language_evidence(text: str) -> int:
    """Return the count of function words of decimal-comma languages, minus the English ones."""
    tail = text[-_CONTEXT_LENGTH:]
    return len(_FUNCTION_WORDS.findall(tail)) - len(_ENGLISH_WORDS.findall(tail))
