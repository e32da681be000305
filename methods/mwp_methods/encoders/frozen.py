"""A frozen pretrained encoder as a word-level feature extractor."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

import torch
from torch import Tensor

from mwp_harness import Context, Problem, UserError
from mwp_methods.encoders.base import Encoder, Text
from mwp_methods.encoders.files import get_encoder_class, load_encoder
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.nn.matmul import route_linear_layers
from mwp_methods.nn.states import StoredStates
from mwp_methods.training.distributed import Machine, resolve_device
from mwp_methods.training.serialization import (
    compute_checksums,
    load_model_tensors,
    save_tensors,
    verify_files,
)
from mwp_methods.training.state_store import StateStore

if TYPE_CHECKING:
    from mwp_methods.encoders.cached import CachedEncoder

_WEIGHTS_FILE = "weights.safetensors"
_CHUNK_SIZE = 1000
_CALIBRATION_SIZE = 128


class Reader:
    """A frozen encoder that returns a hidden state per word.

    Numbers are tokenized as written. States are standardized and quantized to int8.
    """

    DEVIATION = 24
    """The standard deviation after scaling, so that int8 covers five deviations either way."""

    def __init__(self, encoder: Encoder, mean: Tensor, deviation: Tensor) -> None:
        route_linear_layers(encoder)
        self.encoder, self.size = cast("CachedEncoder", encoder.eval()), encoder.size
        self.mean, self.deviation = mean, deviation
        self._cache: dict[tuple[str, ...], StoredStates] = {}
        self._last_results: dict[tuple[str, ...], Tensor] = {}

    @classmethod
    def build(cls, name: str, layers: int, train: Sequence[Problem], context: Context) -> Self:
        """Load the lowest `layers` of the BERT or RoBERTa `name`, and calibrate on `train`."""
        torch.manual_seed(context.seed)  # for `tiny`
        settings = _build_settings(name, layers)
        encoder = get_encoder_class(settings).build(train, 1, settings)
        reader = cls(encoder.to(resolve_device(context.device)), torch.zeros(1), torch.ones(1))
        # A few of BERT's dimensions have a far larger scale than the rest, so standardize them.
        sample = torch.cat(
            [*reader._compute_word_states([p.tokens for p in train[:_CALIBRATION_SIZE]])]
        )
        reader.mean, reader.deviation = sample.mean(0), sample.std(0, correction=0) + 1e-3
        return reader

    @classmethod
    def load(cls, name: str, layers: int, directory: Path, device: str) -> Self:
        groups, metadata = load_model_tensors(directory / _WEIGHTS_FILE)
        verify_files(directory / "encoder", metadata["files"])
        encoder = load_encoder(
            directory / "encoder", 1, _build_settings(name, layers), is_verified=True
        )
        for key, tensor in encoder.fixed_tensors().items():
            tensor.copy_(groups["encoder"][key])
        return cls(encoder.to(resolve_device(device)), **groups["scale"])

    def save(self, directory: Path) -> None:
        scale = {"mean": self.mean, "deviation": self.deviation}
        groups = {"encoder": self.encoder.fixed_tensors(), "scale": scale}
        self.encoder.save(directory / "encoder")
        save_tensors(
            directory / _WEIGHTS_FILE, groups, {"files": compute_checksums(directory / "encoder")}
        )

    def __call__(self, problems: Sequence[Problem]) -> list[Tensor | StoredStates]:
        """Return each problem's states, [tokens, size], on the CPU or in the disk cache."""
        uncached = list(dict.fromkeys(p.tokens for p in problems if p.tokens not in self._cache))
        if uncached != list(self._last_results):  # ensemble members request the same texts
            self._last_results = dict(
                zip(uncached, self._compute_quantized_states(uncached), strict=True)
            )
        return [
            self._cache.get(problem.tokens) or self._last_results[problem.tokens]
            for problem in problems
        ]

    def forget(self) -> None:
        """Clear the training cache. Later states are computed in fp32, as after `load`."""
        self._cache = {}

    def keep(self, problems: Sequence[Problem], machine: Machine, context: Context) -> None:
        """Cache the states of `problems` on disk. The work is sharded and resumable."""
        texts = list(dict.fromkeys(problem.tokens for problem in problems))
        store = StateStore(machine, context)
        stored = store(
            "read", texts, [len(text) or 1 for text in texts], self._compute_quantized_states
        )
        self._cache |= zip(texts, stored, strict=True)
        context.report.earlier_seconds += store.cached_seconds

    def _compute_quantized_states(self, texts: Sequence[tuple[str, ...]]) -> list[Tensor]:
        scale = self.DEVIATION / self.deviation
        return [
            ((means - self.mean) * scale).round().clamp(-127, 127).to(torch.int8)
            for start in range(0, len(texts), _CHUNK_SIZE)
            for means in self._compute_word_states(texts[start : start + _CHUNK_SIZE])
        ]

    def _compute_word_states(self, texts: Sequence[tuple[str, ...]]) -> Iterator[Tensor]:
        """Yield each text's word states: the means over the words' subword tokens."""
        texts = [text or ("",) for text in texts]
        words = list({word for text in texts for word in text})
        pieces = dict(zip(words, self.encoder.tokenize_words(words), strict=True))
        start_id, end_id = self.encoder.tokenizer("")["input_ids"]
        inputs = [
            Text([start_id, *(piece for word in text for piece in pieces[word]), end_id], [])
            for text in texts
        ]
        for text, states in zip(texts, self.encoder.compute_frozen_states(inputs), strict=True):
            lengths = torch.tensor([len(pieces[word]) for word in text])
            yield torch.segment_reduce(states[1:-1].float(), "mean", lengths=lengths)


class _ReaderSettings(EncoderSettings):
    NAMED_BY = "reader"


def _build_settings(name: str, layers: int) -> EncoderSettings:
    if name == "gru":
        raise UserError("The reader needs a BERT or a RoBERTa. For none: --set reader_layers=0.")
    return _ReaderSettings(encoder=name, layers=layers, frozen_layers=layers, cache_frozen=True)
