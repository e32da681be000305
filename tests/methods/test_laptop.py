"""The parts of `laptop`: quantity features, the frozen encoder, the reranker and the ensemble."""

import json
from collections import Counter
from math import exp, log
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.testing import assert_close

from mwp_harness import load_solver
from mwp_harness.toolkit import read_run, to_infix
from mwp_methods import Found, Judge, Machine, Reader, clauses_to_go
from mwp_methods.encoders.pretrained import build_tiny
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.laptop import compute_features
from mwp_methods.reranking.ensemble import rank_by_value
from support import BERT, example, models, read_lines

DIVISION_TEXT = "有12个苹果，分给3人，每人几个？"
COMMAND = "run laptop demo --profile smoke --limit 45 --set epochs=2"


def parse_tree(equation, text=DIVISION_TEXT):
    return example(text, equation, "1").tree


@pytest.mark.parametrize(
    ("text", "expected"),
    [("甲，乙。丙？", [2, 2, 1, 1, 0, 0]), ("甲，乙", [1, 1, 0]), ("1.5个", [0, 0]), ("？", [0])],
)
def test_clause_counts(text, expected):
    assert clauses_to_go(example(text, "1", "1").problem) == expected


def test_quantity_and_word_features():
    problem = example("甲12，甲3乙3，甲50%？", "1", "1").problem
    # Rows begin at: clause 1, word 7, kind 13, size 17, from the least 27, the most 32, flags 37.
    assert dict(zip(problem.tokens, compute_features(problem).tolist(), strict=True)) == {
        "12": [3, 0, 16, 22, 29, 32, 39],
        "3": [2, 0, 16, 20, 28, 33, 42],
        "50%": [1, 0, 13, 17, 27, 34, 37],
        "甲": [1, 12, 0, 0, 0, 0, 0],
        "乙": [2, 7, 0, 0, 0, 0, 0],
        "，": [2, 8, 0, 0, 0, 0, 0],
        "？": [1, 7, 0, 0, 0, 0, 0],
    }


def test_word_state_is_mean_of_subword_states(pretrained, demo):
    problems = [record.problem for record in demo.train[:8]]
    reader = Reader.build(pretrained(BERT), 2, problems, models.build_context())
    reference = transformers.AutoModel.from_pretrained(BERT, num_hidden_layers=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)
    for problem, states in zip(problems, reader(problems), strict=True):
        text = tokenizer(list(problem.tokens), is_split_into_words=True, return_tensors="pt")
        pieces = reference(**text).last_hidden_state[0]
        spans = map(text.word_to_tokens, range(len(problem.tokens)))
        means = torch.stack([pieces[start:end].mean(0) for start, end in spans])
        expected = (means - reader.mean) / reader.deviation * Reader.DEVIATION
        assert_close(states.float(), expected.clamp(-127, 127), atol=0.6, rtol=0)


def test_resumed_reader_recomputes_only_corrupt_files(demo, monkeypatch):
    monkeypatch.setattr("mwp_methods.training.state_store._TEXTS_PER_FILE", 10)
    problems, first, second = [e.problem for e in demo.train[:30]], *map(models.build_context, "..")
    reader = Reader.build("tiny", 1, problems, first)
    reader.keep(problems, Machine("cpu"), first)
    states = [stored.load() for stored in reader(problems)]
    Path("checkpoints/read10.safetensors").write_bytes(b"")
    untouched = Path("checkpoints/read0.safetensors").stat().st_mtime_ns
    reader.forget()
    reader.keep(problems, Machine("cpu"), second)
    assert_close([stored.load() for stored in reader(problems)], states)
    assert Path("checkpoints/read0.safetensors").stat().st_mtime_ns == untouched
    assert first.report.earlier_seconds == 0 < second.report.earlier_seconds


@pytest.mark.parametrize(("preferred", "other"), [("{a}/{b}", "{b}/{a}"), ("{b}/{a}", "{a}/{b}")])
def test_reranker_prefers_training_patterns(preferred, other):
    def build_pair(a, b):
        text = f"有{a}个苹果，分给{b}人，每人几个？"
        return example(text, preferred.format(a=a, b=b), "1"), parse_tree(
            other.format(a=a, b=b), text
        )

    train, negatives = zip(
        *(build_pair(b * k, b) for b in range(2, 7) for k in range(7, 13)), strict=True
    )
    Judge.learn(train, [[tree] for tree in negatives]).save(Path("judge"))
    new, negative = build_pair(56, 7)
    (_, gold_score), (_, negative_score) = Judge.load(Path("judge"))(
        [new.tree, negative], new.problem
    )
    assert gold_score > negative_score + 2


def test_reranker_feature_strings_are_stable():
    features = (
        *("shape whole 0", "shape whole 0 3", "place 110 3", "size 1", "size 1 whole"),
        *("ask shape whole 几", "ask place 110 几", "ask size 1 几", "between whole 3"),
        *("step - whole whole whole", "step / whole whole whole"),
        *("uses 1 3 00", "uses 2 3 00", "used 1 个", "used 1 人"),
    )
    judge = Judge({feature: 2**power for power, feature in enumerate(features)})
    problem = example("有21个苹果，分给3人，每人几个？", "1", "1").problem
    assert judge([parse_tree("(21-3)/3")], problem) == [((6,), 2 ** len(features) - 1)]


def test_reranker_handles_systems_and_empty_training():
    negatives = [[parse_tree("x+y=1;x+y=2"), parse_tree("x+y=1;x-y=9")]] * 6
    judge = Judge.learn(models.SYSTEMS * 3, negatives)
    gold = models.SYSTEMS[0]
    right, unsolvable, negative = judge([gold.tree, *negatives[0]], gold.problem)
    assert (right[0], unsolvable, negative[0]) == ((4, 6), ((), 0), (-4, 5))
    assert right[1] > negative[1]
    assert not Judge.learn([example(DIVISION_TEXT, "12/0", "1")], [[parse_tree("12/3")]]).weights


@pytest.mark.parametrize(
    ("beams", "weight", "ranked"),
    [
        ([{"12-3": 0.4, "12*3": 0.35, "3*12": 0.25}], 0, {"12*3": 0.6, "12-3": 0.4}),
        ([{"12-3": 0.6, "12/3": 0.4}, {"12/3": 1}], 0, {"12/3": 0.7, "12-3": 0.3}),
        ([{"3-12": 0.8, "12-3": 0.2}], 0, {"3-12": 0.8, "12-3": 0.2}),
        ([{"3-12": 0.8, "12-3": 0.2}], 0.5, {"12-3": 2 / 3, "3-12": 1 / 3}),
        ([{"12/(3-3)": 0.9, "12/3": 0.1}], 1, {"12/3": 1}),
        ([{"12/(3-3)": 0.9}], 1, {"12/(3-3)": 0.9}),
    ],
)
def test_trees_vote_for_their_values(beams, weight, ranked):
    hypotheses = [[Found(parse_tree(text), log(p)) for text, p in beam.items()] for beam in beams]
    judges = [Judge({"shape negative 0": -log(64)})] * len(beams)
    result = rank_by_value(hypotheses, judges, example(DIVISION_TEXT, "1", "1").problem, weight)
    assert [to_infix(hypothesis.tree) for hypothesis in result] == list(ranked)
    assert [exp(hypothesis.log_probability) for hypothesis in result] == pytest.approx(
        [*ranked.values()]
    )


def test_agreement_loss_matches_reference(demo):
    settings = models.build_settings("laptop", agreement=0.7, reader_layers=0, dropout=0.5)
    stage = models.build_stage(settings, demo.train[:12])
    torch.manual_seed(0)
    loss = stage.model.loss(stage.items)
    torch.manual_seed(0)
    passes = [stage.model(stage.items) for _ in range(2)]
    p, q = (torch.distributions.Categorical(logits=output.log_probs) for output in passes)
    divergence = (
        torch.distributions.kl_divergence(p, q) + torch.distributions.kl_divergence(q, p)
    ).sum() / 2
    expected = sum(output.summed_nll() for output in passes) / 2 + 0.7 * divergence
    assert divergence > 0.01
    assert_close(loss, expected)


def test_members_differ_and_resume(mwp, interrupt):
    models.assert_resumes(mwp, interrupt, f"{COMMAND} --set members=2", "train2")
    directories = "uninterrupted/model", "uninterrupted/model/member2", "stopped/model/member2"
    first, second, resumed = (load_file(f"{path}/weights.safetensors") for path in directories)
    assert_close(second, resumed, atol=0, rtol=0)
    assert not first["model/mix.1.weight"].equal(second["model/mix.1.weight"])


TUNED = f"{COMMAND} --set members=2 --set reader_layers=2 --set tuned_layers=1 --set tuned_epochs=3"


def test_every_second_member_is_fine_tuned(mwp, interrupt, demo):
    models.assert_resumes(mwp, interrupt, TUNED, "train2")
    record = read_run(Path("uninterrupted")).record
    assert Counter(point.stage for point in record.curve) == {"train": 2, "train2": 3}
    files = [load_file(path) for path in Path("uninterrupted/model").rglob("weights.safetensors")]
    tensors = [t for file in files for name, t in file.items() if not name.startswith("scale/")]
    assert record.parameters == sum(tensor.numel() for tensor in tensors)
    stored = [line["prediction"] for line in read_lines("stopped/predictions.jsonl")]
    assert load_solver("uninterrupted")([record.problem for record in demo.test[:45]]) == stored


@pytest.mark.parametrize("marks", [True, False])
def test_fine_tuned_member_distinguishes_quantities_by_features(marks):
    settings = models.build_settings(
        "laptop", members=2, reader_layers=2, tuned_layers=1, marks=marks
    )
    (tuning,) = settings._get_fine_tuning_settings(models.build_context()).values()
    examples = [
        example(text, "12/3", "4") for text in (DIVISION_TEXT, "有3个苹果，分给12人，每人几个？")
    ]
    model = tuning.build_model(examples, models.build_context()).eval()
    first, second = model.encode(model.read([record.problem for record in examples])).states
    assert first.allclose(second, atol=1e-5) != marks


@pytest.mark.parametrize("option", ["reader_layers=0", "reader_layers=1", "tuned_layers=0"])
def test_members_are_all_gru_without_tunable_layers(mwp, option):
    mwp(TUNED, f"--set {option} --out run")
    assert Path("run/model/member2/encoder/words.json").exists()


def test_components_can_be_disabled(mwp):
    mwp(COMMAND, "--set marks=false --set reader_layers=0 --set judge_weight=0 --out run")
    assert {path.name for path in Path("run/model").iterdir()} == {"encoder", "weights.safetensors"}
    assert json.loads(Path("run/run.json").read_bytes())["encoder"]["name"] == "gru"
    assert mwp.json("solve run", [DIVISION_TEXT])["quantities"] == ["12", "3"]


def test_encoder_setting_suggests_reader(mwp):
    outcome = mwp.run_command(f"{COMMAND} --set encoder=tiny")
    assert (outcome.status, "--set reader=tiny" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("reader", "advice"),
    [
        ("./absent", "--set reader=NAME"),
        ("gru", "--set reader_layers=0"),
        ("electra", "The reader needs a BERT or a RoBERTa, and electra is"),
        ("illiterate", "this language: --set reader=NAME"),
    ],
)
def test_unsuitable_reader_error_names_valid_setting(mwp, demo, reader, advice):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    texts = [record.problem.text for record in demo.train]
    for name, kind, known in ("electra", "electra", texts), ("illiterate", "bert", ["a"]):
        tokenizer = build_tiny(known, EncoderSettings())[1]
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(name)
        tokenizer.save_pretrained(name)
    assert advice in mwp.expect_error(COMMAND, f"--set reader={reader} --set reader_layers=1")
