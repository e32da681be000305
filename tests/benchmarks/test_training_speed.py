import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mwp_harness import load_solver
from mwp_harness.datasets.sets.demo import generate_examples
from mwp_methods import Training
from mwp_methods.decoders.tree.beam import beam_search
from mwp_methods.mathsolver import TCDP
from mwp_methods.nn import matmul as _matmul
from mwp_methods.nn.batching import inference_batches, make_training_batches
from mwp_methods.scl import SelfCompetition
from mwp_methods.training import muon
from mwp_methods.training.distributed import fast_kernels
from support import BERT, MWP, models, run_program
from support.measuring import measure_mwp
from support.reference_decoder import ReferenceDecoder

GFLOP_PER_PROBLEM = 1.28  # GTS at the paper's size, on Math23K
ONE_EPOCH_COMMAND = "run gts math23k --profile paper --split valid --set epochs=1 --force --out"
IMPORTS = "import torch, torch._dynamo"  # an optimiser imports the second


@pytest.fixture(autouse=True)
def use_fast_kernels():
    with fast_kernels():
        yield


def prepare_steps(stage, settings, count):
    """A function that trains on some batches, and those batches: short to long, evenly spread."""
    training = Training("train", stage, settings, models.build_context())
    stage.start_epoch(0)
    stage.train()
    epoch = make_training_batches(stage.lengths, settings.batch_size, 0, 0)
    epoch.sort(key=lambda batch: sum(stage.lengths[index] for index in batch))
    batches = [epoch[len(epoch) * (2 * k + 1) // (2 * count)] for k in range(count)]
    return lambda: [training.step(batch) for batch in batches], batches


def test_gts_against_matmul_limit(race, report, real):
    settings = models.build_settings("gts", "paper", precision="fp32")
    train, batches = prepare_steps(models.build_stage(settings, real("math23k").train), settings, 8)
    square = torch.randn(2048, 2048)
    kernels = {"torch's default": torch.mm, "NumPy": lambda a, b: a.numpy() @ b.numpy()}
    if torch.backends.mkldnn.is_available():
        kernels["oneDNN"] = _matmul.onednn_linear
    training, *matmuls = race(
        train, *(lambda k=k: [k(square, square) for _ in range(5)] for k in kernels.values())
    )
    gflops = [5 * 2 * 2048**3 / 1e9 / seconds for seconds in matmuls]
    report("GFLOP/s", ", ".join(f"{k} {g:.0f}" for k, g in zip(kernels, gflops, strict=True)))
    rate = sum(map(len, batches)) / training
    fraction = rate * GFLOP_PER_PROBLEM / max(gflops)
    report("GTS, paper", f"{rate:.0f} problems/s: {fraction:.0%} of the fastest matmul's limit")


def test_bert2tree_against_matmul_limit(race, report, real):
    """Only the encoder's linear layers and Muon's iteration are counted as work."""
    settings = models.build_settings("bert2tree", "cpu", "math23k")
    stage = models.build_stage(settings, real("math23k").train[::40])
    train, batches = prepare_steps(stage, settings, 2)
    square = torch.randn(2048, 2048, dtype=torch.bfloat16 if stage.machine.bf16 else torch.float32)
    training, matmul = race(
        train, lambda: [_matmul.linear(square, square) for _ in range(20)], rounds=2
    )
    shapes = [
        sorted(w.shape) for w in stage.model.encoder.model.encoder.parameters() if w.dim() == 2
    ]
    tokens = sum(stage.lengths[index] for batch in batches for index in batch)
    layers = 6 * tokens * sum(rows * columns for rows, columns in shapes)
    muon = len(batches) * 5 * sum(4 * rows**2 * columns + 2 * rows**3 for rows, columns in shapes)
    limit = 20 * 2 * 2048**3 / matmul * training
    report(
        "BERT2Tree, cpu",
        f"{(layers + muon) / limit:.0%} of the {square.dtype} matmul's limit; {layers / limit:.0%} "
        "without Muon's",
    )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
@pytest.mark.parametrize(
    ("name", "profile", "data"), [("gts", "paper", "math23k"), ("bert2tree", "full", "svamp")]
)
def test_onednn_against_default(race, report, real, monkeypatch, name, profile, data):
    chosen = "oneDNN" if _matmul.is_onednn_preferred() else "the default"
    monkeypatch.setattr(_matmul, "is_onednn_preferred", lambda: True)
    settings = models.build_settings(name, profile, data, precision="fp32")
    train, _ = prepare_steps(models.build_stage(settings, real(data).train[::20]), settings, 2)

    def train_with_onednn(enabled):
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", enabled)
        train()

    on, off = race(lambda: train_with_onednn(True), lambda: train_with_onednn(False))
    report(f"{name} on oneDNN", f"{off / on:.2f} times the default's rate; runs here use {chosen}")


@pytest.mark.parametrize("profile", ["cpu", "paper"])
def test_gru_in_bf16(race, report, real, profile):
    def train(precision):
        settings = models.build_settings("gts", profile, precision=precision, optimizer="adamw")
        return prepare_steps(
            models.build_stage(settings, real("math23k").train[::10]), settings, 4
        )[0]

    half, full = race(train("bf16"), train("fp32"))
    report(f"GTS, {profile}, in bf16", f"{full / half:.2f} times its rate in fp32")


@pytest.fixture
def cached_run(request):
    """Kept for the next time, since an epoch at the paper's size takes minutes."""
    return request.config.cache.mkdir("gts-paper")


def test_gts_memory(benchmark, report, data_dir, cached_run):
    _, peak = benchmark.pedantic(
        measure_mwp, (ONE_EPOCH_COMMAND, cached_run, "--data-dir", data_dir)
    )
    report("an epoch of GTS, paper, on Math23K", f"{peak:.2f} GB")


def test_beam_against_plain_search(race, report, real, data_dir, cached_run):
    if not (cached_run / "run.json").exists():
        measure_mwp(ONE_EPOCH_COMMAND, cached_run, "--data-dir", data_dir)
    model = load_solver(cached_run).solver.model
    items = model.read([example.problem for example in real("math23k").valid[:250]])
    batches = list(inference_batches([item.length for item in items], model.device))
    items = [[items[index] for index in batch] for batch in batches]
    results = {}

    def encode_together():
        results["memories"] = [model.build_memory(batch) for batch in items]

    def search_together():
        beams = (
            beam for memory in results["memories"] for beam in beam_search(model.decoder, memory, 5)
        )
        results["actual"] = [beam[0].symbols for beam in beams]

    def encode_alone():
        results["decoders"] = [ReferenceDecoder(model, item) for batch in items for item in batch]

    def search_alone():
        results["expected"] = [decoder.run_beam_search(5)[0] for decoder in results["decoders"]]

    with torch.no_grad():
        seconds = race(encode_together, search_together, encode_alone, search_alone, rounds=2)
    assert results["actual"] == results["expected"]
    fast, slow = sum(seconds[:2]), sum(seconds[2:])
    report("beam 5, paper, the search", f"{seconds[3] / seconds[1]:.1f} times plain")
    report("with the encoder", f"{250 / fast:.0f} problems/s: {slow / fast:.1f} times plain")


@pytest.mark.parametrize(
    ("name", "profile", "data"),
    [
        ("bert2tree", "paper", "math23k"),
        ("deduct", "paper", "svamp"),
    ],
)
def test_against_bare_encoder(race, report, real, pretrained, name, profile, data):
    encoder = {"encoder": pretrained(BERT)} if (profile, data) == ("paper", "math23k") else {}
    settings = models.build_settings(name, profile, data, precision="fp32", **encoder)
    stage = models.build_stage(settings, real(data).train[::20])
    train, batches = prepare_steps(stage, settings, 4 if name == "bert2tree" else 1)

    def run_bare_encoder():
        for batch in batches:
            stage.model.encoder([stage.items[i].text for i in batch]).states.sum().backward()
            stage.zero_grad()

    total, alone = race(train, run_bare_encoder)
    rate = sum(map(len, batches)) / total
    report(f"{name}, {profile}", f"{rate:.1f} problems/s: {alone / total:.0%} of its encoder")


@pytest.mark.parametrize("name", ["bert2tree", "graph2tree", "deduct"])
def test_full_against_transformers_forward(race, report, real, name):
    settings, problems = (
        models.build_settings(name, "full", "svamp", precision="fp32"),
        real("svamp").train,
    )
    stage = models.build_stage(settings, problems[::20])
    train, batches = prepare_steps(stage, settings, 2)

    def run_bare_encoder(frozen):
        plain = replace(settings, cache_frozen=False, frozen_layers=frozen)
        encoder = plain.build_model(problems[::20], models.build_context()).encoder.train()
        texts = [
            [stage.items[i].text._replace(frozen_states=None) for i in batch] for batch in batches
        ]
        return lambda: [(encoder(t).states.sum().backward(), encoder.zero_grad()) for t in texts]

    total, learning, frozen = race(
        train, run_bare_encoder(0), run_bare_encoder(settings.frozen_layers), rounds=2
    )
    report(
        f"{name}, full",
        f"{sum(map(len, batches)) / total:.1f} problems/s: {learning / total:.0%} of the bare "
        f"encoder, and {frozen / total:.0%} of it with the same layers frozen",
    )


def test_mathsolver_and_scl_against_bert2tree(race, report, real):
    train, names = real("math23k").train[::20], ("bert2tree", "mathsolver", "scl")
    bert2tree, mathsolver, scl = (models.build_settings(name, "cpu", "math23k") for name in names)
    plain = models.build_stage(bert2tree, train)
    student, teacher = (
        mathsolver.build_model(train, models.build_context()).encoder for _ in range(2)
    )
    pretraining = TCDP(student, teacher, train, mathsolver, plain.machine)
    for queue in (pretraining.Q_m, pretraining.Q_t):  # what they hold does not change the work
        queue.push(torch.randn_like(queue.keys), pretraining.templates)
    base, *others = race(
        prepare_steps(plain, bert2tree, 4)[0],
        prepare_steps(pretraining, mathsolver, 4)[0],
        prepare_steps(models.build_stage(scl, train, SelfCompetition), scl, 4)[0],
    )
    for title, seconds in zip(("MathSolver's pretraining", "SCL"), others, strict=True):
        report(f"a step of {title}", f"{seconds / base:.2f} times BERT2Tree's")


def test_step_time_on_200_000(race, report):
    problems, settings = (
        generate_examples("train", 200_000, Random(0)),
        models.build_settings("gts", "cpu"),
    )
    small, large = race(
        *(
            prepare_steps(models.build_stage(settings, problems[:n]), settings, 8)[0]
            for n in (20_000, None)
        )
    )
    report("a GTS step on 200,000 problems", f"{large / small:.2f} times one on 20,000")


def test_mathsolvers_queues_of_200_000(race, report, pretrained, demo):
    settings = models.build_settings(
        "mathsolver", "paper", encoder=pretrained(BERT), precision="fp32"
    )
    model = models.build_stage(settings, demo.train)
    teacher = settings.build_model(demo.train, models.build_context()).encoder
    stages = [
        TCDP(model.model.encoder, teacher, (demo.train * 223)[:n], settings, model.machine)
        for n in (900, 200_000)
    ]
    for stage in stages:
        stage.precompute = lambda store: None  # the teacher would read 200,000 texts
        stage.load_teacher_encoding = lambda problems, stage=stage: teacher(
            [stage.texts[k] for k in problems]
        )
        for queue in (stage.Q_m, stage.Q_t):
            queue.push(torch.randn_like(queue.keys), stage.templates)
    small, large = race(*(prepare_steps(stage, settings, 2)[0] for stage in stages))
    size = 2 * stages[1].Q_m.keys.nbytes / 1e9
    report("queues of 200,000, paper", f"{size:.2f} GB; {large / small:.2f} times a step with 900")


def test_time_to_first_step(race, report, data_dir):
    def wait_until_checkpoint():
        command = "run gts math23k --set checkpoint_seconds=0 --force --out run --data-dir"
        checkpoint = Path("run/checkpoints/train.safetensors")
        checkpoint.unlink(missing_ok=True)
        with subprocess.Popen([*MWP, *command.split(), data_dir]) as process:
            while not checkpoint.exists():
                assert process.poll() is None
                time.sleep(0.02)
            process.kill()

    start, imports = race(wait_until_checkpoint, lambda: run_program(sys.executable, "-c", IMPORTS))
    report(
        "first step of GTS on Math23K", f"after {start:.1f} s; torch's imports take {imports:.1f}"
    )


def test_graph2tree_against_gts(race, report, real):
    methods = [models.build_settings(name, "cpu") for name in ("gts", "graph2tree")]
    gts, graph2tree = race(
        *(prepare_steps(models.build_stage(m, real("math23k").train), m, 6)[0] for m in methods)
    )
    report("Graph2Tree, cpu", f"{gts / graph2tree:.0%} of GTS's rate")


class CallCounter(TorchDispatchMode):
    """Counts the operators that reach torch's dispatcher, except views, which launch no kernel."""

    call_count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.call_count += not operator.is_view
        return operator(*arguments, **(options or {}))


def test_torch_calls_per_step(benchmark, report, real, monkeypatch):
    """The count depends on the encoder's depth and not its width, so a narrow one stands in."""
    options = {"precision": "fp32", "encoder": "tiny", "layers": 12}
    settings = models.build_settings("bert2tree", "full", "math23k", **options)
    train, batches = prepare_steps(
        models.build_stage(settings, real("math23k").train), settings, 16
    )

    def count_calls(max_batch_bytes):
        monkeypatch.setitem(muon._MAX_BATCH_BYTES, "cpu", max_batch_bytes)
        with CallCounter() as counter:
            train()
        return counter.call_count / len(batches)

    benchmark.pedantic(train)  # creates the optimizer's state
    batched, unbatched = count_calls(muon._DEFAULT_MAX_BATCH_BYTES), count_calls(0)
    report("torch calls per step of BERT2Tree, full", f"{batched:.0f}; unbatched {unbatched:.0f}")


def test_host_traffic(benchmark, report):
    for name, result in benchmark.pedantic(models.run_on_simulated_device, models.METHODS).items():
        report(
            f"a step of {name}",
            f"{result['reads']} reads from the device, {result['copies']} copies to it",
        )
