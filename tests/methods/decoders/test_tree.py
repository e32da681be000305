import pytest
import torch
from torch.testing import assert_close

from mwp_harness.scoring.grading import grade
from mwp_methods import Training
from mwp_methods.decoders.tree.beam import beam_search
from mwp_methods.training.solver import ModelSolver
from support import example, models
from support.reference_decoder import ReferenceDecoder


@pytest.fixture
def mixed(demo):
    return demo.train[:30] + models.SYSTEMS + models.REPEATS


@pytest.fixture(params=[0, 12], ids=["untrained", "trained"])
def model(request, mixed):
    settings = models.build_settings("gts", epochs=request.param or 1, batch_size=11)
    stage = models.build_stage(settings, mixed)
    if request.param:
        Training("train", stage, settings, models.build_context()).run()
    return stage.model.eval()


@pytest.mark.parametrize("max_stored_elements", [0, 10**9])
@pytest.mark.parametrize("name", ["gts", "bert2tree", "scl"])
def test_level_by_level_equals_recursion(mixed, monkeypatch, name, max_stored_elements):
    monkeypatch.setattr(
        "mwp_methods.decoders.tree.decoder._MAX_STORED_ELEMENTS", max_stored_elements
    )
    stage = models.build_stage(models.build_settings(name), mixed).eval()
    assert len(stage.items) == len(mixed)
    fast = stage.model(stage.items).summed_nll()
    reference = sum(
        ReferenceDecoder(stage.model, item).compute_nll(item.target) for item in stage.items
    )
    assert_close(fast, reference)
    assert_close(
        models.compute_gradients(fast, stage),
        models.compute_gradients(reference, stage),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("width", [1, 2, 5])
@torch.no_grad()
def test_batched_beam_matches_reference(model, mixed, width):
    items = model.read([record.problem for record in mixed])
    memory = model.build_memory(items)
    for every_candidate in (False, True):
        beams = beam_search(model.decoder, memory, width, every_candidate)
        for item, (best, *_) in zip(items, beams, strict=True):
            symbols, score = ReferenceDecoder(model, item).run_beam_search(width)
            assert (best.symbols, best.score) == (symbols, pytest.approx(score, abs=1e-4))


@pytest.mark.parametrize("name", ["gts", "bert2tree"])
@torch.no_grad()
def test_decoding_is_independent_of_batch(mixed, name):
    model = models.build_stage(models.build_settings(name), mixed).model.eval()
    long = example("".join(f"商店又运来{n}个球" for n in range(11, 19)), "11", "11")
    items = model.read([mixed[0].problem, long.problem])
    alone, batched = (
        beam_search(model.decoder, model.build_memory(items[:n]), 5)[0][0] for n in (1, 2)
    )
    assert (alone.symbols, alone.score) == (batched.symbols, pytest.approx(batched.score, abs=1e-5))


def test_every_candidate_is_grammatical(model, mixed):
    for record in [*mixed, example("没有数", "1", "1")]:
        candidates = ModelSolver(model, 5).candidates(record.problem)
        assert candidates == sorted(candidates, key=lambda candidate: -candidate[1])
        assert not {grade(infix, record).answer for infix, _ in candidates} & {
            "unparsable",
            "unknown_slot",
        }


def test_systems_are_learned():
    settings = models.build_settings("gts", epochs=200, dropout=0)
    solver = settings.fit(models.SYSTEMS, [], models.build_context())
    assert solver([example("和是90，差是4", "1", "1").problem]) == ["x+y=n0;x-y=n1"]


def test_problem_with_rare_constant_is_omitted_and_counted(demo):
    train = [*demo.train[:90], example("半径是5", "3.14*5", "15.7")]
    context = models.build_context()
    solver = models.build_settings("gts", epochs=1).fit(train, [], context)
    assert solver.model.decoder.symbols.constants == (1,)
    assert context.report.notes["train_left_out"] == 1


def test_max_constants_selects_by_frequency():
    train = [example("有50个", f"50*{n}", str(50 * n)) for n in (7, 8, 9) for _ in range(n)]
    assert models.build_settings("gts").symbols_of(train).constants == (7, 8, 9)
    assert models.build_settings("gts", max_constants=2).symbols_of(train).constants == (8, 9)
    assert models.build_settings("gts", max_constants=0).symbols_of(train).constants == (7, 8, 9)
