from types import SimpleNamespace

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

from mwp_harness import UserError
from mwp_harness.problems.english import read_english
from mwp_methods import Training
from mwp_methods.encoders.base import Text
from mwp_methods.encoders.transformer import TransformerEncoder
from mwp_methods.nn.layers import Dropout
from support import BERT, MINILM, example, models

TRICKY = [
    example("小明的iPhone原价12.5元，降价20%后又降(1/4)，3，4各是多少🍎？", "12.5*20%", "2.5")
]


def test_recurrence_matches_torch_gru(demo):
    encoder = models.build_stage(
        models.build_settings("gts", layers=2), demo.train[:9]
    ).model.encoder
    encoder.double().eval()
    batch = encoder.pad([Text(list(range(1, n + 1)), []) for n in (3, 7, 1, 7, 4)])
    words = encoder.embedding(batch.ids)
    packed = nn.utils.rnn.pack_padded_sequence(words, batch.lengths, True, enforce_sorted=False)
    expected = sum(nn.utils.rnn.pad_packed_sequence(encoder.gru(packed)[0], True)[0].chunk(2, -1))
    actual, weights = encoder(batch).states, torch.randn(5, 7, 48)
    assert_close(actual, expected)
    assert_close(
        *(
            models.compute_gradients((states * weights).sum(), encoder)
            for states in (actual, expected)
        )
    )


def test_gru_on_top_matches_torch_gru(demo):
    settings = models.build_settings("bert2tree", gru_layers=2, hidden_size=20)
    stage = models.build_stage(settings, demo.train[:9]).eval()
    model, item = stage.model, min(stage.items, key=lambda states: states.length)
    states, last = model.on_top.gru(model.encoder([item.text]).states[0])
    actual = model.encode([item, *stage.items])
    assert item.length < actual.states.shape[1]
    assert_close(actual.states[0, : item.length], sum(states.chunk(2, -1)))
    assert_close(actual.root[0], last[-2] + last[-1])
    assert set(model.on_top.parameters()) <= set(stage.parameter_groups()[1].weights)


def test_dropout_rate_and_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(100_001))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)
    assert Dropout(0.3).eval()(torch.ones(9)).tolist() == [1] * 9


@pytest.mark.parametrize("name", [BERT, MINILM], ids=["WordPiece", "SentencePiece"])
def test_pretrained_encoder_matches_transformers(pretrained, demo, name):
    settings = models.build_settings("bert2tree", encoder=pretrained(name), layers=1, epochs=1)
    stage = models.build_stage(settings, demo.train[:8])
    encoder = stage.model.encoder
    assert len(encoder.model.encoder.layer) == 1

    (text,) = encoder.read([TRICKY[0].problem])
    assert text.positions == [i for i, t in enumerate(text.ids) if t == encoder.first_number_id]
    before = [encoder.tokenizer.decode(text.ids[position - 1])[-1] for position in text.positions]
    assert "".join(before).replace("，", ",") == "价价降,,"

    reference = transformers.AutoModel.from_pretrained(name, num_hidden_layers=1).eval()
    (plain,) = encoder.read([example("鲸鱼有几条", "1", "1").problem])
    ids = torch.tensor([plain.ids])
    assert_close(encoder.eval()([plain]).states, reference(ids).last_hidden_state)

    Training("train", stage, settings, models.build_context()).run()
    unseen = torch.tensor(encoder.tokenizer("鲸", add_special_tokens=False)["input_ids"][-1])
    assert_close(
        encoder.model.get_input_embeddings()(unseen), reference.get_input_embeddings()(unseen)
    )


@pytest.mark.parametrize(
    "name", [MINILM, "HuggingFaceTB/SmolLM2-135M-Instruct"], ids=["SentencePiece", "BPE"]
)
def test_english_tokens_match_tokenizer(pretrained, name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained(name))
    encoder = SimpleNamespace(tokenizer=tokenizer, first_number_id=-1, uncased=False)
    (text,) = TransformerEncoder.read(
        encoder, [read_english("1", "Bo has 3 apples. How many, now?")]
    )
    expected = tokenizer("Bo has no apples. How many, now?")["input_ids"]
    expected[text.positions[0]] = -1
    assert text.ids == expected


def test_long_text_keeps_quantities_and_is_counted(demo):
    long = example("从前" * 150 + "有3个和4个", "3+4", "7")
    context = models.build_context()
    model = (
        models.build_settings("bert2tree", epochs=1).fit([*demo.train[:9], long], [], context).model
    )
    assert context.report.notes["train_overlong"] == 1
    short, text = model.encoder.read([demo.train[0].problem, long.problem])
    states = model.encoder([short, text]).states
    assert text.positions[0] > model.encoder.window
    assert states.shape[1] == len(text.ids)
    assert states.isfinite().all()


def test_encoder_for_other_language_is_refused(demo):
    latin = [example("Some apples: 3 and 4", "3+4", "7")]
    encoder = models.build_stage(models.build_settings("bert2tree"), latin).model.encoder
    transformers.BertModel(encoder.model.config).save_pretrained("latin")
    encoder.tokenizer.save_pretrained("latin")
    settings = models.build_settings("bert2tree", encoder="latin")
    assert models.build_stage(settings, latin).model.encoder.describe()["name"] == "latin"
    with pytest.raises(UserError, match="of the training text as its unknown token"):
        models.build_stage(settings, demo.train[:9])


def test_frozen_layers_do_not_learn(demo):
    stage = models.build_stage(models.build_settings("bert2tree", frozen_layers=1), demo.train[:9])
    trainable = [name for name, w in stage.model.encoder.named_parameters() if w.requires_grad]
    assert trainable
    assert all("layer.1." in name for name in trainable)


def test_zero_learning_rate_preserves_encoder(demo):
    settings, train = models.build_settings("bert2tree", encoder_lr=0, epochs=1), demo.train[:40]
    reference = settings.build_model(train, models.build_context()).encoder
    kept = settings.fit(train, [], models.build_context()).model.encoder
    assert_close(kept.state_dict(), reference.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"frozen_layers": 1, "cache_frozen": True}, {"encoder": "gru"}, {"gru_layers": 1}],
    ids=str,
)
def test_bf16_gradients_are_close_to_fp32(demo, options):
    def compute_gradients(precision):
        settings = models.build_settings("bert2tree", precision=precision, **options)
        stage = models.build_stage(settings, demo.train[:16]).eval()
        with stage.machine.autocast():
            loss = next(stage.losses([*range(16)]))
        return models.compute_gradients(loss, stage)

    half, full = compute_gradients("bf16"), compute_gradients("fp32")
    assert 0 < (half - full).norm() / full.norm() < 0.02


def test_gru_bf16_leaves_other_layers_in_fp32(demo):
    stage = models.build_stage(
        models.build_settings("gts", precision="bf16"), demo.train[:9]
    ).eval()
    before = stage.model.encode(stage.items).states
    with stage.machine.autocast():
        states = stage.model.encode(stage.items).states
        assert nn.Linear(48, 2)(states).dtype == torch.float32
    assert not torch.equal(states, before)
    assert torch.equal(stage.model.encode(stage.items).states, before)
