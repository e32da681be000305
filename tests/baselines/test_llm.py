import base64
import json
import logging
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from threading import Barrier
from urllib.parse import unquote

import pytest

from mwp_harness import extract_answer
from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.runs.store.run_files import find_runs, read_run
from mwp_harness.scoring.predictions import prediction_to_json
from support import find_free_port, read_lines, serve_http, write_lines

COMMAND = "run llm demo --limit 4 --out run --set model=m --set retries=1"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def send_reply(request, text, finish="stop", **more):
    choice = {"message": {"role": "assistant", "content": text, **more}, "finish_reason": finish}
    body = json.dumps(
        {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 7}}
    ).encode()
    request.reply(200, body, {"Content-Type": "application/json"})


def send_error(request, message, **more):
    body = json.dumps({"error": {"message": message, **more}}).encode()
    request.reply(400, body, {"Content-Type": "application/json"})


FAILURES = {
    "429": lambda request: request.reply(429, headers={"Retry-After-Ms": 1}),
    "401": lambda request: request.reply(401, request.headers["Authorization"].encode()),
    "stall": lambda request: time.sleep(3),
    "empty": lambda request: send_reply(request, ""),
    "html": lambda request: request.reply(200, b"<html>"),
    "filtered": lambda request: send_reply(request, None, "content_filter"),
    "blocked": lambda request: send_error(
        request, "The prompt was filtered.", code="content_filter"
    ),
    "wrong": lambda request: send_reply(request, "答案：1"),
    "abort": lambda request: send_reply(request, "答案：1", "abort"),
    "starved": lambda request: send_reply(request, "答案：1", "insufficient_system_resource"),
    "soft": lambda request: request.reply(200, b'{"error": {"message": "Out of credit"}}'),
    "thinking": lambda request: send_reply(request, "", reasoning_content="答案：1"),
    "parts": lambda request: send_reply(
        request,
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
            {"type": "text", "text": "答案：1"},
        ],
    ),
    "policy": lambda request: send_error(
        request, "Invalid prompt: it was flagged.", code="invalid_prompt"
    ),
    "context": lambda request: send_error(
        request, "This model's maximum context length is 4096 tokens."
    ),
    "cut": lambda request: send_reply(request, "方程：x=1+", "length"),
}


@pytest.fixture
def server(demo, monkeypatch):
    """A server with the gold equations. It applies `failures` in turn to the second problem."""
    gold = {item.problem.text: item.equation for item in demo.test}

    class Server:
        def __init__(self):
            self.bodies, self.failures, self.barrier = [], [], Barrier(1)
            self.unsupported = []

        def handle_request(self, request):
            body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
            self.bodies.append(body)
            self.barrier.wait(timeout=20)
            text = body["messages"][-1]["content"]
            if refused := [name for name in self.unsupported if name in body]:
                send_error(request, f"Unsupported parameter: '{refused[0]}'", param=refused[0])
            elif self.failures and text == demo.test[1].problem.text:
                FAILURES[self.failures.pop(0)](request)
            else:
                send_reply(request, f"方程：{gold.get(text, 7)}")

    with serve_http((instance := Server()).handle_request) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
        yield instance


def test_base_url_is_required(mwp):
    assert "base_url" in mwp.expect_error(COMMAND)


def test_few_shot_requests_are_concurrent(mwp, server, demo):
    server.barrier = Barrier(4)
    assert mwp.json(COMMAND, "--set shots=2")["answer_correct"] == 4
    roles = [message["role"] for message in server.bodies[0]["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "user"]
    assert server.bodies[0]["messages"][1]["content"] in [e.problem.text for e in demo.train]


def test_submission_discloses_contamination_and_omits_key(mwp, server):
    mwp("run llm demo --set model=m --out run")
    mwp("submit run")
    page = Path("leaderboards/demo.md").read_text("utf-8")
    assert re.search(r"\| m .* 10,000 tokens in, 1,400 out", page)
    assert "**m:** may have seen the test set" in page
    assert not any(b"secret-key" in path.read_bytes() for path in Path().rglob("*.*"))


@pytest.mark.parametrize(
    "failure", ["429", "stall", "empty", "html", "abort", "starved", "soft", "context"]
)
def test_transient_failure_is_retried(mwp, server, failure):
    server.failures = [failure]
    assert mwp.json(COMMAND, "--set timeout=2")["answer_correct"] == 4
    assert len(server.bodies) == 5


@pytest.mark.parametrize("failure", ["429", "401", "empty", "cut", "abort", "soft"])
def test_persistent_failure_is_reported_and_cache_is_reused(mwp, server, failure):
    server.failures = [failure] * 9
    message = mwp.expect_error(COMMAND)
    assert "problem generated-test-1" in message
    assert "secret-key" not in message
    assert ("Out of credit" in message) == (failure == "soft")
    assert not Path("run/predictions.jsonl").exists()
    server.failures, server.bodies = [], []
    assert mwp.json(COMMAND, "--set max_tokens=20000")["answer_correct"] == 4
    assert len(server.bodies) == 1


def test_refused_parameters_are_omitted(mwp, server):
    server.unsupported = ["max_tokens", "temperature"]
    assert mwp.json(COMMAND, "--set workers=1")["answer_correct"] == 4
    assert len(server.bodies) == 2 + 4
    assert server.bodies[-1].keys() == {"model", "messages", "seed", "max_completion_tokens"}
    assert read_run("run").record.notes["refused_parameters"] == server.unsupported
    mwp(COMMAND, "--again")
    assert read_run("run").record.notes["refused_parameters"] == server.unsupported


@pytest.mark.parametrize(
    ("failure", "note", "verdict", "thinking"),
    [
        ("thinking", "replies_of_thinking_only", "missing", "答案：1"),
        ("parts", "replies_in_parts", "wrong_value", "Hm"),
        ("policy", "refused_prompts", "missing", ""),
        ("context", "refused_prompts", "missing", ""),
    ],
)
def test_unusual_reply_does_not_stop_run(mwp, server, failure, note, verdict, thinking):
    server.failures = [failure] * 9
    assert mwp.json(COMMAND)["failures"] == {verdict: 1}
    assert read_run("run").record.notes[note] == 1
    stored = [json.loads(path.read_bytes()) for path in Path("run/model/replies").iterdir()]
    assert [item["thinking"] for item in stored if item["id"] == "generated-test-1"] == [thinking]
    assert "方程：" in mwp("score run --show 4")


def test_optional_parameters_are_sent(mwp, server):
    settings = 'reasoning_effort=low top_p=0.9 stop=["Q:"] extra_body={"top_k":20}'
    mwp(COMMAND, *(f"--set {item}" for item in settings.split()))
    expected = {"reasoning_effort": "low", "top_p": 0.9, "stop": ["Q:"], "top_k": 20}
    assert expected.items() <= server.bodies[0].items()
    assert "JSON object" in mwp.expect_error(COMMAND, "--set extra_body=[1]")


def test_identical_samples_stop_run(mwp, server):
    assert "identical" in mwp.expect_error(COMMAND, "--set samples=3 --set temperature=0.7")


@pytest.mark.parametrize("failure", ["filtered", "blocked"])
def test_filtered_reply_is_missing(mwp, server, failure):
    server.failures = [failure] * 9
    assert mwp.json(COMMAND)["failures"] == {"missing": 1}
    assert read_run("run").record.notes["filtered_replies"] == 1


def test_samples_are_voted_and_counted(mwp, server):
    server.failures = ["wrong"]
    assert "temperature" in mwp.expect_error(COMMAND, "--set samples=3")
    result = mwp.json(COMMAND, "--set samples=3 --set temperature=0.7 --set workers=1")
    assert (result["answer_correct"], len({body["seed"] for body in server.bodies})) == (4, 3)
    assert read_run("run").record.tokens == {"input": 12 * 50, "output": 12 * 7}


def test_english_data_and_custom_prompt(mwp, server):
    write_lines("mine/test.jsonl", [{"question": "What are 3 and four?", "answer": "#### 7"}])
    assert mwp.json("run llm mine --set model=m")["answer_correct"] == 1
    assert server.bodies[0]["messages"][0]["content"].startswith("Solve this")
    assert "no train split" in mwp.expect_error("run llm mine --set model=m --set shots=1")
    duplicate = {"question": "what are 3 and 4", "answer": 7}
    write_lines(
        "mine/train.jsonl",
        [duplicate, {"question": "Add 1 to 2.", "answer": "1+2=<<1+2=3>>3\n#### 3"}],
    )
    Path("prompt.txt").write_text("Q: {question} Use \\boxed{}.")
    mwp("run llm mine --set model=m --set shots=1 --set prompt=prompt.txt")
    assert [item["content"] for item in server.bodies[1]["messages"]] == [
        "Q: Add 1 to 2. Use \\boxed{}.",
        "1+2=3\nAnswer: 3",
        "Q: What are 3 and four? Use \\boxed{}.",
    ]
    assert '"solution":"1+2=<<1+2=3>>3"' in mwp("export mine --split train")
    Path("prompt.txt").write_text("Be brief.")
    mwp("run llm mine --set model=m --set shots=1 --set prompt=prompt.txt --seed 1")
    assert len(rank_runs(find_runs(Path("runs")))[0].rows) == 3


def test_stored_replies_are_extracted_again_with_no_server(mwp, server, monkeypatch):
    assert mwp.json(COMMAND)["answer_correct"] == 4
    cost = read_run("run").record.seconds
    monkeypatch.delenv("OPENAI_BASE_URL")
    for path in Path("run/model/replies").iterdir():  # in format version 1
        text = json.loads(path.read_bytes())["text"] + "\n答案：1"
        path.write_text(json.dumps({"version": 1, "text": text, "cut": False, "max_tokens": 1024}))
    assert mwp.json(COMMAND, "--again")["answer_correct"] == 0
    assert (len(server.bodies), read_run("run").record.seconds) == (4, cost)


def test_real_model(mwp, pretrained, demo):
    port = find_free_port()
    program = Path(sys.executable).with_name("transformers")
    options = f"serve {pretrained(SMALL_MODEL)} --host 127.0.0.1 --port {port} --dtype float32"
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen([program, *options.split()]))
        stack.callback(process.kill)
        deadline = time.monotonic() + 240
        while True:
            assert process.poll() is None
            assert time.monotonic() < deadline, "the server did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        settings = f"model={SMALL_MODEL} base_url=http://127.0.0.1:{port}/v1 shots=1 max_tokens=30"
        settings += " workers=1 grade_cut_replies=true"
        mwp("run llm demo --limit 2 --out run", *(f"--set {pair}" for pair in settings.split()))
    replies = [json.loads(path.read_bytes()) for path in Path("run/model/replies").iterdir()]
    assert [bool(reply["text"].strip()) for reply in replies] == [True, True]
    stated = [
        prediction_to_json(extract_answer(r["text"], e.problem))
        for r in replies
        for e in demo.test[:2]
    ]
    assert all(line["prediction"] in stated for line in read_lines("run/predictions.jsonl"))
    tokens = read_run("run").record.tokens
    assert 2 <= tokens["output"] <= 2 * 30 < tokens["input"]


def test_probe_does_not_alter_displayed_replies(mwp, server):
    mwp(COMMAND)
    before = mwp("score run --show 4")
    result = mwp.json("probe run --probe distractor")["probes"]["distractor"]
    assert (result["first_correct"], result["second_correct"], len(server.bodies)) == (0, 4, 8)
    assert mwp("score run --show 4") == before
    assert mwp("score run --show 4 --probe distractor").count("方程：7") == 4


CREDENTIAL_SETTINGS = {
    "query": "base_url=http://HOST/v1?key=Zq9%2Bx%2fW7%3D%3D",
    "query-with-plus": "base_url=http://HOST/v1?api-version=1&sig=Zq9+x/W7==",
    "password": "base_url=http://ann:Zq9%40xW7pass@HOST/v1",
    "path": "base_url=http://HOST/Zq9xW7aaaabbbbcccc/v1",
    "extra-body": 'extra_body={"auth":{"value":"Zq9/\\"xW7é"},"top_k":20}',
    "unnamed-token": 'extra_body={"user":"Zq9xW7aaaabbbbcccc"}',
}


@pytest.mark.parametrize("status", [401, 451])
@pytest.mark.parametrize("name", CREDENTIAL_SETTINGS)
def test_credentials_are_redacted(mwp, caplog, demo, name, status):
    def echo_request(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        messages = body.pop("messages")
        credentials = base64.b64decode(request.headers["Authorization"].partition("Basic ")[2])
        echo = f"policy {request.path} {unquote(request.path)} {credentials} {json.dumps(body)}"
        if messages[-1]["content"] != demo.test[1].problem.text:
            send_reply(request, f"{echo}\n答案：1", reasoning_content=echo)
        else:
            request.reply(status, echo.encode())

    caplog.set_level(logging.DEBUG)
    with serve_http(echo_request) as address:
        setting = CREDENTIAL_SETTINGS[name].replace("http://HOST", address)
        setting = setting.replace("HOST", address.removeprefix("http://"))
        base_url = [] if setting.startswith("base_url") else ["--set", f"base_url={address}"]
        outcome = mwp.run_command(COMMAND, ["--set", setting], base_url)
    assert outcome.status == (2 if status == 401 else 0), outcome.err
    stored = "".join(path.read_text("utf-8") for path in Path("run/model/replies").iterdir())
    assert "[redacted]" in stored
    assert "W7" not in outcome.out + outcome.err + caplog.text + stored


def test_invalid_base_url_is_not_echoed(mwp):
    message = mwp.expect_error(COMMAND, "--set base_url=http://127.0.0.1:Zq9xW7/v1")
    assert "base_url" in message
    assert "W7" not in message


def test_short_api_key_does_not_alter_replies(mwp, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "x")
    assert mwp.json(COMMAND)["equation_correct"] == 4
    assert not any("redacted" in p.read_text("utf-8") for p in Path("run/model/replies").iterdir())


SEED_REFUSALS = {
    "gemini": (400, [{"error": {"code": 400, "message": 'Unknown name "seed": no such field.'}}]),
    "mistral": (
        422,
        {
            "object": "error",
            "message": {
                "detail": [
                    {
                        "loc": ["body", "seed"],
                        "msg": "Extra inputs are not permitted",
                        "input": {"temperature": 0, "content": "a safety policy"},
                    }
                ]
            },
        },
    ),
}


def run_against(mwp, get_error, finish="stop"):
    """Run against a server that sends the (status, body) of `get_error(request_body)`, if any."""
    bodies = []

    def handle_request(request):
        bodies.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        if error := get_error(bodies[-1]):
            request.reply(error[0], json.dumps(error[1]).encode())
        else:
            send_reply(request, "答案：1", finish)

    with serve_http(handle_request) as address:
        return mwp.run_command(COMMAND, f"--set workers=1 --set base_url={address}"), bodies


@pytest.mark.parametrize("name", SEED_REFUSALS)
def test_refusal_is_matched_in_structured_error_body(mwp, name):
    outcome, bodies = run_against(mwp, lambda body: "seed" in body and SEED_REFUSALS[name])
    assert (outcome.status, len(bodies)) == (0, 5)
    assert read_run("run").record.notes["refused_parameters"] == ["seed"]


@pytest.mark.parametrize(
    "body", [[{"error": {"message": "No such model"}}], {"message": {"detail": "No such model"}}]
)
def test_error_body_is_printed(mwp, body):
    assert "No such model" in run_against(mwp, lambda _: (400, body))[0].err


@pytest.mark.parametrize(
    "message",
    [
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "max_tokens is too large: 16384. This model supports at most 8192 completion tokens.",
        "max_tokens: 16384 > 8192, which is the maximum allowed for model-20241022",
        "`max_tokens` must be less than or equal to `8192`, less than the `context_window`",
        "maxOutputTokens is 16384 but the range is from 1 (inclusive) to 8193 (exclusive)",
        "max_tokens must be between 1 and 8,192",
        "The maximum value of max_tokens is 8192",
    ],
)
def test_stated_token_limit_is_requested(mwp, message):
    error = 400, {"error": {"message": message}}
    outcome, bodies = run_against(mwp, lambda body: body.get("max_tokens", 0) > 8192 and error)
    assert outcome.status == 0
    assert [body.get("max_tokens") for body in bodies] == [16384] + [8192] * 4
    assert read_run("run").record.notes["server_max_tokens"] == 8192
    mwp(COMMAND, "--again")
    assert read_run("run").record.notes["server_max_tokens"] == 8192


def test_token_limit_without_stated_maximum_stops_run(mwp):
    error = 400, {"error": {"message": "max_tokens is out of range"}}
    outcome, _ = run_against(mwp, lambda body: "max_tokens" in body and error)
    assert (outcome.status, "max_tokens is out of range" in outcome.err) == (2, True)


def test_truncation_at_server_limit_names_limit(mwp):
    error = 400, {"error": {"message": "Range of max_tokens should be [1, 8192]"}}
    outcome, _ = run_against(mwp, lambda body: body["max_tokens"] > 8192 and error, "length")
    assert "at most max_tokens=8192" in outcome.err.partition("Error: ")[2]
