"""Loading and validation of a Hugging Face model, by name or from a directory."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError

from mwp_harness import UserError
from mwp_methods.nn.layers import use_fast_dropout

_SKIP_WEIGHTS = ContextVar("_SKIP_WEIGHTS", default=False)
_LOADING_ERRORS = (OSError, ValueError, RuntimeError, EOFError, UnpicklingError, SafetensorError)
_LFS_POINTER_PREFIX = b"version https://git-lfs"


@contextmanager
def skip_pretrained_weights() -> Iterator[None]:
    """Build pretrained models from their configs, with uninitialized weights, for planning."""
    token = _SKIP_WEIGHTS.set(True)
    try:
        yield
    finally:
        _SKIP_WEIGHTS.reset(token)


def stock_model(
    name: str, setting: str, configure: Callable[[Any], Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """Return the pretrained model `name` in fp32, its tokenizer, and its name and revision.

    `configure` may modify the config, and returns the Auto class. Raise `UserError`, naming
    `setting`, if the model does not load.
    """
    model, tokenizer, _ = load_pretrained_model(name, setting, configure)
    use_fast_dropout(model)
    return model, tokenizer, get_name_and_revision(name)


def load_pretrained_model(
    name: str, setting: str, configure: Callable[[Any], Any]
) -> tuple[Any, Any, Iterable[str]]:
    """Return the model, its tokenizer, and the names of the weights that its files lack.

    Raise `UserError` if a file is unreadable or a weight of the base model does not load.
    """
    import transformers  # slow to import
    from transformers.initialization import no_init_weights

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Otherwise a repository with only pytorch_model.bin gets a conversion request on the Hub.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        model_class = configure(config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers' default for no files
            raise ValueError("its tokenizer files are missing or have no vocabulary.")
        if _SKIP_WEIGHTS.get():
            build = getattr(model_class, "from_config", model_class)
            with no_init_weights():
                return build(config), tokenizer, []
        model, missing_keys = _load_weights(name, model_class, config)
    except _LOADING_ERRORS as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot load the {setting} {name!r}: {cause} "
            f"Pass another name or directory with --set {setting}=NAME."
        ) from error
    return model, tokenizer, missing_keys


def _load_weights(name: str, model_class: Any, config: Any) -> tuple[Any, Iterable[str]]:
    try:
        model, loading_info = model_class.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # so that they are returned, and reported below
            use_kernels=False,
        )
    except _LOADING_ERRORS:
        if directory := _find_model_directory(name):
            _check_weight_files(directory)
        raise
    _check_loaded_weights(model, loading_info)
    return model, loading_info["missing_keys"]


def _check_weight_files(directory: Path) -> None:
    """Raise `ValueError` naming the first unreadable weights file; transformers names none."""
    from transformers.modeling_utils import load_state_dict

    for path in [*directory.glob("model*.safetensors"), *directory.glob("pytorch_model*.bin")]:
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER_PREFIX)) == _LFS_POINTER_PREFIX:
                raise ValueError(f"{path} is a Git LFS pointer. Run `git lfs pull` there.")
        try:
            load_state_dict(str(path), map_location="meta")
        except _LOADING_ERRORS as error:
            raise ValueError(f"{path} is truncated or corrupt.") from error


def _check_loaded_weights(model: Any, loading_info: Mapping[str, Any]) -> None:
    """Raise `ValueError` if a weight stayed random. Only a pooler or a task head may be new."""
    if mismatched := loading_info["mismatched_keys"]:
        key, file_shape, config_shape = min(mismatched)
        raise ValueError(
            f"{key} has shape {list(file_shape)} in the weights file, "
            f"but config.json requires {list(config_shape)}."
        )
    prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
    missing = [
        k for k in loading_info["missing_keys"] if k.startswith(prefix) and "pooler" not in k
    ]
    if missing:
        unexpected = min(loading_info["unexpected_keys"], default=None)
        hint = f" The file has other names, such as {unexpected}." if unexpected else ""
        raise ValueError(
            f"{len(missing)} of its {len(model.state_dict())} weights did not load, "
            f"such as {min(missing)}.{hint}"
        )


def _find_model_directory(name: str) -> Path | None:
    """Return `name` if it is a directory, or else its snapshot in the Hub cache, if any."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name)
    config_path = try_to_load_from_cache(name, "config.json")
    return Path(config_path).parent if isinstance(config_path, str) else None


def get_name_and_revision(name: str) -> dict[str, Any]:
    if Path(name).is_dir():
        return {"name": Path(name).resolve().name, "revision": None}
    snapshot = None if name == "tiny" else _find_model_directory(name)
    return {"name": name, "revision": snapshot.name if snapshot else None}
