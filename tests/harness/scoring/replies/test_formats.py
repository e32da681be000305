"""The output files of other tools."""

import json
from pathlib import Path

import jmespath
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwp_harness import score
from mwp_harness.scoring.replies.formats import compile_path
from mwp_harness.scoring.replies.formats._completions import parse_completions
from support import write_lines

LOGS = Path(__file__).with_name("logs")
"""Written by inspect_ai 0.3.299's mock model and lm-eval 0.4.13's dummy, on its test.jsonl."""


def format_reply(example):
    return f"First 1+1=2. So it is $\\boxed{{{example.listed_answers[0]}}}$."


def build_chat_completion(text, is_truncated, sample_count=1):
    message = {"role": "assistant", "content": text, "reasoning_content": "The answer is 1."}
    choice = {"message": message, "finish_reason": "length" if is_truncated else "stop"}
    return {"id": "chatcmpl-1", "choices": [choice] * sample_count}


def build_response(text, is_truncated):
    messages = [
        {
            "type": "message",
            "role": "assistant",
            "phase": phase,
            "content": [{"type": "output_text", "text": content}],
        }
        for phase, content in (("commentary", r"\boxed{1}"), ("final_answer", text))
    ]
    details = {"reason": "max_output_tokens"} if is_truncated else None
    output = [{"type": "reasoning"}, *messages]
    return {"object": "response", "output": output, "incomplete_details": details}


def build_anthropic_result(text, is_truncated):
    reason = "model_context_window_exceeded" if is_truncated else "end_turn"
    return {"message": {"content": [{"type": "text", "text": text}], "stop_reason": reason}}


def build_gemini_response(text, is_truncated):
    content = {"role": "model", "parts": [{"text": text}, {"text": r"\boxed{1}", "thought": True}]}
    reason = "MAX_TOKENS" if is_truncated else "STOP"
    return {"candidates": [{"content": content, "finishReason": reason}]}


def build_vllm_outputs(text, is_truncated):
    return [{"text": text, "finish_reason": "length" if is_truncated else "stop"}]


def build_ollama_fields(is_truncated):
    return {"model": "m", "done": True, "done_reason": "length" if is_truncated else "stop"}


FORMATS_WITH_FINISH_REASON = {
    "openai_batch": lambda problem, *reply: {
        "id": "batch_req_1",
        "custom_id": problem.id,
        "response": {"body": build_chat_completion(*reply)},
    },
    "responses_batch": lambda problem, *reply: {
        "custom_id": problem.id,
        "response": {"body": build_response(*reply)},
    },
    "response": lambda problem, *reply: build_response(*reply) | {"question": problem.text},
    "anthropic": lambda problem, *reply: {
        "custom_id": problem.id,
        "result": build_anthropic_result(*reply),
    },
    "chat": lambda problem, *reply: build_chat_completion(*reply) | {"question": problem.text},
    "gemini": lambda problem, *reply: build_gemini_response(*reply) | {"id": problem.id},
    "gemini_batch": lambda problem, *reply: {
        "key": problem.id,
        "response": build_gemini_response(*reply),
    },
    "vertex_batch": lambda problem, *reply: {
        "status": "",
        "request": {"contents": [{"role": "user", "parts": [{"text": problem.text}]}]},
        "response": build_gemini_response(*reply),
    },
    "vllm": lambda problem, *reply: {
        "request_id": "7",
        "prompt": f"<|user|>Solve: {problem.text}<|assistant|>",
        "outputs": build_vllm_outputs(*reply),
    },
    "vllm_without_prompt": lambda problem, *reply: {
        "request_id": problem.id,
        "prompt": None,
        "outputs": build_vllm_outputs(*reply),
    },
    "ollama_generate": lambda problem, text, is_truncated: (
        {"id": problem.id, "response": text} | build_ollama_fields(is_truncated)
    ),
    "ollama_chat": lambda problem, text, is_truncated: (
        {"id": problem.id, "message": {"content": text, "thinking": "1"}}
        | build_ollama_fields(is_truncated)
    ),
    "qwen_math": lambda problem, text, is_truncated: {
        "idx": 0,
        "question": problem.text,
        "gt": "1",
        "code": [text],
        "pred": ["1"],
        "finish_reason": ["length" if is_truncated else "stop"],
    },
}


@pytest.mark.parametrize("name", FORMATS_WITH_FINISH_REASON)
def test_formats_with_finish_reason(demo, name):
    records = [
        FORMATS_WITH_FINISH_REASON[name](example.problem, format_reply(example), index == 0)
        for index, example in enumerate(demo.test[:10])
    ]
    summary = score(write_lines("r.jsonl", records), demo, limit=10).summary()
    assert (summary["answer_correct"], summary["failures"]) == (9, {"cut": 1})
    assert "samples" not in summary
    assert score("r.jsonl", demo, limit=10, grade_cut_replies=True).accuracy == 1


PARQUET_FORMATS = {
    "lighteval": lambda prompt, text: {
        "doc": {"id": "0", "query": prompt, "choices": ["#### 1"]},
        "model_response": {"text": [text], "input": prompt},
        "metric": {"extractive_match": 0.0},
    },
    "lighteval_flat": lambda prompt, text: {
        "example": prompt,
        "full_prompt": f"Question: 1+1?\nAnswer: 2\n\n{prompt}",
        "predictions": [text],
        "choices": ["#### 1"],
        "gold": ["#### 1"],
    },
    "lighteval_repr": lambda prompt, text: {
        "example": prompt,
        "full_prompt": prompt,
        "predictions": str([text]),
    },
    "llama_factory": lambda prompt, text: {"prompt": prompt, "predict": text, "label": "#### 1"},
}


@pytest.mark.parametrize("name", PARQUET_FORMATS)
def test_formats_matched_by_prompt(demo, name):
    records = [
        PARQUET_FORMATS[name](f"Question: {example.problem.text}\nAnswer:", format_reply(example))
        for example in demo.test[9::-1]
    ]
    pd.DataFrame(records).to_parquet("r.parquet")
    for path in (write_lines("r.jsonl", records), "r.parquet"):
        assert score(path, demo, limit=10).accuracy == 1


def test_opencompass_shards(mwp, demo):
    shot = [{"role": "HUMAN", "prompt": demo.test[-1].problem.text}, {"role": "BOT", "prompt": "1"}]
    Path("out").mkdir()
    for shard in range(2):
        records = {
            str(index): {
                "origin_prompt": [*shot, {"role": "HUMAN", "prompt": example.problem.text}]
                if shard
                else f"{shot[0]['prompt']} 1\n{example.problem.text}",
                "prediction": format_reply(example),
                "gold": "1",
            }
            for index, example in enumerate(demo.test[shard::2])
        }
        Path(f"out/demo_{shard}.json").write_text(json.dumps(records, indent=4))
    assert mwp.json("score out --dataset demo")["answer_correct"] == 200


@pytest.mark.parametrize(
    "failure",
    [
        {"response": None, "error": {"code": "server_error"}},
        {"response": {"status_code": 400, "body": {"error": {"message": "Too long: 7"}}}},
    ],
)
def test_failed_line_of_batch_with_several_samples(demo, failure):
    records = [
        {
            "id": "batch_req_1",
            "custom_id": example.problem.id,
            "response": {"body": build_chat_completion(format_reply(example), False, 3)},
        }
        for example in demo.test[:2]
    ]
    records[0] |= failure
    summary = score(write_lines("r.jsonl", records), demo, limit=2).summary()
    assert (summary["samples"]["k"], summary["failures"]) == (3, {"missing": 1})


@pytest.mark.parametrize("filters", [("strict-match", "flexible-extract"), (None, None)])
def test_lm_eval_row_per_filter_is_one_reply(demo, filters):
    records = [
        {"doc_id": index, "doc": {"Question": gold.problem.text}, "resps": [[format_reply(gold)]]}
        | ({"filter": name} if name else {})
        for name in filters
        for index, gold in enumerate(demo.test[:30])
    ]
    summary = score(write_lines("r.jsonl", records), demo).summary()
    assert (summary["answer_correct"], summary.get("samples")) == (30, None)


@pytest.mark.parametrize(
    ("name", "correct_count", "failures"),
    [
        ("inspect.eval", 1, {"wrong_value": 1, "cut": 1}),
        ("inspect.json", 1, {"wrong_value": 1, "cut": 1}),
        ("lm_eval.jsonl", 0, {"unparsable": 3}),
    ],
)
def test_real_logs(mwp, name, correct_count, failures):
    summary = mwp.json("score", LOGS / name, "--dataset", LOGS)
    assert (summary["answer_correct"], summary["failures"]) == (correct_count, failures)
    assert summary.get("samples", {}).get("k") == (2 if name.endswith(".eval") else None)


def test_likelihood_log_is_refused(mwp):
    message = mwp.expect_error("score", LOGS / "lm_eval_likelihoods.jsonl", "--dataset", LOGS)
    assert "log-likelihoods" in message


def test_corrupt_archive_is_refused(mwp):
    original = (LOGS / "inspect.eval").read_bytes()
    for content in (original[:5000], original[:1200] + bytes(200) + original[1400:]):
        Path("a.eval").write_bytes(content)
        message = mwp.expect_error("score a.eval --dataset", LOGS)
        assert "a.eval: a workbook or an archive that is corrupt" in message


def test_conversation_yields_its_last_message():
    roles = ("user", "assistant") * 2
    messages = [{"role": role, "content": str(index)} for index, role in enumerate(roles)]
    assert [completion.text for completion in parse_completions(messages)] == ["3"]
    assert [completion.text for completion in parse_completions(messages[:3])] == [None]


@given(
    st.sampled_from(["a", "a.b", "a.b || b", "a || b.a && b", "a || b | a", "a.b[0] || b"]),
    st.recursive(
        st.sampled_from([None, "", "x", False, True, [], ["x"]]),
        lambda children: st.dictionaries(st.sampled_from("ab"), children),
    ),
)
def test_compiled_path_matches_jmespath(path, record):
    assert compile_path(path)(record) == jmespath.search(path, record)
