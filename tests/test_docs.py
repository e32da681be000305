"""The manual's code runs, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import sys
import tomllib
from configparser import ConfigParser
from pathlib import Path

import pytest
from safetensors.torch import load_file

import mwp_harness
from mwp_harness import load_dataset
from mwp_harness._base.formats import get_format_version
from mwp_harness.runs.store.run_files import read_run
from support import ROOT, run_program, write_lines

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def read_code_block(page, language, number=0):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)[number]


def test_baseline_guide():
    for name in ("baselines", "methods"):
        shutil.copytree(ROOT / name, name)
    for name in ("tox.ini", "toxfile.py", "pyproject.toml"):
        shutil.copy(ROOT / name, name)
    Path("baselines/mwp_baselines/pair.py").write_text(
        read_code_block("adding-a-baseline.md", "python")
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": "baselines"}
    output = run_program(
        "sh", "-ec", read_code_block("adding-a-baseline.md", "sh"), env=environment
    )
    assert "The first two quantities" in output
    # It learns n0*n1, which solves two of the fifteen stories: 24 of the 200 problems.
    assert re.search(r"\| pair .*\| 12\.0 ", Path("leaderboards/demo.md").read_text("utf-8"))
    config = ConfigParser(interpolation=None)
    config.read_string(run_program("tox", "config", "-e", "pair,gts,scl", env=environment))
    pair, gts, scl = (config[f"testenv:{name}"] for name in ("pair", "gts", "scl"))
    assert pair["commands"].startswith("mwp run pair demo")
    assert ("torch" in pair["deps"], "torch>=" in gts["deps"]) == (False, True)
    assert pair["env_dir"] != gts["env_dir"] == scl["env_dir"]


def test_readme_is_short():
    assert len((ROOT / "README.md").read_text("utf-8")) < 6500


def test_tables_page(mwp):
    output = [
        mwp(shlex.split(line)[1:]) for line in read_code_block("tables.md", "sh").splitlines()
    ]
    assert re.search(r"\| Nearest problem .* ↑", output[2])


def test_python_page(mwp):
    mwp("run retrieval demo")
    assert run_program(sys.executable, "-c", read_code_block("python.md", "python")).endswith(
        "['120']\n"
    )
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert all(f"`{name}" in page for name in mwp_harness.__all__)


def test_custom_data_example():
    Path("custom").mkdir()
    for split in ("train", "test"):
        Path(f"custom/{split}.csv").write_text(read_code_block("data.md", "csv"), "utf-8")
    assert [example.gold_values for example in load_dataset("custom").test] == [(70,), (6, 4)]
    assert [example.answers for example in load_dataset("custom").test] == [(70,), (6, 4)]


def test_plan_example(mwp):
    Path("plan.toml").write_text(read_code_block("runs.md", "toml"))
    assert len(mwp("sweep plan.toml --dry-run").splitlines()) == 3 * 2 * 2 * (1 + 2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub("```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", prose):
        assert (page.parent / target).exists()
        if anchor:
            lines = (page.parent / target).read_text("utf-8").lower().splitlines()
            assert anchor in [line.lstrip("# ").replace(" ", "-") for line in lines]


def run_page_commands(page, **variables):
    """Run a page's commands here, outside the checkout. Its Python may import public names only."""
    modules = set(re.findall(r"^from (mwp\S+)", read_code_block(page, "python"), re.MULTILINE))
    assert modules <= {"mwp_harness", "mwp_harness.toolkit", "mwp_methods", "mwp_methods.gts"}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return run_program(
        "sh", "-ec", read_code_block(page, "sh"), env=os.environ | {"PATH": path} | variables
    )


def test_neural_method_guide():
    Path("kinds.py").write_text(read_code_block("adding-a-neural-method.md", "python"))
    assert "Answer: 120" in run_page_commands("adding-a-neural-method.md")
    assert (read_run("run").record.profile, len(read_run("run").record.curve)) == ("smoke", 10)


def run_example(mwp, name, number):
    page = "adding-a-neural-method.md"
    Path(name).write_text(read_code_block(page, "python", number), "utf-8")
    return mwp.json(read_code_block(page, "sh", number).removeprefix("mwp"))


def test_additional_loss_example(mwp):
    run_example(mwp, "sized.py", 1)
    mwp("run sized.py demo --profile smoke --limit 60 --set size_weight=0 --out without")
    learned, untouched = (
        load_file(f"{run}/model/weights.safetensors") for run in ("run", "without")
    )
    assert (learned["model/size.weight"] - untouched["model/size.weight"]).abs().max() > 0.01
    record = read_run("run").record
    assert record.parameters == sum(weight.numel() for weight in learned.values())
    assert record.peak_gb > 0.1


def test_more_training_data(mwp):
    assert run_example(mwp, "asking.py", 2)["n"] == 60
    assert read_run("run").record.augmented > 30


def test_data_set_guide(mwp):
    page = "adding-a-data-set.md"
    records = (
        {
            "story": f"Two tins cost {n} example. What do they cost?",
            "sum": f"2*{n}",
            "total": 2 * n,
            "aisle": "tins" if n % 3 else "offers",
        }
        for n in range(3, 53)
    )
    served = write_lines("mirror/OWNER/REPOSITORY/COMMIT/data/all.jsonl", records)
    blob = run_program("git", "hash-object", "--no-filters", served).strip()
    Path("shop_sums.py").write_text(read_code_block(page, "python").replace("BLOB_ID", blob))
    ((group, points),) = tomllib.loads(read_code_block(page, "toml"))["project"][
        "entry-points"
    ].items()
    Path("shop-1.dist-info").mkdir()
    Path("shop-1.dist-info/METADATA").write_text("Name: shop\nVersion: 1\n")
    Path("shop-1.dist-info/entry_points.txt").write_text(f"[{group}]\nshop = {points['shop']}")
    output = run_page_commands(page, PYTHONPATH=".", MWP_MIRROR=Path("mirror").resolve().as_uri())
    assert "Right: 50 of 50" in output
    assert "### By aisle" in Path("leaderboards/shop.md").read_text("utf-8")
    assert "up to date" in mwp("leaderboard --check")  # here the package is not installed


def test_format_version_table():
    page = (ROOT / "docs/runs.md").read_text("utf-8")
    for file, kind in {
        "run.json": "run",
        "predictions.jsonl": "prediction",
        "pending.json": "pending",
    }.items():
        assert re.search(rf"\| `{file}`[^|]*\| {get_format_version(kind)} \|", page)
