"""Any Hugging Face encoder-decoder or causal model, fine-tuned to generate the equation."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
import transformers
from torch import Tensor, nn

from mwp_harness import Context, Example, Problem, UserError
from mwp_harness.toolkit import (
    PATH,
    ExpressionError,
    Report,
    Tree,
    fill_slots,
    parse,
    require,
    tie_to_slots,
    to_infix,
)
from mwp_methods import Found, Group, Machine, Model, ModelMethod, padded, send, stock_model

TITLE = "{model}, fine-tuned"
VERSION = 1
CITATION = """@article{raffel2020exploring,
  author = {Raffel, Colin and Shazeer, Noam and Roberts, Adam and others},
  title = {Exploring the Limits of Transfer Learning with a Unified Text-to-Text Transformer},
  journal = {Journal of Machine Learning Research},
  year = {2020},
}"""

_TOKEN_PATTERN = r"n\d+|\d[\d.]*|[A-Za-z]+|\*\*|\S"
_IGNORE_INDEX = -100
_MAX_SOURCE_TOKENS = 512


class Sample(NamedTuple):
    problem: Problem
    source: list[int]
    target: list[int]

    @property
    def length(self) -> int:
        return len(self.source)


def format_source(problem: Problem) -> str:
    first, *others = problem.between_quantities
    return " ".join((first + "".join(f" n{k} {text}" for k, text in enumerate(others))).split())


def format_target(tree: Tree, problem: Problem) -> str:
    """Return `tree` as infix with spaces, for consistent tokens. T5 lacks `^`, so it is `**`."""
    infix = to_infix(tie_to_slots(tree, problem.values)).replace("^", "**")
    return " ".join(re.findall(_TOKEN_PATTERN, infix))


class EquationGenerator(Model[Sample]):
    def __init__(self, model: Any, tokenizer: Any, metadata: dict[str, Any]) -> None:
        """`metadata` has the keys name, revision and longest (the maximum output tokens)."""
        super().__init__()
        self.model, self.tokenizer, self.metadata = model, tokenizer, metadata
        self.is_causal = not model.config.is_encoder_decoder
        self.eos_id = (
            tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        )
        self.pad_id = self.eos_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        # Replaces the pretrained generation config, which may sample or forbid repeats.
        start = getattr(model.config, "decoder_start_token_id", None)
        ids = {
            "eos_token_id": self.eos_id,
            "pad_token_id": self.pad_id,
            "decoder_start_token_id": start,
        }
        model.generation_config = transformers.GenerationConfig(**ids)

    def read(self, problems: Sequence[Problem], trees: Sequence[Tree | None] = ()) -> list[Sample]:
        suffix = "\nEquation:" if self.is_causal else ""
        texts = [format_source(problem) + suffix for problem in problems]
        sources = self.tokenizer(texts, verbose=False)["input_ids"]
        samples = []
        for problem, source, tree in zip(
            problems, sources, trees or [None] * len(texts), strict=True
        ):
            target = [] if tree is None else self._tokenize_equation(format_target(tree, problem))
            target = [] if self.tokenizer.unk_token_id in target[:-1] else target
            samples.append(Sample(problem, source[-_MAX_SOURCE_TOKENS:] or [self.eos_id], target))
        return samples

    def loss(self, items: Sequence[Sample]) -> Tensor:
        return -self._compute_log_probs(items).sum()

    def decode(
        self, items: Sequence[Sample], beam: int, every_candidate: bool
    ) -> list[list[Found]]:
        """Return the hypotheses that parse as an equation over the problem's quantities."""
        sources = [item.source[::-1] if self.is_causal else item.source for item in items]
        (ids,) = send(self.device, padded(sources, -1))
        ids = ids.flip(1) if self.is_causal else ids  # a causal model needs left padding
        beam_options = {"length_penalty": 0.0, "num_return_sequences": beam} if beam > 1 else {}
        generated = self.model.generate(
            input_ids=ids.masked_fill(ids < 0, self.pad_id),
            attention_mask=(ids >= 0).long(),
            max_new_tokens=self.metadata["longest"],
            num_beams=beam,
            **beam_options,
        )[:, ids.shape[1] if self.is_causal else 1 :]
        kept: list[tuple[int, Tree, Sample]] = []
        for index, tokens in enumerate(generated.tolist()):
            item, has_hypothesis = items[index // beam], kept and kept[-1][0] == index // beam
            if self.eos_id in tokens and (every_candidate or not has_hypothesis):
                target = tokens[: tokens.index(self.eos_id) + 1]
                with suppress(ExpressionError):
                    text = self.tokenizer.decode(target, skip_special_tokens=True)
                    fill_slots(tree := parse(text.replace(" ", "")), item.problem.values)
                    kept.append((index // beam, tree, item._replace(target=target)))
        hypotheses: list[list[Found]] = [[] for _ in items]
        scores = self._compute_log_probs([sample for *_, sample in kept]).tolist() if kept else []
        for (row, tree, _), score in zip(kept, scores, strict=True):
            hypotheses[row].append(Found(tree, score))
        return hypotheses

    def parameter_groups(self, settings: Any) -> list[Group]:
        encoder = set() if self.is_causal else set(self.model.get_encoder().parameters())
        return [
            Group([w for w in self.parameters() if (w in encoder) == is_encoder_group], rate, True)
            for is_encoder_group, rate in (
                (True, settings.encoder_lr),
                (False, settings.decoder_lr),
            )
        ]

    def describe(self, report: Report, items: Sequence[Sample]) -> None:
        report.encoder = {key: self.metadata[key] for key in ("name", "revision")}
        report.notes["train_overlong"] = sum(i.length == _MAX_SOURCE_TOKENS for i in items)

    def save(self, folder: Path) -> dict[str, Any]:
        self.model.config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        return {"model": self.metadata}

    def _tokenize_equation(self, equation: str) -> list[int]:
        return [*self.tokenizer(f" {equation}", add_special_tokens=False)["input_ids"], self.eos_id]

    def _compute_log_probs(self, items: Sequence[Sample]) -> Tensor:
        """Return the log-probability of each item's target."""
        if self.is_causal:
            inputs = [item.source + item.target[:-1] for item in items]
            targets = [[_IGNORE_INDEX] * (item.length - 1) + item.target for item in items]
        else:
            inputs, targets = [item.source for item in items], [item.target for item in items]
        start = self.model.generation_config.decoder_start_token_id
        shifted = padded([[start or 0, *item.target[:-1]] for item in items], self.pad_id)
        ids, labels, shifted_ids = send(
            self.device, padded(inputs, -1), padded(targets, _IGNORE_INDEX), shifted
        )
        logits = self.model(
            input_ids=ids.masked_fill(ids < 0, self.pad_id),
            attention_mask=(ids >= 0).long(),
            use_cache=False,
            **({} if self.is_causal else {"decoder_input_ids": shifted_ids}),
        ).logits
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), reduction="none"
        )
        return -losses.view_as(labels).sum(1)


@dataclass(frozen=True, kw_only=True)
class Generative(ModelMethod[EquationGenerator]):
    model: str = field(default="google/mt5-base", metadata=PATH | {"keywords": ("tiny",)})
    """A Hugging Face name or directory, or `tiny`: a small T5 with random weights."""
    dropout: float = 0.1

    epochs: int = 30
    batch_size: int = 16
    optimizer: str = "adamw"
    encoder_lr: float = 3e-4
    decoder_lr: float = 3e-4
    weight_decay: float = 0.01
    schedule: str = "linear"
    warmup: float = 0.05
    clip_norm: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "dropout", least=0, below=1)

    def machine(self, context: Context) -> Machine:
        is_tiny = (self.model, self.precision) == ("tiny", "auto")
        return Machine(context.device, "fp32" if is_tiny else self.precision)

    def get_encoder_name(self) -> str | None:
        return self.model

    def new_model(self, train: Sequence[Example], **parts: Any) -> EquationGenerator:
        if self.model == "tiny":
            model, tokenizer, metadata = (
                *self._build_tiny_model(train),
                {"name": "tiny", "revision": None},
            )
        else:
            model, tokenizer, metadata = stock_model(self.model, "model", self._configure_model)
        generator = EquationGenerator(model, tokenizer, metadata)
        samples = generator.read(
            [example.problem for example in train], [example.tree for example in train]
        )
        tokens = [token for sample in samples for token in sample.source]
        if (unknown_fraction := tokens.count(tokenizer.unk_token_id) / len(tokens)) > 0.1:
            raise UserError(
                f"{self.model} reads {unknown_fraction:.0%} of the training text as its unknown "
                "token. Choose one made for this language: --set model=NAME."
            )
        generator.metadata["longest"] = max(len(sample.target) for sample in samples) + 1
        return generator

    def empty_model(
        self, folder: Path, facts: Mapping[str, Any], **parts: Any
    ) -> EquationGenerator:
        config = transformers.AutoConfig.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        return EquationGenerator(
            self._configure_model(config).from_config(config), tokenizer, facts["model"]
        )

    def _configure_model(self, config: Any) -> Any:
        """Set the dropout rates in `config`, and return the Auto class that loads it."""
        for name, value in config.to_dict().items():
            if re.search("dropout|pdrop", name) and value:
                setattr(config, name, self.dropout)
        if config.is_encoder_decoder:
            return transformers.AutoModelForSeq2SeqLM
        if getattr(config, "is_decoder", None) is False and config.model_type.endswith(
            ("bert", "berta")
        ):
            raise UserError(f"{self.model} is an encoder, and cannot write. bert2tree takes those.")
        return transformers.AutoModelForCausalLM

    def _build_tiny_model(self, train: Sequence[Example]) -> tuple[Any, Any]:
        texts = [format_source(example.problem) for example in train]
        texts += (
            format_target(example.tree, example.problem)
            for example in train
            if example.tree is not None
        )
        words = [
            "<pad>",
            "</s>",
            "<unk>",
            *sorted({w for t in texts for w in re.findall(_TOKEN_PATTERN, t)}),
        ]
        tokenizer = tokenizers.Tokenizer(
            tokenizers.models.WordLevel({w: k for k, w in enumerate(words)}, "<unk>")
        )
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(
            tokenizers.Regex(_TOKEN_PATTERN), "removed", invert=True
        )
        special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
        sizes = {"d_model": 48, "d_kv": 12, "d_ff": 96, "num_layers": 1, "num_heads": 4}
        options = {
            "vocab_size": len(words),
            "dropout_rate": self.dropout,
            "decoder_start_token_id": 0,
        }
        model = transformers.T5ForConditionalGeneration(
            transformers.T5Config.from_dict(sizes | options)
        )
        return model, transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)
