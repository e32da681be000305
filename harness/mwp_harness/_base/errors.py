"""The one exception that the command line shows without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """An error that the user can fix. The message gives its cause and location."""


class NewerFormatError(UserError):
    """A file from a later release. It is not corrupt, so nothing may repair or replace it."""


def check_name(kind: str, name: str, known: Iterable[str]) -> None:
    """Refuse a name that is not known, offering the nearest one."""
    names = list(known)
    if name in names:
        return
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise UserError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(names) or 'none'}.")


_EXTRAS = {
    **dict.fromkeys(("torch", "transformers", "accelerate", "safetensors"), "torch"),
    "openai": "llm",
    "submitit": "slurm",
    "matplotlib": "report",
}


def build_missing_extra_error(user: str, error: ModuleNotFoundError) -> UserError | None:
    """Return an error that says what `user` must install, if an extra has the missing module."""
    extra = _EXTRAS.get(str(error.name).partition(".")[0])
    if extra is None:
        return None
    return UserError(
        f"{user} needs {error.name}, which comes with the `{extra}` extra of mwp-harness. "
        f'In a clone of it, run: pip install ".[{extra}]"'
    )
