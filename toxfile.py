"""Declares a tox environment for each method's file, so that a new one needs no other edit.

They share two installs: `neural`, with torch, and `plain`, without. `leaderboard` uses `plain`.
"""

import re
import tomllib
from pathlib import Path

from filelock import FileLock
from tox.config.loader.memory import MemoryLoader
from tox.config.sets import EnvConfigSet
from tox.plugin import impl
from tox.session.state import State
from tox.tox_env.api import ToxEnv
from tox.tox_env.python.virtual_env.runner import VirtualEnvRunner
from tox.tox_env.register import ToxEnvRegister

_ROOT = Path(__file__).parent
_FILES = {
    path.stem: path
    for package in ("methods/mwp_methods", "baselines/mwp_baselines")
    for path in (_ROOT / package).glob("[!_.]*.py")
}
_NEEDS_TORCH = re.compile(rb"(from|import) (torch|transformers|mwp_methods)\b")


class SharedRunner(VirtualEnvRunner):
    @staticmethod
    def id() -> str:
        return "shared"

    def setup(self) -> None:
        with FileLock(self.env_dir.with_suffix(".lock")):  # for `tox run-parallel`
            super().setup()

    def _setup_env(self) -> None:
        # tox would otherwise delete an install that was last used under another name.
        with self.cache.compare({"name": self.name, "type": type(self).__name__}, ToxEnv.__name__):
            pass
        super()._setup_env()


@impl
def tox_extend_envs() -> list[str]:
    return sorted(_FILES)


@impl
def tox_register_tox_env(register: ToxEnvRegister) -> None:
    register.add_run_env(SharedRunner)


@impl
def tox_add_env_config(env_conf: EnvConfigSet, state: State) -> None:
    if (path := _FILES.get(env_conf.name)) or env_conf.name == "leaderboard":
        is_neural = path and _NEEDS_TORCH.search(path.read_bytes())
        work = state.conf.core["work_dir"]
        shared = MemoryLoader(
            # As a package, it would be reinstalled by each run, while the others use it.
            package="skip",
            deps="\n".join(
                ["-e .", *_list_requirements(["llm", "torch"] if is_neural else ["llm"])]
            ),
            env_dir=work / ("neural" if is_neural else "plain"),
            env_tmp_dir=work / env_conf.name / "tmp",
            env_log_dir=work / env_conf.name / "log",
        )
        env_conf.loaders.insert(0, shared)


def _list_requirements(extras: list[str]) -> list[str]:
    """Listed explicitly, so that tox notices a change."""
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    optional = project["optional-dependencies"]
    return [
        *project["dependencies"],
        *(requirement for extra in extras for requirement in optional[extra]),
    ]
