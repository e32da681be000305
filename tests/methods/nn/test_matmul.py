"""The oneDNN path, switched on for any processor and size. Its reference is torch's default."""

import pytest
import torch
from torch.testing import assert_close

from mwp_methods.nn import matmul as _matmul
from support import models

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.fixture
def calls(monkeypatch):
    def count_call(*tensors):
        recorded_calls.append(1)
        return original(*tensors)

    recorded_calls, original = [], _matmul.onednn_linear
    monkeypatch.setattr(_matmul, "onednn_linear", count_call)
    monkeypatch.setattr(_matmul, "is_onednn_preferred", lambda: True)
    monkeypatch.setattr(_matmul, "_MIN_ONEDNN_FLOP", 1)
    return recorded_calls


@pytest.mark.parametrize("name", models.METHODS)
def test_loss_and_gradients_match_default(calls, demo, monkeypatch, name):
    stage = models.build_stage(models.build_settings(name), demo.train[:9]).eval()

    def compute_loss_and_gradients():
        loss = next(stage.losses([*range(9)]))
        return loss, models.compute_gradients(loss, stage)

    routed, count = compute_loss_and_gradients(), len(calls)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert_close(routed, compute_loss_and_gradients(), rtol=1e-3, atol=1e-5)
    assert 0 < count == len(calls)


@pytest.mark.parametrize("name", ["gts", "scl"])
def test_resuming_stays_exact(calls, mwp, interrupt, name):
    command = f"run {name} demo --profile smoke --limit 48 --set epochs=2"
    mwp(command, "--out uninterrupted")
    interrupt(f"{command} --set checkpoint_seconds=0 --out resumed", "train", 4)
    mwp(command, "--out resumed")
    models.assert_same_run("uninterrupted", "resumed")
    assert calls


@pytest.mark.parametrize(
    ("maker", "family", "chosen"),
    [("AuthenticAMD", 26, True), ("AuthenticAMD", 25, False), ("GenuineIntel", 26, False)],
)
def test_zen_5_detection(maker, family, chosen):
    info = f"processor\t: 0\nvendor_id\t: {maker}\ncpu family\t: {family}\nmodel\t\t: 2\n"
    assert _matmul.is_zen_5_or_later(info) is chosen


def test_small_half_and_double_matmuls_use_default(calls, monkeypatch):
    monkeypatch.setattr(_matmul, "_MIN_ONEDNN_FLOP", 2 * 8**3)
    square = torch.randn(8, 8)
    _matmul.linear(square[1:], square)
    _matmul.linear(square.double(), square.double())
    with torch.autocast("cpu", torch.bfloat16):
        assert _matmul.linear(square, square).dtype == torch.bfloat16
    assert not calls
    _matmul.linear(square, square)
    assert calls
