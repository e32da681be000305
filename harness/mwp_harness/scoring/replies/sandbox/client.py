"""Requests to the sandbox process, from any thread and from forked processes."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any


class _SandboxClient:
    """Starts the worker on first use. The worker exits when its standard input is closed."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def send_request(self, request: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            assert self._process.stdin and self._process.stdout
            try:
                self._process.stdin.write(json.dumps(request).encode() + b"\n")
                self._process.stdin.flush()
                if not (line := self._process.stdout.readline()):
                    raise ChildProcessError("The sandbox process for programs exited.")
            except BaseException:  # Otherwise the next request would receive this response.
                self._stop_process()
                raise
        response: dict[str, Any] = json.loads(line)
        return response

    def _stop_process(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()


@cache
def _get_client(process_id: int) -> _SandboxClient:
    return _SandboxClient()


def run_in_sandbox(code: str, result_code: str, timeout: float) -> dict[str, Any]:
    """Run `code`, then `result_code` if there was no output. See `worker.run_request`."""
    request = {"code": code, "result_code": result_code, "timeout": timeout}
    return _get_client(os.getpid()).send_request(request)
