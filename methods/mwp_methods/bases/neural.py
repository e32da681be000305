"""Base classes of the methods that combine an encoder with a decoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from mwp_harness import Context, Example
from mwp_harness.toolkit import require
from mwp_methods.decoders.base import EncoderDecoder
from mwp_methods.decoders.symbols import Symbols
from mwp_methods.decoders.tree.model import Seq2Tree, TreeSettings
from mwp_methods.encoders.files import get_encoder_class, load_encoder
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.training.distributed import Machine, resolve_device
from mwp_methods.training.method import ModelMethod

_MIN_GRU_SIZE_FOR_BF16 = 128


@dataclass(frozen=True, kw_only=True)
class NeuralMethod(ModelMethod[EncoderDecoder], EncoderSettings):
    """The base of a method with a custom decoder. A subclass sets `MODEL`."""

    MODEL: ClassVar[type[EncoderDecoder]]

    max_constants: int = field(default=100, metadata={"previous_default": 0})
    """The decoder's vocabulary has at most this many constants, by frequency. 0 is no limit."""

    def __post_init__(self) -> None:
        ModelMethod.__post_init__(self)
        EncoderSettings.__post_init__(self)
        require(self, "max_constants", least=0)

    def machine(self, context: Context) -> Machine:
        """Use fp32 for a small encoder, where bf16 is no faster, and for a GRU off the CPU."""
        is_gru = self.encoder == "gru"
        is_small = self.hidden_size < _MIN_GRU_SIZE_FOR_BF16 if is_gru else self.encoder == "tiny"
        lacks_bf16 = is_gru and resolve_device(context.device) != "cpu"
        uses_fp32 = lacks_bf16 or (is_small and self.precision == "auto")
        return Machine(
            context.device, "fp32" if uses_fp32 else self.precision, autocasts=not is_gru
        )

    def get_encoder_name(self) -> str | None:
        return self.encoder

    def get_model_class(self) -> type[EncoderDecoder]:
        """Return `MODEL`. Override this where a setting selects the class."""
        return self.MODEL

    def symbols_of(self, train: Sequence[Example]) -> Symbols:
        """Return the decoder's vocabulary for `train`."""
        return Symbols.of(train, self.max_constants or None)

    def new_model(self, train: Sequence[Example], **parts: Any) -> EncoderDecoder:
        """Return the initial encoder with an untrained decoder. `parts` are passed to `MODEL`."""
        problems = [example.problem for example in train]
        model_class = self.get_model_class()
        encoder = get_encoder_class(self).build(problems, model_class.NUMBER_TOKENS, self)
        return model_class(encoder, self.symbols_of(train), self, **parts)

    def empty_model(self, folder: Path, facts: Mapping[str, Any], **parts: Any) -> EncoderDecoder:
        model_class = self.get_model_class()
        encoder = load_encoder(folder, model_class.NUMBER_TOKENS, self, "encoder_files" in facts)
        return model_class(encoder, Symbols.from_json(facts["symbols"]), self, **parts)


@dataclass(frozen=True, kw_only=True)
class TreeMethod(NeuralMethod, TreeSettings):
    """The base of a method with GTS's tree decoder."""

    MODEL: ClassVar[type[EncoderDecoder]] = Seq2Tree

    def __post_init__(self) -> None:
        super().__post_init__()
        TreeSettings.__post_init__(self)
