"""`plan_training` describes what `fit` does."""

import logging
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from mwp_harness.toolkit import TrainingPlan
from mwp_methods import Training
from mwp_methods.gts import GTS
from mwp_methods.training import estimate
from support import example, models

RARE_CONSTANTS = [example(f"有{n}个", f"{n}*{n + 70}", str(n * (n + 70))) for n in range(20, 24)]
CASES = [
    *((name, {}) for name in models.METHODS),
    ("mathsolver", {"tcl_weight": 0, "sr_weight": 0, "pretrain_batch_size": 3}),
    ("mathsolver", {"scl_weight": 0, "tcl_weight": 0, "sr_weight": 0}),
    ("laptop", {"members": 3, "reader_layers": 2, "tuned_layers": 1, "judge_weight": 0}),
]


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_plan_matches_fit(demo, monkeypatch, name, options):
    settings = models.build_settings(name, epochs=3, batch_size=2, **options)
    train, stages = [*demo.train[:12], *RARE_CONSTANTS], []
    plan = settings.plan_training(train, models.build_context())
    assert not list(Path().iterdir())
    monkeypatch.setattr(Training, "run", lambda self: stages.append((self.name, self.steps)))
    settings.fit(train, [], models.build_context())
    assert list(plan.stages.items()) == stages
    assert (plan.device, bool(plan.encoder)) == ("cpu", True)


def test_plan_omits_inexpressible_problems(demo):
    settings = models.build_settings("gts", epochs=1, batch_size=1)
    train = [example("有3个和4个", "3+4", "7"), *RARE_CONSTANTS]
    assert settings.plan_training(train, models.build_context()) == TrainingPlan(
        "cpu", "gru", {"train": 1}
    )


def test_plan_omits_finished_teacher(demo):
    plan = models.build_settings("mathsolver", teacher="run").plan_training(
        demo.train[:12], models.build_context()
    )
    assert list(plan.stages) == ["pretrain", "train"]


def test_plan_has_no_stages_for_undeclared_fit(demo):
    @dataclass(frozen=True, kw_only=True)
    class CustomFit(GTS):
        def fit(self, train, valid, context):
            raise NotImplementedError

    assert CustomFit().plan_training(demo.train[:12], models.build_context()).stages == {}


def test_trainer_estimates_stage_and_total_time(demo, monkeypatch, caplog):
    ticks = count(0, 30)
    monkeypatch.setattr(estimate, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    settings = models.build_settings("gts", epochs=21)
    plan = TrainingPlan("cpu", "gru", {"previous": 9999, "train": 21, "later": 1000})
    context = replace(models.build_context(), plan=plan)
    with caplog.at_level(logging.INFO, "mwp_methods"):
        Training("train", models.build_stage(settings, demo.train[:9]), settings, context).run()
    assert [message for message in caplog.messages if "per step" in message] == [
        "train: 30 s per step, about 5 min left in this stage and, at this rate, 8.4 h in total, "
        "excluding validation and decoding."
    ]
