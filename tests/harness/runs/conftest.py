import sys
from pathlib import Path

import pytest

from support.plugins import write_reader


@pytest.fixture(autouse=True)
def without_bytecode(monkeypatch):
    """Python would reuse the bytecode of a file whose size and second of modification are equal."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.fixture
def reader(isolated, tmp_path, monkeypatch):
    """Write reader.py. Return two directories of one name, outside the working directory."""
    for name, slot in (("bert", "n0"), ("roberta", "n1")):
        (tmp_path / name / "best").mkdir(parents=True)
        (tmp_path / name / "best/slot").write_text(slot)
    Path("work").mkdir()
    monkeypatch.chdir("work")
    write_reader()
    return tmp_path / "bert/best", tmp_path / "roberta/best"
