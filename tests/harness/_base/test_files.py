import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mwp_harness import UserError
from mwp_harness.toolkit import write_text


def test_symbolic_link_and_permissions_survive():
    Path("target").touch(0o600)
    Path("link").symlink_to("target")
    write_text(Path("link"), "new")
    assert (Path("link").is_symlink(), Path("target").read_text()) == (True, "new")
    assert Path("target").stat().st_mode & 0o777 == 0o600


def test_export_writes_into_fifo(mwp):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as executor:
        content = executor.submit(Path("pipe").read_text, "utf-8")
        mwp("export demo --split valid --out pipe")
    assert content.result() == mwp("export demo --split valid")
    assert Path("pipe").is_fifo()


def test_failed_write_names_file_and_keeps_content(monkeypatch):
    def fail_sync(descriptor):
        raise OSError(28, "No space left on device")

    Path("file").write_text("old")
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(UserError, match="Cannot write file: No space left"):
        write_text(Path("file"), "new")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("file", "old")]
