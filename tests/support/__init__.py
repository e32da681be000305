"""What several test files share."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import pytest

from mwp_harness import Example
from mwp_harness.cli import main
from mwp_harness.problems.chinese import split_characters
from mwp_harness.problems.quantities import parse_raw_chinese

ROOT = Path(__file__).parents[2]
MWP = [sys.executable, "-m", "mwp_harness"]
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ROBERTA = "FacebookAI/roberta-base"
BERT = "google-bert/bert-base-chinese"


def skip_unavailable(reason):
    (pytest.fail if os.environ.get("MWP_NO_SKIPS") else pytest.skip)(reason)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def example(text, equation, *answers, id="1"):
    return Example(
        parse_raw_chinese(id, text, split_characters), equation, answers, template_by_value=True
    )


def write_lines(path, records):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records), "utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def write_gold(path, examples):
    """A file of predictions that solves these examples."""
    return write_lines(path, ({"id": e.problem.id, "prediction": e.equation} for e in examples))


def write_dataset(directory, **splits):
    """A user's own data set, from lists of examples."""
    for split, examples in splits.items():
        records = (
            {"id": p.id, "text": p.text, "equation": e.equation, "answer": e.listed_answers}
            for e in examples
            for p in [e.problem]
        )
        write_lines(Path(directory, f"{split}.jsonl"), records)
    return Path(directory)


def run_program(*command, **options):
    """Run a program that must succeed, and return its output."""
    process = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", **options
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """The `mwp` command, in this process. A string is split at spaces; a list or path is not."""

    def __init__(self, capsys, monkeypatch):
        self.capsys, self.monkeypatch = capsys, monkeypatch

    def run_command(self, *parts):
        arguments = []
        for part in parts:
            arguments += (
                part.split() if type(part) is str else part if type(part) is list else [part]
            )
        self.monkeypatch.setattr(sys, "argv", ["mwp", *map(str, arguments)])
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as raised:
            main()
        return Outcome(raised.value.code, *self.capsys.readouterr())

    def __call__(self, *parts):
        outcome = self.run_command(*parts)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def json(self, *parts):
        return json.loads(self(*parts, "--json"))

    def expect_error(self, *parts):
        """The message of a user's mistake."""
        outcome = self.run_command(*parts)
        assert outcome.status == 2, outcome
        assert sum(line.startswith("Error: ") for line in outcome.err.splitlines()) == 1
        return outcome.err.partition("Error: ")[2]


@contextmanager
def serve_http(respond):
    """A real HTTP server on loopback. `respond` gets each request's handler."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            respond(self)

        do_POST = do_GET

        def reply(self, status, body=b"", headers=()):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
