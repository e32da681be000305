"""A concurrent, caching client of a chat server. A failed request is never stored as a reply."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from threading import Event, Lock
from typing import Any
from urllib.parse import parse_qsl

import openai
from openai.types.chat import ChatCompletionMessageParam as Message

from mwp_baselines._redaction import Redactor
from mwp_baselines._replies import Reply, RequestError, load_reply, parse_response, save_reply
from mwp_baselines._server_errors import (
    describe_error,
    find_refused_parameters,
    is_context_exceeded,
    is_prompt_refusal,
    parse_token_limit,
)
from mwp_harness import UserError

__all__ = ["ChatClient", "Message"]

_MAX_FAILURE_COUNT = 10
_MAX_ERROR_LENGTH = 500
_SEED_STRIDE = 1_000_003
"""The offset between the seeds of a problem's samples, so that consecutive runs share none."""
_TOKEN_LIMIT_PARAMETERS = ("max_tokens", "max_completion_tokens")
_REQUEST_LOGGERS = ("httpx", "httpx2", "openai._base_client")
"""These log the URL or the body of each request."""
_log = logging.getLogger(__name__)


@dataclass(kw_only=True, repr=False)
class ChatClient:
    base_url: str
    cache_directory: Path
    model: str
    seed: int
    temperature: float
    max_tokens: int
    options: Mapping[str, Any]
    """Parameters that the user set explicitly. A server that refuses one stops the run."""
    samples: int
    grade_cut_replies: bool
    workers: int
    retries: int
    timeout: float
    _refused_parameters: frozenset[str] = field(default=frozenset(), init=False)
    _server_max_tokens: int | None = field(default=None, init=False)
    _lock: Lock = field(default_factory=Lock, init=False)

    def fetch_replies(self, conversations: Mapping[str, list[Message]]) -> list[list[Reply]]:
        """Return the samples for each problem id, in order. Raise UserError if a request fails."""
        replies: dict[tuple[str, int], Reply] = {}
        failures: dict[str, str] = {}
        abort_event = Event()

        def fetch_sample(key: tuple[str, int]) -> None:
            if abort_event.is_set():
                return
            problem_id, sample = key
            try:
                replies[key] = self._fetch_reply(conversations[problem_id], problem_id, sample)
            except RequestError as error:
                failures[problem_id] = self._format_error(str(error))
                if len(failures) >= _MAX_FAILURE_COUNT:
                    abort_event.set()

        with ThreadPoolExecutor(self.workers) as executor:
            try:
                list(executor.map(fetch_sample, product(conversations, range(self.samples))))
            finally:
                abort_event.set()  # After Ctrl-C, send no further paid requests.
        refusals = {key: reply for key, reply in replies.items() if reply.refusal}
        # If most prompts are refused, the cause is the configuration and not the problems.
        if len(conversations) > 2 and 2 * len(refusals) > len(conversations) * self.samples:
            failures |= {problem_id: reply.refusal for (problem_id, _), reply in refusals.items()}
        if failures:
            first_id = next(problem_id for problem_id in conversations if problem_id in failures)
            raise UserError(
                f"{len(failures)} requests failed, first that of problem {first_id}: "
                f"{failures[first_id]}\nNothing was scored. The replies received are cached: "
                "repeat the command to resume."
            )
        for (problem_id, sample), reply in refusals.items():
            save_reply(self._get_cache_path(conversations[problem_id], sample), reply)
        return [
            [replies[problem_id, sample] for sample in range(self.samples)]
            for problem_id in conversations
        ]

    def _fetch_reply(self, messages: list[Message], problem_id: str, sample: int) -> Reply:
        path = self._get_cache_path(messages, sample)
        reply = load_reply(path)
        if reply is None or not reply.is_valid_for(self.max_tokens):
            reply = self._request_with_retries(messages, self._compute_seed(sample))
            reply = reply._replace(
                text=self._redactor.redact_reply(reply.text),
                thinking=self._redactor.redact_reply(reply.thinking),
                id=problem_id,
                asked=str(messages[-1]["content"]),
                sample=sample,
                refused_parameters=sorted(self._refused_parameters),
                server_max_tokens=self._server_max_tokens,
            )
            if not reply.refusal:
                save_reply(path, reply)
        if reply.cut and not self.grade_cut_replies:
            remedy = "Raise max_tokens, or pass"
            if reply.server_max_tokens:
                remedy = f"The server allows at most max_tokens={reply.server_max_tokens}. Pass"
            raise RequestError(
                f"the reply was truncated at {reply.tokens_out or reply.max_tokens} tokens. "
                f"{remedy} --set grade_cut_replies=true."
            )
        return reply

    def _compute_seed(self, sample: int) -> int:
        return (self.seed + sample * _SEED_STRIDE) % 2**32

    def _get_cache_path(self, messages: list[Message], sample: int) -> Path:
        seed = self._compute_seed(sample)
        request = [self.model, self.temperature, seed, messages, *self.options.items()]
        digest = hashlib.sha256(json.dumps(request).encode()).hexdigest()
        return self.cache_directory / f"{digest[:32]}.json"

    def _request_with_retries(self, messages: list[Message], seed: int) -> Reply:
        if not self.base_url:
            raise RequestError("it is not cached, and base_url and OPENAI_BASE_URL are not set.")
        last_error = RequestError()
        for _ in range(1 + self.retries):
            try:
                return parse_response(self._send_request(messages, seed), self.max_tokens)
            except RequestError as error:
                last_error = error
            except openai.OpenAIError as error:
                if not is_prompt_refusal(error):
                    raise RequestError(describe_error(error)) from None
                refusal = self._format_error(describe_error(error))
                return Reply("", False, self.max_tokens, filtered=True, refusal=refusal)
        raise last_error

    def _send_request(self, messages: list[Message], seed: int) -> bytes:
        """Return the response body. Repeat the request while an error says how to correct it."""
        send_token_limit = True
        while True:
            token_limit = self._server_max_tokens or self.max_tokens
            parameters = self._build_parameters(seed, token_limit if send_token_limit else None)
            try:
                return self._client.chat.completions.with_raw_response.create(
                    model=self.model, messages=messages, extra_body=parameters | dict(self.options)
                ).content
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                description = describe_error(error)
                if is_context_exceeded(description):
                    if not send_token_limit:
                        raise
                    send_token_limit = False  # The limit alone may exceed the context.
                elif stated_limit := parse_token_limit(description, token_limit):
                    self._lower_token_limit(stated_limit)
                elif names := find_refused_parameters(description, parameters):
                    self._omit_parameters(names)
                else:
                    raise

    def _build_parameters(self, seed: int, token_limit: int | None) -> dict[str, float]:
        refused = self._refused_parameters
        parameters = {"temperature": self.temperature, "seed": seed}
        limit_names = [name for name in _TOKEN_LIMIT_PARAMETERS if name not in refused]
        if token_limit and limit_names:
            parameters[limit_names[0]] = token_limit
        return {name: value for name, value in parameters.items() if name not in refused}

    def _lower_token_limit(self, limit: int) -> None:
        with self._lock:
            if limit < (self._server_max_tokens or self.max_tokens):
                _log.warning("The server allows at most max_tokens=%d; requesting that.", limit)
                self._server_max_tokens = limit

    def _omit_parameters(self, names: set[str]) -> None:
        with self._lock:
            for name in sorted(names - self._refused_parameters):
                _log.warning("The server refuses the parameter %s; omitting it.", name)
            self._refused_parameters |= names

    def _format_error(self, description: str) -> str:
        return self._redactor.redact_message(description)[:_MAX_ERROR_LENGTH]

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(os.environ.get("OPENAI_API_KEY", ""), self.base_url, self.options)

    @cached_property
    def _client(self) -> openai.OpenAI:
        """The SDK client, which retries with backoff on 429, 5xx, timeouts and lost connections."""
        for name in _REQUEST_LOGGERS:
            logging.getLogger(name).addFilter(self._redactor)
        address, _, query = self.base_url.partition("?")
        try:
            return openai.OpenAI(
                base_url=address,
                default_query=dict(parse_qsl(query)),
                api_key=os.environ.get("OPENAI_API_KEY") or "no-key-given",  # for local servers
                max_retries=self.retries,
                timeout=self.timeout,
            )
        except Exception as error:  # noqa: BLE001
            # The URL parser's message may quote part of a password.
            raise UserError(
                f"base_url or a proxy variable is not a valid URL ({type(error).__name__}). "
                "Expected a form such as http://localhost:8000/v1."
            ) from None
