"""Words around a number that show it is not asserted: a denial, a bound, or a larger formula."""

import re

_CONTEXT_LENGTH = 50
_REJECTION_CUES = (
    *("not", "n't", "n’t", "never", "neither", "nor ", " than", "instead", "anything", "wrong"),
    *("incorrect", "impossible", "doubt", "over", "under", "above", "below", "exceed", "at least"),
    *("at most", "up to", " or ", "!=", "\\", *"<>≤≥≠不非错超于至最以"),
)
_FILLER = r"(?:\ (?:be|been|equal(?:\ to)?|[a-z]+ly|just|have|get|the))*"
_DENIAL_BEFORE = re.compile(
    rf"""(?ix) (?: (?:\bnot|n['’]t|\bcannot|\bnever|\bneither|\bnor){_FILLER}
      | (?:(?:not|n['’]t)\ (?:think|believe|say)|\bI\ doubt)\ [\w'’ ]{{0,25}}
      | rather\ than | instead\ of | anything\ but | other\ than
      | 不(?:可能|应该?|会|能)?(?:是|等于|为) | 并非 | ≠ | != | \\neq? ) [\s(]*$"""
)
_DENIAL_AFTER = re.compile(
    r"""(?ix) \s? (?:[a-z]+\ )?? (?: (?:is|was|would\ be)\ (?:wrong|incorrect|impossible)
      | (?:is\ ?n[o'’]t|can\ ?n?[o'’]t\ be)\ (?:the\ (?:\w+\ )?answer|correct|right|possible)
      | \w?(?:是错|不对|不正确|不是答案) )"""
)
_STRICT_BOUND_BEFORE = re.compile(
    r"""(?ix) (?: (?P<word> \b(?:more|less|fewer|greater|larger|smaller|higher|lower|bigger)\ than
                          | \b(?:over|under|above|below|exceeds?)
                          | 超过 | 不到 | 不足 | [大小多少高低]于 )
                  (?:\ or\ equal\ to|或?等于)?
      | (?<![-=<>\w/]) (?:[a-z]\ ?)? (?:[<>]=?|[≤≥]|\\[lg](?:eq?|t)) ) [\s(]*$"""
)
_INCLUSIVE_BOUND_BEFORE = re.compile(
    r"(?i)(?:\bat (?:least|most)|\bup to|至[少多]|最[少多])[^\W\d]{0,3}\s*$"
)
_BOUND_AFTER = re.compile(
    r"(?i)\s?(?:[a-z]+ )??or (?:more|less|fewer|greater|higher|lower)\b|\w{0,2}以[上下]"
)
# "At least 4 buses" answers a question about a minimum or a requirement.
_ASKS_EXTREME = re.compile(
    r"(?i)least|most|minim|maxim|fewest|need|must|\bcan\b|could|requir|enough|should|ha[sve]+ to"
    r"|[至最要需能可够应才]"
)
_SYMBOL = r"(?:(?![aAI]\ [a-z]{2})[a-zA-Z](?![\w'’&]|\.\w)|\\[a-z]+)"
_OPERATOR_AFTER = re.compile(
    rf"""[A-JM-Z]\b | [abeijnqruvw](?![\w/'’.-]) | \+(?![ \w(\\]) | \ (?:squared|cubed|factorial)\b
      | \ {{0,2}}(?:[+*^√]|[-/]\ |-(?=[a-z]\b))\ {{0,2}}\(?{_SYMBOL}
      | /\(?[abknp]\b | \ ?\\(?:sqrt|log|ln|sin|cos|tan|exp)
      | \ ?[^\W\d]{{0,9}}(?:/[^\W\d]{{1,9}})?\ ?(?:[*/+]|\ -\ )\ ?\(?\d""",
    re.VERBOSE,
)
_OPERATOR_BEFORE = re.compile(
    r"(?:[*/+^]|(?<![\w'’])[a-z] ?-|(?<![a-z])(?:log|ln|lg|sin|cos|tan|exp|binom)(?:_\w+)?"
    r"|root of|\b[fgh](?=\(|$))[\s({]*$"
)
_ADJUNCT_BEFORE = re.compile(
    r"""(?ix) (?: \b(?:in|for|at|on|from|with|within|per|after|among|between|into|by|all|every
                      |during|across|original|initial|plus|minus|times)
                | (?<!total\ )(?<!sum\ )(?<!profit\ )(?<!average\ )\bof )
        (?:\ (?:the|its|his|her|their|these|those|a))? \s*$
      | \bover\ (?:the|these|those)\s*$
      | [在每这当用从把]\s*$"""
)
_SUBORDINATE_CLAUSE = re.compile(
    r"(?i)(?:\b(?:since|because|as there|if|when|after|given that|assuming)\b|因为|由于|如果)"
    r"[^,.;:。\n]*$"
)


def has_rejection_cue(text: str) -> bool:
    """Return False if `is_denied` and `is_bound` cannot hold anywhere in `text`; a fast test."""
    return any(map(text.lower().__contains__, _REJECTION_CUES))


def is_denied(text: str, start: int, end: int) -> bool:
    """Return True if `text` denies the number at `text[start:end]`."""
    return bool(_search_before(_DENIAL_BEFORE, text, start) or _DENIAL_AFTER.match(text, end))


def is_bound(text: str, start: int, end: int, question: str) -> bool:
    """Return True if the number is only a bound, and `question` does not ask for a bound."""
    if match := _search_before(_STRICT_BOUND_BEFORE, text, start):
        return not (match["word"] and match["word"].lower() in question.lower())
    if _search_before(_INCLUSIVE_BOUND_BEFORE, text, start) or _BOUND_AFTER.match(text, end):
        preceding = text[max(0, start - _CONTEXT_LENGTH) : start]
        preceding = _INCLUSIVE_BOUND_BEFORE.sub("", preceding)
        return not _ASKS_EXTREME.search(f"{question[-150:]} {preceding}")
    return False


def is_operand(text: str, start: int, end: int, is_result: bool) -> bool:
    """Return True if the number is part of a larger formula: `9 eggs * 2`, `54 - n`, `log 54`."""
    if _OPERATOR_AFTER.match(text, end):
        return True
    return not is_result and bool(_OPERATOR_BEFORE.search(text, max(0, start - 12), start))


def is_adjunct(text: str, start: int) -> bool:
    """Return True if the number is in a prepositional phrase or a subordinate clause."""
    return bool(_search_before(_ADJUNCT_BEFORE, text, start)) or is_subordinate(text, start)


def is_subordinate(text: str, start: int) -> bool:
    """Return True if the number is in a clause that gives a reason or a condition."""
    return bool(_search_before(_SUBORDINATE_CLAUSE, text, start))


def _search_before(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
    return pattern.search(text, max(0, start - _CONTEXT_LENGTH), start)
