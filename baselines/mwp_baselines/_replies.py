"""A language model's reply, as a run caches it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mwp_harness.toolkit import migrate, parse_completions, versioned, write_json


class RequestError(Exception):
    """A request returned no reply that could be graded."""


class Reply(NamedTuple):
    """The field names are the keys of the stored format."""

    text: str
    cut: bool
    """The reply was truncated at the token limit."""
    max_tokens: int
    filtered: bool = False
    tokens_in: int = 0
    tokens_out: int = 0
    id: str | None = None
    """The problem's id."""
    asked: str = ""
    """The last user message, which contains the problem."""
    sample: int = 0
    thinking: str = ""
    tokens_thinking: int = 0
    in_parts: bool = False
    refusal: str = ""
    """The server's error message, if it refused the prompt."""
    refused_parameters: Sequence[str] = ()
    server_max_tokens: int | None = None
    """The limit that was requested instead of `max_tokens`, if the server allows no more."""

    def is_valid_for(self, max_tokens: int) -> bool:
        """Return True if a request with the limit `max_tokens` would have had the same reply."""
        limit = min(max_tokens, self.server_max_tokens or max_tokens)
        original_limit = self.server_max_tokens or self.max_tokens
        return limit == original_limit or (limit > original_limit and not self.cut)


def parse_response(response: bytes, max_tokens: int) -> Reply:
    """Parse the body of a chat completion. Raise RequestError if a retry may succeed."""
    try:
        body = json.loads(response)
        if error := body.get("error") or (not body.get("choices") and body.get("message")):
            raise RequestError(f"the server sent an error with status 200: {error}")
        choice = body["choices"][0]
        completion = parse_completions(choice)[0]
        usage = body.get("usage") or {}
        usage_details = usage.get("completion_tokens_details") or usage
        reply = Reply(
            text=completion.text or "",
            cut=completion.is_truncated,
            max_tokens=max_tokens,
            filtered=completion.is_filtered,
            tokens_in=int(usage.get("prompt_tokens") or 0),
            tokens_out=int(usage.get("completion_tokens") or 0),
            thinking=completion.thinking,
            tokens_thinking=int(usage_details.get("reasoning_tokens") or 0),
            in_parts=completion.has_parts,
        )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise RequestError("the server's response is not a chat completion in JSON.") from error
    if completion.is_aborted:
        cause = choice.get("error") or completion.finish_reason
        raise RequestError(f"the server aborted the reply: {cause}.")
    if not (reply.text.strip() or reply.thinking or reply.filtered or reply.cut):
        raise RequestError("the server's reply is empty.")
    return reply


def load_reply(path: Path) -> Reply | None:
    """Return the reply that is cached in `path`, or None if it is absent or corrupt."""
    try:
        return Reply(**migrate("reply", json.loads(path.read_bytes()), path))
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return None


def save_reply(path: Path, reply: Reply) -> None:
    write_json(path, versioned("reply", reply._asdict()))
