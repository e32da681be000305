"""The contract, for every method that is installed, and the messages for an author's mistakes."""

import dataclasses
import gc
import re
import types
from pathlib import Path

import pytest

from mwp_harness.datasets.catalog import load_all_specs, resolve_dataset
from mwp_harness.plugins.profiles import list_plugin_profiles
from mwp_harness.plugins.registry import list_plugins
from mwp_harness.runs.execution.request import Request, resolve_request
from support import example, models, read_lines, write_dataset

PLUGINS = {plugin.name: plugin for plugin in list_plugins()}
SERVER_METHODS = {"llm"}
SOURCE = """from dataclasses import dataclass

@dataclass(frozen=True)
class Custom:
    slot: int = 0

    def fit(self, train, valid, context):
        def solve(problems):
            return [f"n{self.slot}" for problem in problems]
        return solve
"""


@pytest.mark.parametrize("name", PLUGINS)
def test_every_profile_builds_frozen_dataclass(name):
    assert PLUGINS[name].summary, "the file needs a docstring"
    for profile in list_plugin_profiles(PLUGINS[name]):
        for dataset in load_all_specs():
            fold = resolve_dataset(dataset).select_folds(None)[0]
            method = resolve_request(Request(name, dataset, profile=profile, fold=fold)).method
            assert dataclasses.is_dataclass(method)
            assert method.__dataclass_params__.frozen


@pytest.mark.parametrize("name", sorted(PLUGINS.keys() - SERVER_METHODS))
def test_every_method_answers_unusual_problems_repeatably(mwp, demo, name):
    unusual = [
        example("一周有几天？", "7", "7", id="no quantity"),
        example("求和：" + "、".join(map(str, range(30))), "1+2", "3", id="many quantities"),
        example("半径是5，求面积", "3.14*5^2", "78.5", id="new constant"),
        example("从前" * 200 + "有3个和4个", "3+4", "7", id="long"),
    ]
    write_dataset("custom", train=demo.train[:45], valid=demo.valid[:5], test=unusual)
    for out in "ab":
        assert mwp.json(f"run {name} custom --profile smoke --out {out}")["n"] == 4
    lines = read_lines("a/predictions.jsonl")
    assert lines == read_lines("b/predictions.jsonl")
    # A baseline has no template for a text without quantities; a decoder always writes something.
    failed = {"unparsable", "unknown_slot", "missing"}
    verdicts = [line["verdict"] for line in lines]
    if name == "generative":  # which has no grammar, and drops what is no equation
        failed.remove("missing")
    assert not failed & set(verdicts if name in models.METHODS else verdicts[1::2])


def test_method_cannot_reach_test_gold(mwp, demo):
    spy = """
        self.keep((train, valid, context))
        return lambda problems: self.keep(problems) or [None] * len(problems)

    def keep(self, values):
        import builtins
        builtins.spied.append(values)
"""
    Path("custom.py").write_text(SOURCE[: SOURCE.index("        def solve")] + spy)
    secret = example("有3个和4个", "3*4+98765", "98777", id="secret")
    write_dataset("custom", train=demo.train[:9], valid=demo.valid[:3], test=[secret])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("builtins.spied", pending := [], raising=False)
        mwp("run custom.py custom")
    reached = {}
    while pending:
        value = pending.pop()
        if id(value) not in reached and not isinstance(value, type | types.ModuleType):
            reached[id(value)] = value
            is_function = isinstance(value, types.FunctionType)
            pending += (value.__closure__ or ()) if is_function else gc.get_referents(value)
    texts = [value for value in reached.values() if isinstance(value, str)]
    assert {secret.problem.text, demo.train[0].equation} <= set(texts)
    assert not [text for text in texts if text in ("3*4+98765", "98777")]


def test_method_file_runs_from_any_directory(mwp):
    Path("custom.py").write_text(SOURCE)
    mwp("run ./custom.py demo --set slot=1 --out run")
    assert {line["prediction"] for line in read_lines("run/predictions.jsonl")} == {"n1"}
    assert mwp.json("solve run 有3个和4个 --method custom.py")["answer"] == ["4"]


def test_entry_point_registers_package(mwp, monkeypatch):
    for directory in ("their_methods", "theirs-1.dist-info"):
        Path(directory).mkdir()
    Path("their_methods/first.py").write_text(SOURCE)
    Path("their_methods/broken.py").write_text("import nothing_of_this_name")
    Path("theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    Path("theirs-1.dist-info/entry_points.txt").write_text(
        "[mwp_harness.methods]\na = their_methods"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    assert re.search(r"^first +default", mwp("list"), re.MULTILINE)
    assert mwp.json("run first demo")["n"] == 200


def test_several_solvers_have_separate_files_and_rows(mwp):
    both = 'return {"best": solve, "mute": lambda problems: [None] * len(problems)}'
    Path("custom.py").write_text(SOURCE.replace("return solve", both))
    mwp("run custom.py demo --out run")
    assert mwp.json("score run")["failures"] == {"wrong_value": 200}
    assert mwp.json("score run:mute")["failures"] == {"missing": 200}
    mwp("submit run")
    assert "| custom:mute" in Path("leaderboards/demo.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("from dataclasses", "from dataclases", "line 1: ModuleNotFoundError while importing"),
        ("slot: int = 0", "slot: int = = 0", "line 5: SyntaxError"),
        ("slot: int = 0", "slot: int", "TypeError while building it from its defaults"),
        ("@dataclass(frozen=True)", "", "expected one @dataclass"),
        ("return solve", "return solve(None)", "line 9: TypeError in fit"),
        ("return solve", "return 3", "line 7: `fit` must return a solver"),
        ("in problems]", "in problems[1:]]", "line 8: the solver returned 199 predictions for 200"),
        ("in problems]", "in problems][0]", "line 8: the solver must return a list"),
        ('f"n{self.slot}"', "{}", "line 8: the prediction for problem generated-test-0 is {}"),
    ],
)
def test_error_names_line_of_method(mwp, old, new, message):
    Path("custom.py").write_text(SOURCE.replace(old, new))
    output = mwp.expect_error("run custom.py demo")
    assert "custom.py" in output
    assert message in output
    Path("custom.py").write_text(SOURCE + "# fixed\n")
    assert mwp.json("run custom.py demo")["n"] == 200


def test_exception_keeps_partial_predictions(mwp):
    failing = '1 / (problem.id != "generated-test-7")'
    Path("custom.py").write_text(SOURCE.replace('f"n{self.slot}"', failing))
    message = mwp.expect_error("run custom.py demo --out run")
    assert "custom.py, line 9: ZeroDivisionError on problem generated-test-7" in message
    assert len(read_lines("run/unfinished.jsonl")) == 7
    assert "unfinished" in mwp.expect_error("submit run")


def test_augmented_data_is_recorded_and_seen(mwp, demo):
    Path("more.py").write_text(
        "from dataclasses import dataclass\nfrom mwp_harness import load_dataset\n"
        "from mwp_baselines.retrieval import Retrieval\n"
        "@dataclass(frozen=True)\nclass More(Retrieval):\n"
        "    def augment(self, train, context):\n        return load_dataset('demo').test"
    )
    result = mwp.json("run more.py demo --out run")
    again = mwp.json("score run"), mwp.json("evaluate run --method more.py --out other")
    for summary in (result, *again):
        assert (summary["answer_correct"], [*summary["breakdowns"]["template"]]) == (200, ["seen"])
    mwp("submit run")
    assert "200 augmented training problems" in Path("leaderboards/demo.md").read_text("utf-8")
