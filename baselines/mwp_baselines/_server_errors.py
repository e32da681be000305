"""Classification of the error responses of OpenAI-compatible servers."""

import json
import re
from collections.abc import Iterable

import openai

_UNSUPPORTED_PARAMETER = re.compile(
    r"(?i)support|unrecogni|unknown|unexpected|not (allowed|permitted)|forbidden"
)
_INVALID_VALUE = re.compile(r"(?i)only|too large|range|less than|greater than")
_CONTEXT_EXCEEDED = re.compile(
    r"(?i)context (length|window|size)|max_model_len|too long|tokens \+ .max_new_tokens"
)
_CONTENT_POLICY = re.compile(
    r"(?i)content.filter|invalid.prompt|policy|flagged|moderat|inspection|inappropriate"
    r"|exists risk|sensitive|safety|敏感"
)
_TOKEN_LIMIT_NAME = re.compile(r"(?i)max_?(?:completion_|output_?|new_)?tokens")
_UPPER_BOUND = re.compile(
    r"""(?ix)
    (?: [\[(]\d+,\ ? | at\ most | or\ equal\ to | <= | \d\ > | \d\ (?:\(inclusive\)\ )?(?:to|and)
      | (?:no|not|not\ be)\ (?:more|greater)\ than | not\ exceed | (?P<strict>less\ than)
      | (?:maximum|limit)(?:\ [a-z_`]+){0,4}?(?:\ is|\ of|:) )
    [ `']* (?P<bound>\d{1,3}(?:,\d{3})+|\d{1,9}) (?P<exclusive>\ \(exclusive)?"""
)


def describe_error(error: openai.OpenAIError) -> str:
    """Return the error with its response body, which openai's own message may omit."""
    if not isinstance(error, openai.APIStatusError):
        return f"{type(error).__name__}: {error}"
    try:
        # A validation error echoes the request as `input`, which would match any pattern.
        parsed_body = json.loads(error.response.text, object_hook=_remove_input)
        body = json.dumps(parsed_body, ensure_ascii=False)
    except ValueError:
        body = error.response.text
    return f"{type(error).__name__}: status {error.status_code}: {body}"


def is_prompt_refusal(error: openai.OpenAIError) -> bool:
    """Return True if the server refused this prompt for its content or its length."""
    if getattr(error, "status_code", None) not in (400, 403, 422, 451):
        return False
    description = describe_error(error)
    return bool(_CONTENT_POLICY.search(description)) or is_context_exceeded(description)


def is_context_exceeded(description: str) -> bool:
    return bool(_CONTEXT_EXCEEDED.search(description))


def parse_token_limit(description: str, requested_limit: int) -> int | None:
    """Return the maximum of `max_tokens` that the error states, if below `requested_limit`."""
    if not _TOKEN_LIMIT_NAME.search(description):
        return None
    for match in _UPPER_BOUND.finditer(description):
        limit = int(match["bound"].replace(",", ""))
        if match["strict"] or match["exclusive"]:
            limit -= 1
        if 0 < limit < requested_limit:
            return limit
    return None


def find_refused_parameters(description: str, parameters: Iterable[str]) -> set[str]:
    """Return the `parameters` that the error refuses, so that a request can omit them.

    A token limit whose value is refused is not omitted: the replies would have an unknown limit.
    """
    names = {name for name in parameters if re.search(rf"\b{name}\b", description)}
    if _INVALID_VALUE.search(description):
        return {name for name in names if not _TOKEN_LIMIT_NAME.fullmatch(name)}
    return names if _UNSUPPORTED_PARAMETER.search(description) else set()


def _remove_input(fields: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if name != "input"}
