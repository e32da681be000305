"""Any Hugging Face encoder, by name or directory, and `tiny`, a small BERT with random weights."""

import copy
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn

from mwp_harness import Problem, UserError
from mwp_harness.toolkit import write_json
from mwp_methods.encoders.base import (
    Encoder,
    Encoding,
    NumberTokens,
    Padded,
    Text,
    assign_shared_number_token,
)
from mwp_methods.encoders.pretrained import build_tiny, load_pretrained
from mwp_methods.encoders.settings import EncoderSettings
from mwp_methods.nn.layers import Dropout, use_fast_dropout
from mwp_methods.nn.pretrained import get_name_and_revision

MAX_UNKNOWN_FRACTION = 0.5
BERT_FAMILY = ("bert", "roberta", "xlm-roberta")


class PartiallyTrainedEmbedding(nn.Module):
    """An embedding in which only the rows that occur in the training text are trainable.

    The other rows stay in the buffer `stock`, outside the optimizer and the checkpoints. The number
    tokens follow the vocabulary, so they never collide with the unknown token.
    """

    stock: Tensor
    row_indices: Tensor

    def __init__(self, pretrained: Tensor, used_ids: list[int], number_embeddings: Tensor) -> None:
        super().__init__()
        trainable_ids = [
            *used_ids,
            *range(len(pretrained), len(pretrained) + len(number_embeddings)),
        ]
        row_indices = torch.full((len(pretrained) + len(number_embeddings),), -1)
        row_indices[trainable_ids] = torch.arange(len(trainable_ids))
        self.weight = nn.Parameter(torch.cat([pretrained[used_ids], number_embeddings]))
        self.register_buffer("stock", pretrained, persistent=False)
        self.register_buffer("row_indices", row_indices, persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        rows = self.row_indices[ids]
        trained = nn.functional.embedding(rows.clamp(min=0), self.weight)
        pretrained = self.stock[ids.clamp(max=len(self.stock) - 1)]
        return torch.where((rows >= 0).unsqueeze(-1), trained, pretrained)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the module, sharing the frozen pretrained table."""
        memo[id(self.stock)] = self.stock
        duplicate = self.__class__.__new__(self.__class__)
        duplicate.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return duplicate


class TransformerEncoder(Encoder):
    FILES = ("config.json", "facts.json", "tokenizer.json", "tokenizer_config.json")

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        metadata: dict[str, Any],
        number_token_count: int,
        settings: EncoderSettings,
    ) -> None:
        """`metadata` has the keys name, revision, pooler (is pretrained) and used (token ids)."""
        super().__init__()
        self.model, self.tokenizer, self.metadata = model, tokenizer, metadata
        self.pretrained = metadata["name"] != "tiny"
        self.uncased = settings.uncased
        self.size = model.config.hidden_size
        self.dropout = Dropout(settings.dropout)
        positions = getattr(model.config, "max_position_embeddings", 512)
        self.window: int = min(positions - 2, tokenizer.model_max_length)  # RoBERTa keeps two
        pretrained = model.get_input_embeddings().weight.detach()
        self.first_number_id = len(pretrained)
        # A number token starts as the average digit.
        digits = [
            ids[-1] for ids in _tokenize_segments(tokenizer, [f" {n}" for n in range(1, 10)]) if ids
        ] or [0]
        model.set_input_embeddings(
            PartiallyTrainedEmbedding(
                pretrained,
                metadata["used"],
                pretrained[digits].mean(0).repeat(number_token_count, 1),
            )
        )
        if not metadata["pooler"] and getattr(model, "pooler", None) is not None:
            model.pooler = None
        use_fast_dropout(model)
        for name, weight in model.named_parameters():
            layer = re.search(r"layers?\.(\d+)\.", name)
            if layer or "embeddings" in name:
                weight.requires_grad_((int(layer[1]) if layer else 0) >= settings.frozen_layers)
        if number_token_count > 1:  # they start equal, so they must be trainable
            model.get_input_embeddings().requires_grad_()

    @classmethod
    def build(
        cls, train: Sequence[Problem], number_token_count: int, settings: EncoderSettings
    ) -> Self:
        segments = _split_at_quantities(train, settings.uncased)
        if settings.encoder == "tiny":
            model, tokenizer, pooler = *build_tiny(segments, settings), False
        else:
            model, tokenizer, pooler = load_pretrained(settings)
        ids = [token for ids in _tokenize_segments(tokenizer, segments) for token in ids]
        unknown_fraction = ids.count(tokenizer.unk_token_id) / max(1, len(ids))
        if unknown_fraction > MAX_UNKNOWN_FRACTION:
            raise UserError(
                f"The encoder {settings.encoder} reads {unknown_fraction:.0%} of the training text "
                "as its unknown token. Choose one made for this language: "
                f"--set {settings.NAMED_BY}=NAME."
            )
        if max(ids, default=0) >= (row_count := len(model.get_input_embeddings().weight)):
            raise UserError(
                f"The tokenizer of {settings.encoder} produces token id {max(ids)}, but its "
                f"embedding table has {row_count} rows. They belong to different models."
            )
        metadata = {
            **get_name_and_revision(settings.encoder),
            "pooler": pooler,
            "used": [] if settings.frozen_layers else sorted({*ids, *tokenizer.all_special_ids}),
        }
        return cls(model, tokenizer, metadata, number_token_count, settings)

    @classmethod
    def load(cls, directory: Path, number_token_count: int, settings: EncoderSettings) -> Self:
        config = transformers.AutoConfig.from_pretrained(directory)
        model = transformers.AutoModel.from_config(config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        metadata = json.loads((directory / "facts.json").read_bytes())
        return cls(model, tokenizer, metadata, number_token_count, settings)

    def save(self, directory: Path) -> None:
        self.model.config.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)
        write_json(directory / "facts.json", self.metadata)

    def describe(self) -> dict[str, Any]:
        return {key: self.metadata[key] for key in ("name", "revision")}

    def fixed_tensors(self) -> dict[str, Tensor]:
        return {name: table for name, table in self.named_buffers() if name.endswith(".stock")}

    def count_overlong(self, texts: Sequence[Text]) -> int:
        return sum(len(text.ids) > self.window for text in texts)

    def read(
        self, problems: Sequence[Problem], number_tokens: NumberTokens = assign_shared_number_token
    ) -> list[Text]:
        # Tokenizing between the quantities gives their positions for any tokenizer.
        pieces = iter(
            _tokenize_segments(self.tokenizer, _split_at_quantities(problems, self.uncased))
        )
        special_ids: list[int] = self.tokenizer("")["input_ids"]  # such as [CLS] [SEP]
        prefix_ids, suffix_ids = (
            special_ids[: len(special_ids) // 2],
            special_ids[len(special_ids) // 2 :],
        )
        texts = []
        for problem in problems:
            ids, positions = prefix_ids + next(pieces), []
            for token in number_tokens(problem):
                positions.append(len(ids))
                ids += (self.first_number_id + token, *next(pieces))
            texts.append(Text(ids + suffix_ids or [0], positions, len(suffix_ids)))
        return texts

    def tokenize_words(self, words: Sequence[str]) -> list[list[int]]:
        """Return at least one token id per word, each lowercased and with a leading space."""
        pieces = _tokenize_segments(self.tokenizer, [f" {word.lower()}" for word in words])
        return [ids or [self.tokenizer.unk_token_id] for ids in pieces]

    def encode(self, batch: Padded) -> Encoding:
        ids = batch.ids
        # A text longer than the model's maximum is encoded in windows, without truncation.
        outputs = []
        for part, mask in zip(
            ids.split(self.window, 1), batch.mask.split(self.window, 1), strict=True
        ):
            mask = mask.clone()
            mask[:, 0] = True  # for shorter texts a later window is all padding
            outputs.append(
                self.model(input_ids=part, attention_mask=self._build_attention_mask(mask, batch))
            )
        states = torch.cat([output.last_hidden_state for output in outputs], 1)
        root = outputs[0].pooler_output if self.metadata["pooler"] else states[:, 0]
        return Encoding(states.float(), batch.mask, self.dropout(root.float()))

    def _build_attention_mask(self, mask: Tensor, batch: Padded) -> Tensor | None:
        """Return the mask in a form that transformers does not read back from the device."""
        if min(batch.lengths) == max(batch.lengths):
            return None
        config = self.model.config
        if config.model_type in BERT_FAMILY and config._attn_implementation == "sdpa":
            return mask[:, None, None, :].expand(-1, 1, mask.shape[1], -1)
        return mask


def _split_at_quantities(problems: Sequence[Problem], uncased: bool) -> list[str]:
    """Return the text between quantities, without trailing spaces, which would become tokens."""
    segments: list[str] = []
    for problem in problems:
        first, *others = problem.between_quantities
        segments += map(str.lower, (f" {first}", *others)) if uncased else (first, *others)
    return [segment.rstrip(" ") for segment in segments]


def _tokenize_segments(tokenizer: Any, segments: list[str]) -> list[list[int]]:
    # SentencePiece starts each segment with a word boundary, although the text has no space there.
    word_boundary_id = tokenizer.convert_tokens_to_ids("▁")
    word_boundary_id = None if word_boundary_id == tokenizer.unk_token_id else word_boundary_id
    pieces: list[list[int]] = []
    for start in range(0, len(segments), 4096):  # in parts, to bound the tokenizer's memory
        part = tokenizer(segments[start : start + 4096], add_special_tokens=False, verbose=False)
        pieces += (ids[1:] if ids[:1] == [word_boundary_id] else ids for ids in part["input_ids"])
    return pieces
