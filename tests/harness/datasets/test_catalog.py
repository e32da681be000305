import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import pytest

from mwp_harness import load_dataset, score
from mwp_harness._base.formats import check
from mwp_harness.problems.chinese import UnigramSegmenter
from mwp_harness.problems.languages import count_words
from mwp_harness.problems.quantities import parse_raw_chinese
from support.published_formats import write_ape210k, write_cm17k


@pytest.fixture
def skip_checksums(monkeypatch):
    """Generated files stand in for published ones, so their checksums differ."""
    monkeypatch.setattr("mwp_harness.datasets.catalog.verify_file", lambda *arguments: None)


def list_ids(examples):
    return [example.problem.id for example in examples]


def test_math23k_protocols(real, data_dir):
    standard = real("math23k")
    assert len({*list_ids(standard.train + standard.valid + standard.test)}) == 23162
    merged = load_dataset("math23k", "train+valid", data_dir=data_dir)
    assert (len(merged.train), merged.valid, merged.test) == (22162, [], standard.test)
    first, last = (load_dataset("math23k", "5fold", fold=k, data_dir=data_dir) for k in (0, 4))
    assert (len(first.test), len(last.test)) == (4632, 4634)
    assert list_ids(first.valid)[:2] == ["4652", "4672"]
    assert len({*list_ids(last.train + last.valid + last.test)}) == 23162


@pytest.mark.parametrize(
    ("name", "write", "sizes"),
    [("cm17k", write_cm17k, [13628, 1703, 1704]), ("ape210k", write_ape210k, [20000, 5000, 5000])],
)
@pytest.mark.usefixtures("skip_checksums")
def test_large_files_keep_flagged_records(tmp_path, name, write, sizes):
    write(tmp_path, sizes[0])
    dataset = load_dataset(name, data_dir=tmp_path)
    assert [len(dataset.train), len(dataset.valid), len(dataset.test)] == sizes
    flags = {flag.partition(":")[0] for example in dataset.train[:14000] for flag in example.flags}
    assert flags >= {"unreadable equation", "unreadable answer", "no id", "not a JSON object"}
    assert any(example.flags for example in dataset.test)
    graded = score({example.problem.id: example.equation for example in dataset.test}, dataset)
    assert len(graded.rows) == sizes[2]
    assert 0.99 < graded.accuracy < 1


@pytest.mark.usefixtures("skip_checksums")
def test_lowres_needs_no_training_file(tmp_path):
    write_ape210k(tmp_path, 1, valid=30, test=5)
    (tmp_path / "ape210k/train.ape.json").unlink()
    dataset = load_dataset("ape210k", "lowres", data_dir=tmp_path)
    assert (len(dataset.train), list_ids(dataset.valid)) == (27, ["11", "21", "31"])
    assert dataset.train[0].problem.values[1] in [Fraction(1, n) for n in range(3, 10)]


@pytest.mark.parametrize(
    "name", ["math23k", "cm17k --protocol lowres", "ape210k --protocol lowres"]
)
def test_exports_conform_to_schema(mwp, data_dir, name):
    lines = mwp("export", name, "--split valid --data-dir", data_dir).splitlines()
    assert len(lines) in (1000, 170, 500)
    for line in lines:
        check("example", json.loads(line), name)


def test_demo_is_consistent_and_varied(demo):
    examples = demo.train + demo.valid + demo.test
    assert all(example.problem.id.startswith("generated-") for example in examples)
    assert all(example.gold_values == example.answers for example in examples)
    assert {example.tree_size for example in demo.test} == {3, 5, 7, 11}
    assert {example.template for example in demo.test} - {
        example.template for example in demo.train
    }


def test_segmenter_approximates_math23k(real):
    dataset = real("math23k")
    segmenter = UnigramSegmenter(count_words(example.problem for example in dataset.train))
    pairs = [
        (example.problem, parse_raw_chinese("", example.problem.text, segmenter))
        for example in dataset.valid
    ]
    assert sum(published.values == raw.values for published, raw in pairs) >= 970
    shared = sum((Counter(a.tokens) & Counter(b.tokens)).total() for a, b in pairs)
    assert shared > 0.95 * sum(len(published.tokens) for published, _ in pairs)


def test_export_follows_symbolic_link(mwp):
    Path("link.jsonl").symlink_to("target.jsonl")
    mwp("export demo --split valid --out link.jsonl")
    assert Path("link.jsonl").is_symlink()
    assert len(Path("target.jsonl").read_bytes().splitlines()) == 100


def test_export_writes_to_fifo(mwp):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as executor:
        content = executor.submit(Path("pipe").read_bytes)
        mwp("export demo --split valid --out pipe")
        assert len(content.result(timeout=30).splitlines()) == 100
