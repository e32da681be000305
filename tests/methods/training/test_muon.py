"""Muon, against torch's own and against the singular value decomposition."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from mwp_methods.training import muon
from mwp_methods.training.muon import Muon, orthogonalize_matrices


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_orthogonalization_equalizes_singular_values(shape, dtype):
    torch.manual_seed(0)
    U, _, V = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = orthogonalize_matrices(U * torch.logspace(1, 3, 32) @ V, dtype).float()
    lengths = U.T @ result @ V.T
    assert 0.6 < lengths.diag().min() <= lengths.diag().max() < 1.25
    assert_close(
        lengths, lengths.diag().diag(), atol=0.2 if dtype == torch.bfloat16 else 1e-3, rtol=0
    )


def test_zero_gradient_gives_zero_update():
    assert not orthogonalize_matrices(torch.zeros(32, 32), torch.float32).any()


@pytest.mark.parametrize("pretrained", [False, True])
def test_updates_match_torch_muon_and_adamw(pretrained):
    torch.manual_seed(0)
    actual = nn.Sequential(nn.Embedding(40, 32), nn.Linear(32, 48), nn.Linear(48, 3))
    expected, rates = copy.deepcopy(actual), {"lr": 0.01, "weight_decay": 0.1}
    group = {"params": [*actual.parameters()], "muon": not pretrained}
    optimizers = [Muon([group], actual, bf16=True, decoupled_weight_decay=True, **rates)]
    hidden = set() if pretrained else {expected[1].weight}
    optimizers.append(torch.optim.AdamW(list({*expected.parameters()} - hidden), **rates))
    if hidden:
        optimizers.append(torch.optim.Muon([*hidden], adjust_lr_fn="match_rms_adamw", **rates))
    for _ in range(3):
        for weight, reference_weight in zip(
            actual.parameters(), expected.parameters(), strict=True
        ):
            weight.grad = torch.randn_like(weight)
            reference_weight.grad = weight.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert_close(actual.state_dict(), expected.state_dict(), atol=5e-4, rtol=0)


def apply_reference_update(weight, momentum, learning_rate, weight_decay):
    momentum.copy_(0.95 * momentum + 0.05 * weight.grad)
    X = 0.05 * weight.grad + 0.95 * momentum
    X = X / X.norm()
    for _ in range(5):
        gram = X @ X.T
        X = 3.4445 * X + (-4.775 * gram + 2.0315 * gram @ gram) @ X
    weight.data *= 1 - learning_rate * weight_decay
    weight.data -= learning_rate * 0.2 * max(weight.shape) ** 0.5 * X


@pytest.mark.parametrize("matrices_per_batch", [0, 2, 100])
def test_batched_update_matches_reference(matrices_per_batch, monkeypatch):
    monkeypatch.setitem(muon._MAX_BATCH_BYTES, "cpu", matrices_per_batch * 32 * 48 * 4)
    torch.manual_seed(0)
    shapes = [(32, 48), (48, 32), (32, 32)] * 3
    model = nn.Sequential(*(nn.Linear(*shape, bias=False) for shape in shapes))
    reference = copy.deepcopy(model)
    momenta = [torch.zeros_like(weight) for weight in reference.parameters()]
    group = {"params": [*model.parameters()], "muon": True}
    optimizer = Muon([group], model, bf16=False, lr=0.01, weight_decay=0.1)
    for _ in range(3):
        for index, (actual, expected) in enumerate(zip(model, reference, strict=True)):
            expected.weight.grad = torch.randn_like(expected.weight) * 3**index
            actual.weight.grad = expected.weight.grad.clone()
            apply_reference_update(expected.weight, momenta[index], 0.01, 0.1)
        optimizer.step()
    assert_close(model.state_dict(), reference.state_dict())
    states = [optimizer.state[weight] for weight in model.parameters()]
    assert all(state.keys() == {"step", "momentum"} for state in states)
    assert_close([state["momentum"] for state in states], momenta, atol=1e-3, rtol=1e-5)
