"""The parser of chat completions, shared by `mwp score` and the `llm` baseline."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

FINISH_REASON_KEYS = ("finish_reason", "stop_reason", "done_reason", "finishReason")
_TRUNCATION_REASONS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "token_limit"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), "token_limit"),
    **dict.fromkeys(("abort", "aborted", "error", "insufficient_system_resource"), "aborted"),
}
_FILTER_REASONS = ("content_filter", "refusal", "safety", "recitation", "prohibited_content")
_PAYLOAD_KEYS = (
    *("choices", "candidates", "message", "content", "parts", "output"),
    *("text", "generated_text", "response"),
)
_FAILURE_KEYS = ("error", "promptFeedback", "prompt_feedback")
_THINKING_TYPES = ("thinking", "reasoning")
_TEXT_TYPES = ("text", "output_text", "input_text", "message")
_ASSISTANT_ROLES = ("assistant", "model")


class Completion(NamedTuple):
    """One reply of a language model. `text` is None if the request returned no text."""

    text: str | None
    finish_reason: str = ""
    """In lower case; empty if the server gave none."""
    thinking: str = ""
    has_refusal: bool = False
    has_parts: bool = False
    """Whether the content was a list of parts."""

    @property
    def is_truncated(self) -> bool:
        """Whether generation stopped early, at a token limit or because the server aborted."""
        return self.finish_reason in _TRUNCATION_REASONS

    @property
    def is_aborted(self) -> bool:
        """Whether the server failed during generation, so that a retry may succeed."""
        return _TRUNCATION_REASONS.get(self.finish_reason) == "aborted"

    @property
    def is_filtered(self) -> bool:
        """Whether a content filter or the model refused the request."""
        return self.has_refusal or self.finish_reason in _FILTER_REASONS


def parse_completions(value: object, finish_reason: object = None) -> list[Completion]:
    """Return the replies in `value`, at least one.

    `value` is a text, a message, a conversation, a choice, a response body, or a list of these.
    `finish_reason` applies unless `value` has its own. Raises ValueError for any other type.
    """
    reason = finish_reason.lower() if isinstance(finish_reason, str) else ""
    return _parse_value(value, Completion(None, reason))


def join_text_parts(parts: Sequence[Any]) -> str:
    """Concatenate the text of `parts`, without thinking, tool calls and commentary messages."""
    return "".join(
        _get_part_text(part)
        for part in parts
        if isinstance(part, dict)
        and part.get("type", "text") in _TEXT_TYPES
        and not _is_thinking(part)
        and part.get("phase") != "commentary"
    )


def _parse_value(value: object, inherited: Completion) -> list[Completion]:
    """`inherited` carries the fields that were set by the objects enclosing `value`."""
    if value is None or isinstance(value, str):
        return [Completion(value, *inherited[1:])]
    if isinstance(value, dict):
        return _parse_object(value, inherited)
    if not isinstance(value, list | tuple):
        raise ValueError(f"a reply must be text, not {value!r:.60}")
    if value and all(map(_is_part, value)):
        return [_merge_parts(value, inherited)]
    roles = [item.get("role") if isinstance(item, dict) else None for item in value]
    if "user" in roles:  # a conversation, whose reply is its last message
        value = value[-1:] if roles[-1] in _ASSISTANT_ROLES else []
    completions = [completion for item in value for completion in _parse_value(item, inherited)]
    return completions or [inherited]


def _parse_object(value: Mapping[str, Any], inherited: Completion) -> list[Completion]:
    reason = next(filter(None, map(value.get, FINISH_REASON_KEYS)), None)
    if isinstance(details := value.get("incomplete_details"), dict):
        reason = details.get("reason")
    thinking = value.get("reasoning_content") or value.get("reasoning") or value.get("thinking")
    inherited = Completion(
        None,
        reason.lower() if isinstance(reason, str) else inherited.finish_reason,
        thinking if isinstance(thinking, str) else inherited.thinking,
        inherited.has_refusal or bool(value.get("refusal")),
    )
    if value.get("object") == "error":
        return [inherited]
    for key in filter(value.__contains__, _PAYLOAD_KEYS):
        if key == "parts" and isinstance(value[key], list):
            return [_merge_parts(value[key], inherited)]
        if value[key] is not None:
            return _parse_value(value[key], inherited)
    if reason or not value or not value.keys().isdisjoint((*_PAYLOAD_KEYS, *_FAILURE_KEYS, "role")):
        return [inherited]
    raise ValueError(f"a reply must be text, not {value!r:.60}")


def _merge_parts(parts: Sequence[Any], inherited: Completion) -> Completion:
    thinking = "".join(_get_part_text(part) for part in parts if _is_thinking(part))
    return inherited._replace(
        text=join_text_parts(parts), thinking=inherited.thinking or thinking, has_parts=True
    )


def _is_part(value: object) -> bool:
    """A content part, or an output item of the Responses API. A full message has a stop reason."""
    return (
        isinstance(value, dict)
        and "type" in value
        and value.keys().isdisjoint(FINISH_REASON_KEYS)
        and value.get("role", "assistant") == "assistant"
    )


def _is_thinking(part: object) -> bool:
    return isinstance(part, dict) and bool(
        part.get("type") in _THINKING_TYPES or part.get("thought")
    )


def _get_part_text(part: Mapping[str, Any]) -> str:
    values = (part.get(key) for key in ("text", "content", *_THINKING_TYPES))
    value = next(filter(None, values), "")
    return join_text_parts(value) if isinstance(value, list) else str(value)
