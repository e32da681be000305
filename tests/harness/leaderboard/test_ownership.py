"""The leaderboard commands replace only the files that they wrote."""

import csv
import gzip
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from mwp_harness.runs.store.run_files import find_runs
from support import example, write_dataset, write_gold, write_lines

README = Path("README.md")
BLOCK = "<!-- scores: demo -->\n<!-- end of scores -->\n"


def read_tree(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def read_scores(mwp, *options):
    lines = csv.DictReader(mwp("table demo --format csv", *options).splitlines())
    return [(line["answer"], int(line["seeds"])) for line in lines]


def write_replies(examples, reply_count):
    """Write `reply_count` replies to each of `examples`, of which only the first is right."""
    records = [
        {"id": item.problem.id, "reply": f"#### {-1 if index else item.listed_answers[0]}"}
        for item in examples
        for index in range(reply_count)
    ]
    return write_lines("replies.jsonl", records)


@pytest.mark.parametrize("run_option", ["", "--out runs/custom"])
@pytest.mark.parametrize("submit_option", ["", "--force", "--credit Ann --force"])
def test_submit_into_directory_of_runs_is_refused(mwp, run_option, submit_option):
    mwp("run retrieval demo", run_option)
    (run,) = Path("runs").iterdir()
    (run / "notes.txt").write_text("Keep this.")
    before = read_tree("runs")
    assert f"Cannot replace {run}" in mwp.expect_error("submit", run, "--boards .", submit_option)
    assert read_tree("runs") == before


def test_run_without_user_files_is_not_replaced_by_its_submission(mwp):
    mwp("run majority demo")
    before = read_tree("runs")
    assert "did not write" in mwp.expect_error("submit runs --boards . --force")
    assert read_tree("runs") == before


def test_force_keeps_user_file_in_submitted_run(mwp, submit):
    submit("M", 10)
    (directory,) = Path("leaderboards/runs").iterdir()
    (directory / "notes.txt").write_text("Keep this.")
    message = mwp.expect_error("submit p.jsonl --dataset demo --name M --force")
    assert str(directory / "notes.txt") in message


@pytest.mark.parametrize("options", [(), ("--seed", "0")])
def test_force_replaces_every_reply_of_previous_file(mwp, demo, submit, options):
    mwp("submit", write_replies(demo.test, 4), "--dataset demo --name M")
    assert read_scores(mwp) == [("25.0", 4)]
    write_gold("p.jsonl", demo.test)
    assert "--force replaces" in mwp.expect_error(
        "submit p.jsonl --dataset demo --name M", *options
    )
    assert submit("M", 150, "--force", *options).count("Removed") == 4 - len(options) // 2
    assert read_scores(mwp) == [("75.0", 1)]


def test_force_with_fewer_replies_removes_surplus(mwp, demo):
    for reply_count in (4, 2):
        mwp("submit", write_replies(demo.test, reply_count), "--dataset demo --name M --force")
    assert read_scores(mwp) == [("50.0", 2)]


def test_force_with_seed_keeps_other_seeds(mwp, submit):
    for seed in "01":
        submit("M", 100, "--seed", seed)
    submit("M", 120, "--seed", "1", "--force")
    assert read_scores(mwp) == [("55.0", 2)]


class Killed(BaseException):
    pass


def fail_after_steps(function, steps, error):
    """Once `steps` is exhausted every call fails, as after a kill or on a full disk."""

    def call_or_fail(*arguments):
        if next(steps, None) is None:
            raise error
        return function(*arguments)

    return call_or_fail


@pytest.mark.parametrize("error", [Killed, OSError])
def test_interrupted_submission_is_complete_or_absent(mwp, submit, monkeypatch, error):
    for directory, solved_count in (("old", 10), ("new", 20)):
        for seed in "01":
            submit("S", solved_count, "--seed", seed, "--boards", directory)
    outcomes = set()
    for step_count in range(12):
        shutil.rmtree("leaderboards", ignore_errors=True)
        shutil.copytree("old", "leaderboards")
        steps = iter(range(step_count))
        with monkeypatch.context() as patch, suppress(Killed):
            for name in ("rename", "replace", "rmdir"):
                patch.setattr(Path, name, fail_after_steps(getattr(Path, name), steps, error))
            mwp.run_command("submit new/runs --force")
        assert len({run.score.accuracy for run in find_runs(Path("leaderboards/runs"))}) <= 1
        outcomes.update(read_scores(mwp, "--runs leaderboards/runs"))
    assert outcomes == {("5.0", 2), ("10.0", 2)}


def test_rescore_keeps_verdicts_when_problems_changed(mwp):
    problems = [example(f"有{n}个和3个", f"{n}+3", str(n + 3), id=str(n)) for n in (4, 5, 6)]
    shifted = [example(f"有{n}个和3个", f"{n}*3", str(n * 3), id=str(n)) for n in (4, 5, 6, 7)]
    write_dataset("custom", test=problems)
    mwp("submit", write_gold("p.jsonl", problems), "--dataset ./custom --name M")
    before = read_tree("leaderboards")
    for changed in (shifted, shifted[:3], problems[:2]):
        write_dataset("custom", test=changed)
        assert "problems have changed" in mwp.expect_error("leaderboard --rescore")
        assert read_tree("leaderboards") == before
    write_dataset("custom", test=problems)
    assert "up to date" in mwp("leaderboard --rescore")


def test_rescore_keeps_labels_when_train_changed(mwp, demo):
    write_dataset("custom", train=demo.train[:3], test=demo.test[:30])
    mwp("run majority ./custom --out run")
    mwp("submit run")
    before = read_tree("leaderboards")
    write_dataset("custom", train=demo.train[:99])
    assert "train split" in mwp.expect_error("leaderboard --rescore")
    assert read_tree("leaderboards") == before


def test_rescore_updates_verdicts_of_previous_grader(mwp, submit):
    submit("M", 150)
    (directory,) = Path("leaderboards/runs").iterdir()
    record, predictions = directory / "run.json", directory / "predictions.jsonl.gz"
    expected = read_tree(directory)
    record.write_text(record.read_text("utf-8").replace("grader:", "grader:9"), "utf-8")
    lines = gzip.decompress(expected[predictions]).replace(b'"missing"', b'"correct"')
    predictions.write_bytes(gzip.compress(lines))
    mwp("leaderboard --rescore")
    assert read_tree(directory) == expected


@pytest.mark.parametrize("name", ["demo.md", "demo.svg"])
def test_user_file_with_name_of_page_is_kept(mwp, demo, name):
    path = Path("leaderboards", name)
    path.parent.mkdir()
    path.write_text("Keep this.")
    message = mwp.expect_error(
        "submit", write_gold("p.jsonl", demo.test), "--dataset demo --name M"
    )
    assert f"Cannot replace {path}" in message
    assert path.read_text() == "Keep this."
    path.unlink()
    assert f"Wrote {path}" in mwp("leaderboard")


def test_user_index_and_copies_of_pages_are_kept(mwp, submit):
    submit("M", 10)
    Path("leaderboards/README.md").write_text("Keep this.")
    for suffix in ("md", "svg"):
        shutil.copy(f"leaderboards/demo.{suffix}", f"leaderboards/january.{suffix}")
    assert "up to date" in mwp("leaderboard")


@pytest.mark.parametrize(
    "text",
    ["a\n<!-- overview -->\nKeep this.\n" + tail for tail in ("", BLOCK)]
    + ["a\n<!-- overview -->\nKeep this.\n<!-- overview -->\n<!-- end of overview -->\n"],
)
def test_readme_block_without_end_comment_is_refused(mwp, submit, text):
    submit("M", 10)
    README.write_text(text)
    assert "README.md, line 2: this block has no" in mwp.expect_error("leaderboard")
    assert README.read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "big5", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_readme_keeps_encoding_and_line_endings(mwp, submit, encoding, newline):
    submit("M", 150)
    README.write_text(f"# 中文\n{BLOCK}上下\n", encoding, newline=newline)
    mwp("leaderboard")
    lines = README.read_bytes().decode(encoding).split(newline)
    assert [lines[0], *lines[-3:]] == ["# 中文", "<!-- end of scores -->", "上下", ""]
    assert ("75.0 ●" if encoding.startswith("utf") else "75.0 &#9679;") in lines[4]
    assert "up to date" in mwp("leaderboard --check")


def test_report_writes_through_symbolic_link_and_fifo(mwp, submit):
    submit("M", 10)
    Path("link.html").symlink_to("target.html")
    mwp("report --out link.html")
    assert Path("link.html").is_symlink()
    os.mkfifo("fifo")
    with ThreadPoolExecutor() as executor:
        received = executor.submit(Path("fifo").read_bytes)
        mwp("report --out fifo")
    assert received.result() == Path("target.html").read_bytes()


def test_report_replaces_user_file_only_if_named(mwp, submit):
    submit("M", 10)
    Path("report.html").write_text("Keep this.")
    assert "Cannot replace report.html" in mwp.expect_error("report")
    mwp("report --out report.html")
    assert mwp("report") == "Wrote report.html\n"
