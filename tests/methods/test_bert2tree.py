import pytest
from torch import nn

from mwp_harness import UserError
from support import example, models


def test_rank_tokens_match_scl_without_its_projection(demo):
    problem = example("有30个，50%，8个，30个", "8", "8").problem
    actual, reference = (
        settings.build_model(demo.train[:9], models.build_context())
        for settings in (
            models.build_settings("bert2tree", rank_tokens=True),
            models.build_settings("scl"),
        )
    )
    assert actual.read([problem])[0].text == reference.read([problem])[0].text
    assert isinstance(actual.projection, nn.Identity)


def test_rank_tokens_model_loads_again(demo):
    settings = models.build_settings("bert2tree", rank_tokens=True, epochs=1)
    trained = settings.fit(demo.train[:20], [], models.build_context())
    loaded = settings.load(models.build_context())
    problems = [example.problem for example in demo.train[:20]]
    assert loaded.model.embed(loaded.model.read(problems)).equal(
        trained.model.embed(trained.model.read(problems))
    )


def test_mathsolver_refuses_rank_tokens():
    with pytest.raises(UserError, match="rank_tokens=true"):
        models.build_settings("mathsolver", rank_tokens=True)
