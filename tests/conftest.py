import gc
import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from mwp_harness import load_dataset, load_folds
from mwp_harness.datasets.catalog import get_data_directory, is_downloaded, load_all_specs
from support import Cli, skip_unavailable

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
gc.set_threshold(50_000, 20, 100)  # a full collection scans torch and every cached data set
DATA = get_data_directory().resolve()


def get_small_protocol(name):
    protocols = load_all_specs()[name].protocols
    return "lowres" if "lowres" in protocols else next(iter(protocols))


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in an empty directory, with no data, and can reach no one's server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MWP_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("MWP_MIRROR", (tmp_path / "no-mirror").as_uri())
    monkeypatch.setenv("MWP_DEVICE", "cpu")  # the values that tests pin are a CPU's
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "MWP_DEBUG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def mwp(capsys, monkeypatch):
    return Cli(capsys, monkeypatch)


@pytest.fixture(scope="session")
def demo():
    return load_dataset("demo")


@pytest.fixture(scope="session")
def data_dir():
    for name, spec in load_all_specs().items():
        if not is_downloaded(spec, get_small_protocol(name), DATA):
            skip_unavailable(
                f"{name} is not in {DATA}: run `mwp fetch {name}`, or set MWP_DATA_DIR"
            )
    return DATA


@pytest.fixture(scope="session")
def real(data_dir):
    @cache
    def load(name):
        return load_folds(name, get_small_protocol(name), data_dir=data_dir)[0]

    return load


def find_external_directory(variable, default, file, description):
    directory = Path(os.environ.get(variable) or default)
    if not (directory / file).exists():
        skip_unavailable(f"{description} are not in {directory}: set {variable}")
    return directory


@pytest.fixture(scope="session")
def outside_predictions(data_dir):
    return find_external_directory(
        "MWP_PREDICTIONS_DIR",
        data_dir.parent / "predictions",
        "math23k_gts.jsonl",
        "other systems' predictions",
    )


@pytest.fixture(scope="session")
def outside_replies(data_dir):
    return find_external_directory(
        "MWP_REPLIES_DIR", data_dir.parent / "replies", "gsm8k_tora70b.jsonl", "published replies"
    )


@pytest.fixture(scope="session")
def custom_data(data_dir):
    return find_external_directory(
        "MWP_OWN_DATA_DIR", data_dir.parent / "own-data", "mgsm_zh.tsv", "CMATH, GSM-Hard and MGSM"
    )


@pytest.fixture(scope="session")
def pretrained():
    """The name of a Hugging Face model, once it is known to load."""
    from transformers import AutoConfig

    @cache
    def check(name):
        try:
            AutoConfig.from_pretrained(name)
        except OSError:
            skip_unavailable(f"{name} cannot be downloaded")
        return name

    return check


@pytest.fixture(scope="session")
def chromium():
    programs = shutil.which("chromium"), shutil.which("chromedriver")
    if not all(programs):
        skip_unavailable("chromium and chromedriver are not on PATH")
    return programs


@pytest.fixture(scope="session")
def tex():
    if not (shutil.which("pdflatex") and shutil.which("bibtex")):
        skip_unavailable("pdflatex and bibtex are not on PATH")


@pytest.fixture
def interrupt(mwp, monkeypatch):
    """Run a command, with Ctrl-C at a step of a stage."""
    from mwp_methods import Training

    def interrupt_command(command, stage, step_index):
        def step(self, batch):
            if (self.name, self.trainer_state.step) == (stage, step_index):
                raise KeyboardInterrupt
            return original_step(self, batch)

        original_step = Training.step
        with monkeypatch.context() as patch:
            patch.setattr(Training, "step", step)
            outcome = mwp.run_command(command)
        assert (outcome.status, "Repeat the command" in outcome.err) == (130, True)

    return interrupt_command
