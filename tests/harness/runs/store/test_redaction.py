import json
from dataclasses import replace
from pathlib import Path

from mwp_harness import load_solver
from mwp_harness.runs.execution.request import Request, resolve_request
from mwp_harness.runs.store.identity import compare_systems
from mwp_harness.runs.store.redaction import redact_for_submission
from mwp_harness.runs.store.run_files import read_run
from support.plugins import count_seeds, interrupt_reader

EXTRA_BODY = json.dumps({"api_key": "sesame"})


def test_secret_is_stored_only_in_local_file(mwp, reader, caplog):
    interrupt_reader(mwp, "run reader.py demo --set credential=sesame-n1")
    (run_directory,) = Path("runs").iterdir()
    output = mwp("resume", run_directory, "--method reader.py") + mwp("submit", run_directory)
    assert "sesame" not in output + caplog.text
    files = [path for path in Path().rglob("*") if path.is_file()]
    leaks = [path for path in files if "sesame" in f"{path} {path.read_bytes()}"]
    assert leaks == [run_directory / "local.json"]
    assert leaks[0].stat().st_mode & 0o077 == 0
    assert load_solver(run_directory, method="reader.py").solve("有3个和4个").answer == ["4"]
    leaks[0].unlink()
    message = mwp.expect_error("solve", run_directory, "有3个 --method reader.py")
    assert "lacks the secret setting credential" in message


def test_different_secrets_are_different_systems(mwp, reader):
    for seed, value in enumerate(("n0", "n0", "n1")):
        mwp(f"run reader.py demo --seed {seed} --set credential={value}")
    assert count_seeds() == [1, 2]


def test_llm_credentials_are_not_in_record():
    base_url = "http://user:sesame@localhost:1/v1?key=sesame"
    resolved = resolve_request(
        Request("llm", "demo", options={"base_url": base_url, "extra_body": EXTRA_BODY})
    )
    assert (
        "sesame"
        not in json.dumps(resolved.record.to_json()) + resolved.record.build_directory_name()
    )
    assert resolved.local.settings == {
        "base_url": "http://localhost:1/v1",
        "extra_body": EXTRA_BODY,
    }


def test_format_2_secret_is_hashed_for_display_and_submission(mwp):
    mwp("run majority demo --out run")
    current = resolve_request(Request("llm", "demo", options={"extra_body": EXTRA_BODY})).record
    results = read_run("run").record
    stored = replace(current, status="finished", solvers=["main"], signature=results.signature)
    stored = stored.to_json() | {"version": 2, "options": {"extra_body": EXTRA_BODY}}
    stored["settings"]["extra_body"] = EXTRA_BODY
    stored["command"] = f"mwp run llm demo --set 'extra_body={EXTRA_BODY}'"
    del stored["secrets"]
    Path("run/run.json").write_text(json.dumps(stored))
    record = read_run("run").record
    assert "sesame" not in f"{record.options} {record.command} {redact_for_submission(record)}"
    assert not compare_systems(record, current)
