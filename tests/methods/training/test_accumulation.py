"""Gradient accumulation equals the entire batch."""

import pytest
import torch
from torch.testing import assert_close

from mwp_harness import UserError
from mwp_methods import Machine, Supervised, Training
from mwp_methods.mathsolver import TCDP
from mwp_methods.scl import SelfCompetition
from support import models

BATCHES = [[3, 14, 0, 15, 9, 2, 6], [1, 4, 5, 7, 8, 10, 11]]


def train_two_steps(stage, settings):
    """Return the losses, the gradients of each optimizer step and the state, without dropout."""
    training, gradients = Training("train", stage, settings, models.build_context()), []

    def apply_sgd_step():
        # Adam would turn the rounding error of a zero gradient into a full-size update.
        weights = [weight for weight in training.weights if weight.grad is not None]
        gradients.append([weight.grad.clone() for weight in weights])
        for weight in weights:
            weight.data -= 0.05 * weight.grad

    training.optimizer.step = apply_sgd_step
    stage.eval().start()
    stage.start_epoch(0)
    return [training.step(batch) for batch in BATCHES], gradients, stage.state_dict()


def build_case(name, train, **options):
    if name == "pretrain":
        settings = models.build_settings("mathsolver", key_dropout=0, **options)
        student, teacher = (
            settings.build_model(train, models.build_context()).encoder for _ in range(2)
        )
        for weight in teacher.parameters():
            weight.data += 0.05 * torch.randn_like(weight)
        return TCDP(student, teacher, train, settings, Machine("cpu")), settings
    settings = models.build_settings(name, **options, **({"alpha": 0.5} if name == "scl" else {}))
    return models.build_stage(
        settings, train, SelfCompetition if name == "scl" else Supervised
    ), settings


@pytest.mark.parametrize("micro_batch_size", [1, 3])
@pytest.mark.parametrize("name", [*models.METHODS, "pretrain"])
def test_accumulation_equals_entire_batch(demo, name, micro_batch_size):
    actual, expected = (
        train_two_steps(*build_case(name, demo.train[:30], micro_batch_size=size))
        for size in (micro_batch_size, 0)
    )
    assert len(actual[1]) == (4 if name == "scl" else 2)
    assert_close(actual, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["bert2tree", "scl", "pretrain"])
def test_no_forward_pass_exceeds_micro_batch_size(demo, monkeypatch, name):
    stage, settings = build_case(name, demo.train[:30], micro_batch_size=3)
    training = Training("train", stage, settings, models.build_context())
    stage.start()
    get_encoder_class = type(stage.student if name == "pretrain" else stage.model.encoder)
    encode, row_counts = get_encoder_class.encode, []

    def record_encode(self, batch):
        row_counts.append(len(batch.ids))
        return encode(self, batch)

    monkeypatch.setattr(get_encoder_class, "encode", record_encode)
    training.step(BATCHES[0])
    assert max(row_counts) == 3


class UnshardedStage(Supervised):
    def losses(self, batch):
        yield self.model.loss([self.items[index] for index in batch])


class GatheringStage(Supervised):
    def losses(self, batch):
        vectors = self.model.embed(self.my_items(batch))
        yield self.machine.gather_shards(vectors, len(batch)).sum()


@pytest.mark.parametrize("stage_class", [UnshardedStage, GatheringStage])
def test_stage_that_cannot_accumulate_is_refused(demo, stage_class):
    settings = models.build_settings("gts", micro_batch_size=3)
    with pytest.raises(UserError, match="micro_batch_size"):
        train_two_steps(models.build_stage(settings, demo.train[:30], stage_class), settings)
