"""Rewrite the files that are derived from the source: the lock file and the run schema."""

from importlib.resources import files
from pathlib import Path

from mwp_harness._base.files import write_json
from mwp_harness._base.formats import get_format_version
from mwp_harness.plugins.source import LOCK_PATH, compute_lock
from mwp_harness.runs.store.record import generate_schema

SCHEMA_PATH = Path(str(files("mwp_harness")), "schemas", f"run.v{get_format_version('run')}.json")
GENERATORS = {LOCK_PATH: compute_lock, SCHEMA_PATH: generate_schema}

if __name__ == "__main__":
    for path, generate in GENERATORS.items():
        write_json(path, generate())
