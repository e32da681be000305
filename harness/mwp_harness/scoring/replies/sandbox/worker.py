"""The process that drives pydantic-monty: one JSON request and one JSON response per line.

Monty's runtime deadlocks after a fork, so it never runs in the caller's process. This file is run
as a script, and imports nothing from the harness.
"""

import json
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_monty import (
    Monty,
    MontyCrashedError,
    MontyError,
    MontySession,
    MountDir,
    OSPolicy,
    ResourceLimits,
)

_MAX_MEMORY_BYTES = 64 << 20
_MAX_OUTPUT_LENGTH = 10_000
_WALL_CLOCK_TIMEOUT = 120
_NEGLIGIBLE_SECONDS = 0.05
_OS_POLICY: OSPolicy = {"sleep": "zero", "process_time": "elapsed", "random_start": {"seed": 0}}


def run_request(pool: Monty, modules: MountDir, request: dict[str, Any]) -> dict[str, Any]:
    """Return `output` or `error`, with the `seconds` of CPU time that the program used."""
    limits: ResourceLimits = {
        "max_feed_duration_secs": request["timeout"],
        "max_memory": _MAX_MEMORY_BYTES,
    }
    response: dict[str, Any] = {"seconds": request["timeout"]}
    start_time = time.monotonic()
    with pool.checkout(limits=limits, os_policy=_OS_POLICY) as session:
        try:
            response["output"] = _run_code(session, modules, request["code"])
            if not response["output"].strip():
                response["output"] = _run_code(session, modules, request["result_code"])
        except MontyError as error:
            exception = error.exception()
            response["error"] = f"{type(exception).__name__}: {exception}"
            if isinstance(error, MontyCrashedError):
                return response
        response["seconds"] = time.monotonic() - start_time
        if response["seconds"] > _NEGLIGIBLE_SECONDS:  # Exclude time spent waiting for a CPU.
            with suppress(MontyError):  # After a resource error the session may be unusable.
                response["seconds"] = session.feed_run("import time\ntime.process_time()")
    return response


def _run_code(session: MontySession, modules: MountDir, code: str) -> str:
    """Return the end of what `code` prints or, if it prints nothing, its last expression."""
    output = ""

    def append_output(stream: str, text: str) -> None:
        nonlocal output
        if stream == "stdout":
            output = (output + text)[-_MAX_OUTPUT_LENGTH:]

    value = None
    try:
        value = session.feed_run(code, print_callback=append_output, mount=modules)
    except MontyError as error:
        if not isinstance(error.exception(), SystemExit):
            raise
    return value[-_MAX_OUTPUT_LENGTH:] if isinstance(value, str) and not output.strip() else output


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller handles Ctrl-C.
    directory = Path(__file__).with_name("modules")
    with (
        MountDir(host_path=directory, virtual_path="/modules", mode="read-only") as modules,
        Monty(
            max_processes=1,
            request_timeout=_WALL_CLOCK_TIMEOUT,
            execution_clock="cpu" if sys.platform == "linux" else "wall",
        ) as pool,
    ):
        for line in sys.stdin:
            print(json.dumps(run_request(pool, modules, json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
