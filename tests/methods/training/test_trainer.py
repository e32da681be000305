import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from mwp_harness import UserError
from mwp_harness.toolkit import read_run
from mwp_methods import Machine, Supervised, Training
from mwp_methods.nn.batching import make_training_batches
from mwp_methods.training import distributed, serialization
from support import MWP, models

FOUR_EPOCHS = "demo --profile smoke --limit 48 --set epochs=4 --set checkpoint_seconds=0"


@pytest.mark.parametrize("name", models.METHODS)
def test_resuming_is_exact_in_every_stage(mwp, interrupt, caplog, name):
    mwp(f"run {name} {FOUR_EPOCHS} --out straight")
    for stage in ["teacher", "pretrain", "train"] if name == "mathsolver" else ["train"]:
        for step in (4, 6):  # within an epoch, and after the second
            interrupt(f"run {name} {FOUR_EPOCHS} --out broken", stage, step)
    mwp(f"run {name} {FOUR_EPOCHS} --out broken")
    assert "train: resuming at step 6 of 12" in caplog.text
    models.assert_same_run("straight", "broken")
    assert "earlier_hardware" not in read_run("broken").record.notes
    assert not Path("broken/checkpoints").exists()


@pytest.mark.parametrize(
    ("method", "stage"),
    [("gts", "train"), ("mathsolver", "teacher"), ("laptop --set members=2", "train")],
)
def test_resume_on_other_hardware_is_recorded(mwp, interrupt, caplog, method, stage):
    command, threads = f"run {method} {FOUR_EPOCHS} --out run", torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    try:
        interrupt(command, stage, 2)
    finally:
        torch.set_num_threads(threads)
    interrupt(command, stage, 4)  # the checkpoint that this leaves must not forget the first
    mwp(command)
    record = read_run("run").record
    assert record.notes["earlier_hardware"] == [
        Machine("cpu", record.hardware["precision"]).describe() | {"threads": threads + 1}
    ]
    assert f"had threads {threads + 1}, now {threads}." in caplog.text


def test_killed_process_resumes(mwp):
    command = f"run gts {FOUR_EPOCHS} --set batch_size=2"
    with subprocess.Popen([*MWP, *command.split(), "--out", "killed"]) as process:
        while process.poll() is None and not Path("killed/checkpoints/train.safetensors").exists():
            time.sleep(0.01)
        time.sleep(0.2)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    mwp(command, "--out killed")
    mwp(command, "--out straight")
    models.assert_same_run("straight", "killed")


def test_full_disk_keeps_last_checkpoint(mwp, interrupt, monkeypatch):
    def write_half(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    command = f"run gts {FOUR_EPOCHS} --out run"
    interrupt(command, "train", 4)
    saved = {path: path.read_bytes() for path in Path("run/checkpoints").iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "save_file", write_half)
        assert "No space left" in mwp.expect_error(command)
    assert {path: path.read_bytes() for path in Path("run/checkpoints").iterdir()} == saved
    assert mwp.json(command)["n"] == 48


def test_changed_settings_are_refused_by_name(mwp, interrupt):
    command = f"run gts {FOUR_EPOCHS} --out run"
    interrupt(command, "train", 2)
    assert "--set dropout was 0.1, is 0.2" in mwp.expect_error(command, "--set dropout=0.2")
    assert "seed was 0, is 1" in mwp.expect_error(command, "--seed 1")
    assert mwp.json(command, "--set checkpoint_seconds=60")["n"] == 48


@pytest.mark.parametrize("name", models.METHODS)
def test_only_training_flushes_subnormals(demo, monkeypatch, name):
    def read_flags():
        return sys.float_info.min / 2 == 0, torch.backends.cuda.cudnn_sdp_enabled()

    def run(self):
        assert read_flags() == (True, False)
        raise KeyboardInterrupt

    monkeypatch.setattr(Training, "run", run)
    with pytest.raises(KeyboardInterrupt):
        models.build_settings(name).fit(demo.train[:9], [], models.build_context())
    assert read_flags() == (False, True)


def test_best_validation_epoch_is_kept(demo):
    settings = models.build_settings("gts", epochs=3)
    stage, accuracies, weights = models.build_stage(settings, demo.train[:20]), [0.1, 0.5, 0.3], []

    def validate():
        weights.append(stage.model.decoder.Emb.weight.detach().clone())
        return accuracies.pop(0)

    stage.validate = validate
    Training("train", stage, settings, models.build_context()).run()
    assert [torch.equal(stage.model.decoder.Emb.weight, w) for w in weights] == [False, True, False]


@pytest.mark.parametrize(
    ("options", "factors"),
    [
        ({"schedule": "halve", "halve_every": 2}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ({"schedule": "linear", "warmup": 2}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ({"schedule": "drop"}, [1, 1, 0.1, 0.1, 0.1, 0.1]),
    ],
)
def test_schedules(demo, options, factors):
    settings = models.build_settings("gts", epochs=6, **options)
    training = Training(
        "train", models.build_stage(settings, demo.train[:9]), settings, models.build_context()
    )
    assert [training.get_learning_rate_factor(step) for step in range(6)] == factors


def test_batches_cover_epoch_with_little_padding():
    lengths = [index % 50 for index in range(1003)]
    batches = make_training_batches(lengths, 16, seed=0, epoch=0)
    assert sorted(index for batch in batches for index in batch) == [*range(1003)]
    padded = sum(len(batch) * max(lengths[index] for index in batch) for batch in batches)
    assert padded < 1.1 * sum(lengths)
    assert batches != make_training_batches(lengths, 16, seed=0, epoch=1)


def test_stage_layer_is_trained_unless_frozen(demo):
    class AuxiliaryStage(Supervised):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.trainable, self.frozen = (
                torch.nn.Linear(1, 1),
                torch.nn.Linear(1, 1).requires_grad_(False),
            )

        def losses(self, batch):
            yield next(super().losses(batch)) + self.trainable(self.frozen(torch.ones(1))).sum()

    settings = models.build_settings("gts", epochs=1)
    stage = models.build_stage(settings, demo.train[:9], AuxiliaryStage)
    before = [layer.bias.item() for layer in (stage.trainable, stage.frozen)]
    Training("train", stage, settings, models.build_context()).run()
    assert (stage.trainable.bias.item() < before[0], stage.frozen.bias.item()) == (True, before[1])


@pytest.mark.parametrize(("gpus", "backend"), [(1, "gloo"), (2, "cpu:gloo,cuda:nccl")])
def test_backend_is_gloo_on_shared_gpu(monkeypatch, gpus, backend):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert distributed._select_backend(torch.device("cuda")) == backend


def test_multiple_processes_on_mps_use_cpu(monkeypatch):
    monkeypatch.setattr(distributed, "detect_best_device", lambda: "mps")
    assert distributed.resolve_device("auto") == "cpu"  # as every test asks
    monkeypatch.delenv("MWP_DEVICE")
    assert distributed.resolve_device("auto") == "mps"
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert distributed.resolve_device("auto") == "cpu"
    with pytest.raises(UserError, match="cannot train on mps"):
        distributed.resolve_device("mps")
