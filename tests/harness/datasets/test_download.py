import shutil
import time
from codecs import BOM_UTF8
from contextlib import ExitStack
from pathlib import Path

import pytest

from mwp_harness import UserError, load_dataset
from mwp_harness.datasets.download import download_file
from mwp_harness.datasets.spec import Source
from support import run_program, serve_http

CONTENT = b"0123456789" * 20_000
RESPONSES = {
    "complete": lambda request: request.reply(200, CONTENT),
    "truncated": lambda request: request.reply(
        200, CONTENT[:999], {"Content-Length": len(CONTENT)}
    ),
    "stall": lambda request: (request.reply(200, b"0", {"Content-Length": 9}), time.sleep(3)),
    "wrong": lambda request: request.reply(200, CONTENT[::-1]),
    "404": lambda request: request.reply(404),
    "429": lambda request: request.reply(429, headers={"Retry-After": 0}),
}


@pytest.fixture
def scripted_download(monkeypatch):
    """Download from a server that sends the scripted responses in order."""
    Path("original").write_bytes(CONTENT)
    blob = run_program("git", "hash-object", "--no-filters", "original").strip()
    with ExitStack() as stack:

        def download_with(*script):
            def handle_request(request):
                download_with.requested_paths.append(request.path)
                RESPONSES[script[len(download_with.requested_paths) - 1]](request)

            download_with.requested_paths = []
            monkeypatch.setenv("MWP_MIRROR", stack.enter_context(serve_http(handle_request)))
            source = Source(blob, ("main", "mirror"))
            download_file(source, Path("data/file"), timeout=1, backoff=0)

        yield download_with


@pytest.mark.parametrize(
    ("failure", "next_url"),
    [
        ("truncated", "main"),
        ("stall", "main"),
        ("429", "main"),
        ("404", "mirror"),
        ("wrong", "mirror"),
    ],
)
def test_retry_or_mirror_succeeds(scripted_download, failure, next_url):
    scripted_download(failure, "complete")
    assert Path("data/file").read_bytes() == CONTENT
    assert scripted_download.requested_paths == ["/main", f"/{next_url}"]


@pytest.mark.parametrize(
    ("failure", "requests", "cause"),
    [
        ("truncated", 6, "truncated"),
        ("429", 6, "429"),
        ("404", 2, "404"),
        ("wrong", 2, "not the published"),
    ],
)
def test_failure_leaves_no_file(scripted_download, failure, requests, cause):
    with pytest.raises(UserError, match=f"/mirror: .*{cause}"):
        scripted_download(*[failure] * 9)
    assert len(scripted_download.requested_paths) == requests
    assert not [*Path("data").iterdir()]


def test_offline_error_names_url_and_path(mwp, tmp_path):
    message = mwp.expect_error("audit math23k")
    assert "tcdp/8c6450230a409701edbfbed37d80afcb77af67f4/data/Math_23K.json" in message
    assert f"save it as {tmp_path / 'data/math23k/Math_23K.json'}" in message


def test_missing_file_is_fetched_and_edit_is_detected(mwp, data_dir, monkeypatch):
    def handle_request(request):
        request.reply(200, (data_dir / "cm17k" / Path(request.path).name).read_bytes())

    with serve_http(handle_request) as url:
        monkeypatch.setenv("MWP_MIRROR", url)
        assert len(load_dataset("cm17k", "lowres").test) == 1704
    Path("data/cm17k/test.json").write_text("[]")
    assert "test.json is not the published file" in mwp.expect_error(
        "fetch cm17k --protocol lowres"
    )


@pytest.mark.parametrize(
    "name", ["math23k", "cm17k --protocol lowres", "ape210k --protocol lowres"]
)
def test_pinned_blobs_match_files(mwp, data_dir, name):
    assert mwp("fetch", name, "--data-dir", data_dir).count(": checked") >= 2


@pytest.mark.parametrize(
    ("file_name", "corrupt"),
    [
        ("ape210k/test.ape.json", lambda content: content[: len(content) // 2]),
        ("ape210k/valid.ape.json", lambda content: content.replace("米".encode(), b"?", 1)),
        ("math23k/Math_23K.json", lambda content: content * 2),
        ("math23k/valid23k_processed.json", lambda content: b""),
        ("svamp/dev.csv", lambda content: content[: content.rindex(b"\n", 0, -1) + 1]),
    ],
)
def test_corrupt_file_is_refused_on_load(data_dir, file_name, corrupt):
    name = file_name.partition("/")[0]
    shutil.copytree(data_dir / name, f"data/{name}", copy_function=shutil.copyfile)
    Path("data", file_name).write_bytes(corrupt((data_dir / file_name).read_bytes()))
    with pytest.raises(UserError, match=f"{file_name} is not the published .*`mwp fetch {name}`"):
        load_dataset(name, "lowres" if name == "ape210k" else None)


@pytest.mark.parametrize("name", ["cm17k", "svamp"])
@pytest.mark.parametrize("newline", [b"\r\n", b"\n\n"])
def test_line_endings_and_byte_order_mark_are_ignored(real, data_dir, name, newline):
    Path("data", name).mkdir(parents=True)
    for path in (data_dir / name).iterdir():
        content = BOM_UTF8 + path.read_bytes().replace(b"\n", newline)
        Path("data", name, path.name).write_bytes(content)
    assert load_dataset(name, real(name).protocol).test == real(name).test
