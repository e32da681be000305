import copy
from math import log

import pytest
import torch
from torch.testing import assert_close

from mwp_methods import Training
from mwp_methods.scl import SelfCompetition, compute_magnitude_mask, get_weight_matrices
from support import example, models


def compute_sparsity(model):
    pooled = torch.cat([weight.flatten() for weight in get_weight_matrices(model).values()])
    return float((pooled == 0).float().mean())


def test_mask_drops_smallest_weights_globally():
    weights = {"small": 0.3 * torch.randn(10, 7), "large": torch.randn(5, 6)}
    sizes = sorted(abs(value) for w in weights.values() for value in w.flatten().tolist())
    mask = compute_magnitude_mask(weights, 0.2)
    dropped = [abs(value) for name, w in weights.items() for value in w[~mask[name]].tolist()]
    assert sorted(dropped) == sizes[:20]


def test_quantities_become_tokens_by_rank_and_stay_in_text_order(demo):
    model = models.build_stage(models.build_settings("scl"), demo.train[:9]).model
    ((text, *_),) = model.read([example("有30个，50%，8个，30个", "8", "8").problem])
    ranks = [text.ids[position] - model.encoder.first_number_id for position in text.positions]
    assert ranks == [2, 0, 1, 2]


def test_rank_tokens_learn_under_frozen_layers_and_words_do_not(demo):
    stage = models.build_stage(
        models.build_settings("scl", frozen_layers=1, epochs=1), demo.train[:40]
    )
    encoder = stage.model.encoder
    embed, ranks = encoder.model.get_input_embeddings(), encoder.first_number_id
    before = embed(torch.arange(ranks)).detach()
    Training("train", stage, stage.settings, models.build_context()).run()
    assert not torch.equal(*embed(torch.tensor([ranks, ranks + 1])))
    assert torch.equal(embed(torch.arange(ranks)), before)


@pytest.mark.parametrize(("size", "alpha"), [(16, 0.5), (8, 0.5), (16, 0)])
def test_both_losses_match_paper(demo, size, alpha):
    settings = models.build_settings("scl", alpha=alpha, pruning_rate=0.6)
    stage = models.build_stage(settings, demo.train[:size], SelfCompetition).eval()
    stage.start_epoch(0)
    competitor = copy.deepcopy(stage.model)
    for name, weight in get_weight_matrices(competitor).items():
        weight.data[~stage.get_buffer(name)] = 0
    source, pruned = stage.model(stage.items), competitor(stage.items)

    def compute_kl(p, q):
        pairs = zip(p.exp().flatten().tolist(), q.exp().flatten().tolist(), strict=True)
        return sum(a * log(a / b) for a, b in pairs if a)

    p, q = source.log_probs, pruned.log_probs
    kl_term = alpha * (compute_kl(p, q) + compute_kl(q, p)) / 2 * 16 / size
    expected = [output.summed_nll().item() / len(p) + kl_term for output in (source, pruned)]
    L_S, L_C = stage.losses([*range(size)])
    assert [L_S.item(), L_C.item()] == pytest.approx(expected, rel=1e-4)

    # Each network learns with the other's output held still, the competitor only where it is kept.
    def compute_reference_loss(output, other):
        a, b = output.log_probs, other.log_probs.detach()
        both_ways = (a.exp() * (a - b)).sum() + (b.exp() * (b - a)).sum()
        return output.summed_nll() / len(a) + alpha * both_ways / 2 * 16 / size

    assert_close(
        models.compute_gradients(L_S, stage),
        models.compute_gradients(compute_reference_loss(source, pruned), stage),
    )
    name = "decoder:Gate_L:linear:weight"
    (actual,) = torch.autograd.grad(L_C, get_weight_matrices(stage.model)[name])
    (reference,) = torch.autograd.grad(
        compute_reference_loss(pruned, source), get_weight_matrices(competitor)[name]
    )
    assert_close(actual, reference * stage.get_buffer(name))


def test_bf16_trains_same_weights_as_fp32(demo):
    def list_trained_weights(precision):
        settings = models.build_settings("scl", precision=precision)
        stage = models.build_stage(settings, demo.train[:9], SelfCompetition)
        with stage.machine.autocast():
            loss = next(stage.losses([*range(9)]))
        loss.backward()
        return [name for name, weight in stage.named_parameters() if weight.grad is not None]

    assert list_trained_weights("bf16") == list_trained_weights("fp32")


def test_competitor_is_sparse_and_source_is_dense(demo):
    settings = models.build_settings("scl", epochs=2, pruning_rate=0.3)
    solvers = settings.fit(demo.train[:60], [], models.build_context())
    assert [*solvers] == ["competitor", "source"]
    assert compute_sparsity(solvers["competitor"].model) == pytest.approx(0.3, abs=1e-3)
    assert compute_sparsity(solvers["source"].model) < 1e-3


@pytest.mark.parametrize("every_epoch", [True, False])
def test_mask_every_epoch(demo, every_epoch):
    stage = models.build_stage(
        models.build_settings("scl", mask_every_epoch=every_epoch), demo.train[:9], SelfCompetition
    )
    stage.start_epoch(0)
    stage.model.decoder.Emb.weight.data.zero_()
    stage.start_epoch(1)
    assert stage.get_buffer("decoder:Emb:weight").any() != every_epoch


def test_zero_pruning_rate_gives_one_network(demo):
    settings = models.build_settings("scl", epochs=1, pruning_rate=0)
    assert [*settings.fit(demo.train[:9], [], models.build_context())] == ["source"]
