"""A run's provenance: commit, library versions and hardware, with no path of the machine."""

import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

_LIBRARIES = {
    "mwp_harness": "mwp-harness",
    "sklearn": "scikit-learn",
    **{name: name for name in ("torch", "transformers", "accelerate", "numpy", "sympy", "openai")},
}


def read_source_state() -> dict[str, Any]:
    """Return `commit` and `dirty` of the checkout that this code runs from; None for a wheel."""
    module_path = Path(__file__)

    def run_git(*arguments: str) -> str:
        command = ["git", "-C", str(module_path.parent), *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout.decode().strip()

    try:
        run_git("ls-files", "--error-unmatch", module_path.name)
        changes = run_git("status", "--porcelain", "--", ":/harness", ":/methods", ":/baselines")
        return {"commit": run_git("rev-parse", "HEAD"), "dirty": bool(changes)}
    except (OSError, subprocess.CalledProcessError):
        return {"commit": None, "dirty": None}


def list_libraries() -> dict[str, str]:
    """Return the versions of Python and of the libraries that have been imported."""
    used = {name: version(name) for module, name in _LIBRARIES.items() if module in sys.modules}
    return {"python": platform.python_version(), **used}


def describe_hardware() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    model = (
        re.search(r"model name\s*: (.*)", cpuinfo.read_text("utf-8")) if cpuinfo.exists() else None
    )
    processor = model[1] if model else platform.processor() or platform.machine()
    return {"processor": processor, "cores": os.cpu_count(), "system": platform.system()}


def measure_peak_gb() -> float | None:
    """Return this process's peak resident memory in GB, or None on Windows."""
    if sys.platform == "win32":
        return None
    from resource import RUSAGE_SELF, getrusage

    return round(
        getrusage(RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 2
    )
