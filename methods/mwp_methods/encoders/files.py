"""Selection of the encoder class, and loading of a saved encoder."""

from pathlib import Path
from typing import TYPE_CHECKING

from mwp_methods.encoders.base import Encoder
from mwp_methods.encoders.gru import GruEncoder
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.training.serialization import verify_files

if TYPE_CHECKING:
    from mwp_methods.encoders.transformer import TransformerEncoder


def get_encoder_class(settings: EncoderSettings) -> "type[GruEncoder | TransformerEncoder]":
    if settings.encoder == "gru":
        return GruEncoder
    from mwp_methods.encoders import cached, transformer  # slow to import

    return cached.CachedEncoder if settings.cache_frozen else transformer.TransformerEncoder


def load_encoder(
    directory: Path, number_token_count: int, settings: EncoderSettings, is_verified: bool
) -> Encoder:
    """Load the encoder in `directory`, without its trained weights.

    Format version 1 has no checksums (`is_verified` is false), so its files are checked to be JSON.
    """
    encoder_class = get_encoder_class(settings)
    verify_files(directory, {} if is_verified else dict.fromkeys(encoder_class.FILES))
    return encoder_class.load(directory, number_token_count, settings)
