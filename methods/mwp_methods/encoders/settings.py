"""The settings of an encoder. The defaults are GTS's, from its paper."""

from dataclasses import dataclass, field
from typing import ClassVar

from mwp_harness import UserError
from mwp_harness.toolkit import PATH, require


@dataclass(frozen=True, kw_only=True)
class EncoderSettings:
    NAMED_BY: ClassVar[str] = "encoder"
    """The name of the user-facing setting, for error messages."""

    encoder: str = field(default="gru", metadata=PATH | {"keywords": ("gru", "tiny")})
    """`gru`, `tiny` (a small BERT with random weights), or a Hugging Face name or directory."""
    layers: int = 2
    """The layer count. A pretrained encoder keeps its lowest `layers`; 0 keeps all."""
    frozen_layers: int = 0
    """The number of lowest layers that are frozen, together with the embeddings."""
    cache_frozen: bool = False
    """If true, the frozen layers have no dropout and their output is cached."""
    uncased: bool = False
    """If true, the text is lowercased and gets a leading space before tokenization."""
    gru_layers: int = 0
    """The layer count of a bidirectional GRU before the decoder. It uses `decoder_lr`."""
    embedding_size: int = 128
    min_word_count: int = 5
    hidden_size: int = 512
    """The width of the GRU and of the decoder's input states."""
    dropout: float = 0.5

    def __post_init__(self) -> None:
        require(self, "embedding_size min_word_count hidden_size", least=1)
        require(self, "layers frozen_layers gru_layers", least=0)
        require(self, "dropout", least=0, below=1)
        if self.cache_frozen and self.encoder != "gru" and not self.frozen_layers:
            raise UserError("cache_frozen needs frozen_layers=1 or more, not 0.")
