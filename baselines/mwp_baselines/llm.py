"""A language model behind any OpenAI-compatible server, zero-shot or with retrieved examples."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from mwp_baselines._chat import ChatClient, Message
from mwp_baselines._replies import Reply
from mwp_baselines._retriever import TfidfRetriever
from mwp_harness import Context, Example, Prediction, Problem, Solver, UserError, extract_answer
from mwp_harness.toolkit import (
    EXTRACTOR_VERSION,
    INCIDENTAL,
    PATH,
    SECRET,
    SERVED_NAME,
    Report,
    read_text,
    require,
    to_infix,
    vote_unordered,
)

TITLE = "{model}"
VERSION = 2
# Both instructions request brief reasoning, then an equation line and an answer line.
INSTRUCTION = (
    "解答这道数学应用题。可以先简短推理，最后写两行。"
    "第一行以“方程：”开头，写出求解的算式或方程：只用题中的数、常数、未知数 x 和 y "
    "以及 + - * / ^ ( ) =，多个方程用分号隔开。第二行以“答案：”开头，写出数值。"
)
ENGLISH_INSTRUCTION = (
    "Solve this math word problem. You may reason briefly first. End with two lines. "
    'The first starts with "Equation:" and gives the expression or equations that solve it, in '
    "the problem's numbers, constants, the unknowns x and y, and + - * / ^ ( ) =, with semicolons "
    'between equations. The second starts with "Answer:" and gives the value.'
)
_PROMPTS = {
    "zh": (INSTRUCTION, "方程：", "答案："),
    "en": (ENGLISH_INSTRUCTION, "Equation: ", "Answer: "),
}
_QUESTION = "{question}"
_CALCULATOR_ANNOTATION = re.compile(r"<<[^<>]*>>")
_SAMPLING_CHECK_COUNT = 30
_REPLY_COUNTERS: dict[str, Callable[[Reply], object]] = {
    "cut_replies": lambda reply: reply.cut,
    "filtered_replies": lambda reply: reply.filtered,
    "refused_prompts": lambda reply: reply.refusal,
    "replies_of_thinking_only": lambda reply: reply.thinking and not reply.text.strip(),
    "replies_in_parts": lambda reply: reply.in_parts,
}


@dataclass(frozen=True)
class LanguageModel:
    model: str = field(default="", metadata=SERVED_NAME)
    shots: int = 0
    temperature: float = 0.0
    max_tokens: int = 16_384
    grade_cut_replies: bool = False
    """Grade a reply that was truncated at `max_tokens`. Otherwise it stops the run."""
    base_url: str = field(default="", metadata=INCIDENTAL | SECRET)
    """Defaults to the environment variable OPENAI_BASE_URL."""
    workers: int = field(default=8, metadata=INCIDENTAL)
    retries: int = field(default=4, metadata=INCIDENTAL)
    timeout: float = field(default=600.0, metadata=INCIDENTAL)
    samples: int = 1
    """The number of replies per problem. The majority value is graded."""
    prompt: str = field(default="", metadata=PATH)
    """A file with the system prompt or, if it contains `{question}`, the user message template."""
    reasoning_effort: str = ""
    top_p: float | None = None
    stop: str = ""
    """A string, or a JSON list of strings."""
    extra_body: str = field(default="", metadata=SECRET)
    """A JSON object of additional request parameters."""

    needs_equations: ClassVar[bool] = False
    predicts_valid: ClassVar[bool] = False

    @property
    def needs_training(self) -> bool:
        return self.shots > 0

    def __post_init__(self) -> None:
        require(self, "shots temperature retries timeout", least=0)
        require(self, "max_tokens workers samples", least=1)
        if self.samples > 1 and not self.temperature:
            raise UserError(
                f"samples={self.samples} needs a temperature above 0, such as --set "
                "temperature=0.7. At temperature=0 all samples are identical."
            )
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise UserError(f"top_p must be above 0 and at most 1, not {self.top_p}.")
        self._build_request_options()

    def _build_request_options(self) -> dict[str, Any]:
        """Return the request parameters that are sent only if the user set them."""
        try:
            extra_body = {**json.loads(self.extra_body or "{}")}
            stop = json.loads(self.stop) if self.stop.startswith('["') else self.stop
        except (ValueError, TypeError) as error:
            raise UserError(
                f"extra_body must be a JSON object, and stop a string or a JSON list: {error}."
            ) from None
        options = {"reasoning_effort": self.reasoning_effort, "top_p": self.top_p, "stop": stop}
        return {name: value for name, value in options.items() if value} | extra_body

    def _create_client(self, context: Context) -> ChatClient:
        base_url = self.base_url or os.environ.get("OPENAI_BASE_URL", "")
        cache_directory = context.model_dir / "replies"
        if not self.model or not (base_url or cache_directory.exists()):
            raise UserError(
                "llm needs --set model=NAME, and a server: --set base_url=URL or OPENAI_BASE_URL."
            )
        return ChatClient(
            base_url=base_url,
            cache_directory=cache_directory,
            model=self.model,
            seed=context.seed,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
            options=self._build_request_options(),
            samples=self.samples,
            grade_cut_replies=self.grade_cut_replies,
            workers=self.workers,
            retries=self.retries,
            timeout=self.timeout,
        )

    def fit(self, train: Sequence[Example], valid: Sequence[Example], context: Context) -> Solver:
        client = self._create_client(context)
        report = context.report
        retriever = TfidfRetriever(train, answers_suffice=True) if self.shots else None
        instruction, *labels = _PROMPTS[context.language]
        if self.prompt:
            report.inputs = instruction = read_text(Path(self.prompt)).strip()
            if not instruction:
                raise UserError(f"{self.prompt}: the prompt is empty.")
        report.may_have_seen_test = True
        report.extractor = EXTRACTOR_VERSION
        report.notes |= dict.fromkeys(_REPLY_COUNTERS, 0)
        is_sampling_checked = self.samples == 1

        def solve_problems(problems: Sequence[Problem]) -> list[Prediction]:
            nonlocal is_sampling_checked
            if retriever:
                shots = retriever.find(problems, self.shots, others_only=True)
            else:
                shots = ([] for _ in problems)
            conversations = {
                problem.id: _build_conversation(instruction, labels, problem, examples)
                for problem, examples in zip(problems, shots, strict=True)
            }
            if not is_sampling_checked:  # Check on a few problems, before paying for all.
                first_conversations = dict(islice(conversations.items(), _SAMPLING_CHECK_COUNT))
                _check_sampling(client.fetch_replies(first_conversations))
                is_sampling_checked = True
            replies = client.fetch_replies(conversations)
            _record_usage([reply for samples in replies for reply in samples], report)
            return [
                vote_unordered([extract_answer(reply.text, problem) for reply in samples], problem)
                for problem, samples in zip(problems, replies, strict=True)
            ]

        return solve_problems


def _build_conversation(
    instruction: str, labels: Sequence[str], problem: Problem, shots: Sequence[Example]
) -> list[Message]:
    is_template = _QUESTION in instruction
    template = instruction if is_template else _QUESTION
    messages: list[Message] = [] if is_template else [{"role": "system", "content": instruction}]
    for example in reversed(shots):  # The most similar example is adjacent to the question.
        question = template.replace(_QUESTION, example.problem.text)
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": _format_solution(example, labels)})
    return [*messages, {"role": "user", "content": template.replace(_QUESTION, problem.text)}]


def _format_solution(example: Example, labels: Sequence[str]) -> str:
    equation = example.equation
    if "number" in equation and example.tree:  # The prompt shows numbers, not placeholders.
        equation = to_infix(example.tree, example.problem.fractions)
    lines = [_CALCULATOR_ANNOTATION.sub("", example.solution)] if example.solution else []
    values = (equation, ", ".join(example.listed_answers))
    lines += (label + value for label, value in zip(labels, values, strict=True) if value)
    return "\n".join(lines)


def _check_sampling(replies: Sequence[Sequence[Reply]]) -> None:
    if all(len({(reply.text, reply.thinking) for reply in samples}) == 1 for samples in replies):
        raise UserError(
            f"The {len(replies[0])} samples of each of {len(replies)} problems are identical, so "
            "the server does not sample. Enable its sampling (for `transformers serve`, do_sample "
            "in the model's generation config) and restart with --force, or use samples=1."
        )


def _record_usage(replies: Sequence[Reply], report: Report) -> None:
    """Add the counts of tokens and of unusual replies to `report`."""
    for name, predicate in _REPLY_COUNTERS.items():
        report.notes[name] += sum(bool(predicate(reply)) for reply in replies)
    if refused := {name for reply in replies for name in reply.refused_parameters}:
        report.notes["refused_parameters"] = sorted(
            {*refused, *report.notes.get("refused_parameters", ())}
        )
    if limits := [reply.server_max_tokens for reply in replies if reply.server_max_tokens]:
        report.notes["server_max_tokens"] = min(limits)
    token_counts = Counter(
        input=sum(reply.tokens_in for reply in replies),
        output=sum(reply.tokens_out for reply in replies),
        thinking=sum(reply.tokens_thinking for reply in replies),
    )
    report.tokens = dict(Counter(report.tokens) + token_counts)
