"""Construction of a transformer: pretrained, or `tiny` with a vocabulary from the training text."""

from typing import Any

import transformers

from mwp_harness import UserError
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.nn.pretrained import load_pretrained_model


def load_pretrained(settings: EncoderSettings) -> tuple[Any, Any, bool]:
    """Return the encoder, its tokenizer, and whether it has a pretrained pooler."""

    def configure_layers(config: Any) -> Any:
        if config.is_encoder_decoder:
            raise UserError(f"{settings.encoder} is an encoder-decoder model; choose an encoder.")
        if settings.layers > config.num_hidden_layers:
            raise UserError(
                f"{settings.encoder} has only {config.num_hidden_layers} layers, "
                f"but {settings.layers} were requested."
            )
        config.num_hidden_layers = settings.layers or config.num_hidden_layers
        return transformers.AutoModel

    model, tokenizer, missing_keys = load_pretrained_model(
        settings.encoder, settings.NAMED_BY, configure_layers
    )
    has_pooler = getattr(model, "pooler", None) is not None
    return model, tokenizer, has_pooler and not any("pooler" in key for key in missing_keys)


def build_tiny(segments: list[str], settings: EncoderSettings) -> tuple[Any, Any]:
    characters = sorted({c for segment in segments for c in segment.lower() if not c.isspace()})
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]
    vocabulary += [f"##{character}" for character in characters if character.isascii()]
    tokenizer = transformers.BertTokenizer(vocab={token: i for i, token in enumerate(vocabulary)})
    config = transformers.BertConfig.from_dict(
        {
            "vocab_size": len(vocabulary),
            "hidden_size": 48,
            "intermediate_size": 96,
            "num_attention_heads": 4,
            "num_hidden_layers": settings.layers or 1,
            "max_position_embeddings": 128,
            "initializer_range": 0.1,
            "hidden_dropout_prob": settings.dropout,
            "attention_probs_dropout_prob": 0.0,
        }
    )
    return transformers.BertModel(config), tokenizer
