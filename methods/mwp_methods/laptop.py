"""An ensemble for two CPU cores: small tree decoders with quantity features.

Their beams are reranked and combined by weighted voting.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mwp_harness import Context, Example, Problem, Solver, UserError
from mwp_harness.toolkit import PATH, Tree, require
from mwp_methods import (
    Dropout,
    Encoder,
    EncoderDecoder,
    Encoding,
    Forced,
    Item,
    Judge,
    Machine,
    Member,
    ModelSolver,
    Padded,
    Panel,
    Reader,
    Seq2Tree,
    Supervised,
    Symbols,
    TreeMethod,
    clauses_to_go,
    fast_kernels,
    full_precision,
    indices,
    kind_of,
    member_folder,
    symmetric_kl,
    train_members,
)

VERSION = 1
DESCRIPTION = (
    "an ensemble of small tree decoders over a pretrained encoder, with a reranker and weighted "
    "voting"
)
CITATION = """@misc{mwpharness2026laptop,
  author = {{The mwp-harness project}},
  title = {The laptop solver of mwp-harness},
  year = {2026},
}"""

_RERANKER_FILE, _READER_DIRECTORY = "judge.safetensors", "reader"
_MAGNITUDE_BOUNDS = (1, 1.0001, 2.0001, 5, 10, 30, 100, 1000, 10000)
_FEATURE_CARDINALITIES = np.array([6, 6, 4, 1 + len(_MAGNITUDE_BOUNDS), 5, 5, 8])
"""The number of values in each column of `compute_features`."""
_READER_SCALE = 0.3  # the initial standard deviation of the word embeddings


def compute_features(problem: Problem) -> NDArray[np.int8]:
    """Return each token's categorical features as embedding indices; 0 means absent.

    Every token has its number of later clauses. A word has its frequency, and whether it occurs in
    both question and story. A quantity has its type, its magnitude, its rank from each end, and
    whether another quantity equals it, divides it or is a multiple of it.
    """
    words, remaining_clauses, values = problem.words, clauses_to_go(problem), problem.values
    counts, distinct = Counter(words), sorted(set(values))
    question_words = {
        word for word, clauses in zip(words, remaining_clauses, strict=True) if not clauses
    }
    shared_words = {
        word for word, clauses in zip(words, remaining_clauses, strict=True) if clauses
    } & question_words
    features = np.full((len(words) or 1, len(_FEATURE_CARDINALITIES)), -1)
    for row, word, clauses in zip(features, words, remaining_clauses, strict=False):
        row[:2] = min(clauses, 5), min(counts[word] - 1, 2) + 3 * (word in shared_words)
    for spelling, value, position in problem.quantities:
        rank, others = distinct.index(value), [other for other in distinct if other != value]
        has_divisor = any(other > 1 and value % other == 0 for other in others)
        has_multiple = value > 1 and any(other % value == 0 for other in others)
        features[position, 1:] = (
            -1,
            kind_of(spelling, value),
            sum(value >= size for size in _MAGNITUDE_BOUNDS),
            min(rank, 4),
            min(len(others) - rank, 4),
            (values.count(value) > 1) + 2 * has_divisor + 4 * has_multiple,
        )
    return np.where(
        features < 0, 0, features + 1 + _FEATURE_CARDINALITIES.cumsum() - _FEATURE_CARDINALITIES
    ).astype(np.int8)


class FeatureEmbedding(nn.Module):
    """Sums the embeddings of each token's features, which are in `item.extra`."""

    def __init__(self, size: int, deviation: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            deviation * torch.randn(1 + int(_FEATURE_CARDINALITIES.sum()), size)
        )

    def forward(self, items: Sequence[Item], texts: Padded) -> Tensor:
        features = np.zeros((*texts.ids.shape, len(_FEATURE_CARDINALITIES)), np.int8)
        for row, item in zip(features, items, strict=True):
            row[: item.length] = item.extra
        rows = texts.pack(indices(features, self.weight.device))
        present = self.weight.new_zeros(len(rows), len(self.weight)).scatter_(1, rows, 1)
        with full_precision(self.weight.device):
            return present[:, 1:] @ self.weight[1:]


class FeatureGruModel(Seq2Tree):
    """GTS, with feature embeddings and a frozen encoder's states added to the word embeddings."""

    def __init__(
        self, encoder: Encoder, symbols: Symbols, settings: "Laptop", reader: Reader | None = None
    ) -> None:
        super().__init__(encoder, symbols, settings)
        size, self.reader, self.uses_features = settings.embedding_size, reader, settings.marks
        self.marks, self.agreement = FeatureEmbedding(size, 0.15), settings.agreement
        if reader:
            self.mix = nn.Sequential(Dropout(settings.reader_dropout), nn.Linear(reader.size, size))

    def read(self, problems: Sequence[Problem], trees: Sequence[Tree | None] = ()) -> list[Item]:
        items = super().read(problems, trees)
        if not self.reader:
            return items
        pairs = zip(items, self.reader(problems), strict=True)
        return [
            item._replace(text=item.text._replace(frozen_states=states)) for item, states in pairs
        ]

    def complete(self, item: Item, problem: Problem) -> Item:
        return item._replace(extra=compute_features(problem) * self.uses_features)

    def encode(self, items: Sequence[Item], texts: Padded | None = None) -> Encoding:
        texts = texts or self.encoder.pad([item.text for item in items])
        added = self.marks(items, texts)
        if self.reader:
            with full_precision(self.device):
                added = added + _READER_SCALE / Reader.DEVIATION * self.mix(texts.frozen_states)
        return super().encode(items, texts._replace(added=added))

    def loss(self, items: Sequence[Item]) -> Tensor:
        """R-Drop (Liang et al., 2021): adds the divergence between two dropout passes."""
        if not self.agreement:
            return super().loss(items)
        batch = self.prepare(items)
        first: Forced = self(batch)
        second: Forced = self(batch)
        nll = (first.summed_nll() + second.summed_nll()) / 2
        return nll + self.agreement * symmetric_kl(first.log_probs, second.log_probs)

    def embed(self, items: Sequence[Item]) -> Tensor:
        return self.encode(items).mean_state()


class FineTunedBertModel(Seq2Tree):
    """BERT2Tree, with the quantities' feature embeddings added to the frozen layers' output."""

    def __init__(self, encoder: Encoder, symbols: Symbols, settings: "_FineTuningSettings") -> None:
        super().__init__(encoder, symbols, settings)
        self.marks, self.uses_features = FeatureEmbedding(encoder.size, 0.1), settings.marks

    def complete(self, item: Item, problem: Problem) -> Item:
        features = np.zeros((item.length, len(_FEATURE_CARDINALITIES)), np.int8)
        word_positions = [quantity.position for quantity in problem.quantities]
        features[item.text.positions] = (
            compute_features(problem)[word_positions] * self.uses_features
        )
        return item._replace(extra=features)

    def encode(self, items: Sequence[Item], texts: Padded | None = None) -> Encoding:
        texts = texts or self.encoder.pad([item.text for item in items])
        return super().encode(items, texts._replace(added=self.marks(items, texts)))


@dataclass(frozen=True, kw_only=True)
class _FineTuningSettings(TreeMethod):
    MODEL: ClassVar[type[EncoderDecoder]] = FineTunedBertModel
    NAMED_BY: ClassVar[str] = "reader"

    marks: bool


@dataclass(frozen=True, kw_only=True)
class Laptop(TreeMethod):
    MODEL: ClassVar[type[EncoderDecoder]] = FeatureGruModel

    marks: bool = True
    reader: str = field(
        default="google-bert/bert-base-chinese", metadata=PATH | {"keywords": ("tiny",)}
    )
    reader_layers: int = 8
    """The layer count of the frozen encoder; 0 disables it."""
    reader_dropout: float = 0.2
    agreement: float = 0.0
    """The weight of the divergence between two passes. At 0 there is one pass."""
    judge_weight: float = 0.6
    members: int = 2
    tuned_layers: int = 0
    """If positive, every second member fine-tunes this many top layers of `reader`."""
    tuned_epochs: int = 6
    tuned_lr: float = 1e-3
    tuned_dropout: float = 0.1

    beam: int = 8
    optimizer: str = "muon"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "members tuned_epochs", least=1)
        require(self, "reader_layers agreement judge_weight tuned_layers tuned_lr", least=0)
        require(self, "reader_dropout tuned_dropout", least=0, below=1)
        if self.encoder != "gru":
            raise UserError(f"laptop's encoder is gru. Did you mean --set reader={self.encoder}?")

    @staticmethod
    def default_profile(device: str) -> str:
        return "cpu"

    def machine(self, context: Context) -> Machine:
        return Machine(context.device, self.precision)

    @fast_kernels()
    def fit(self, train: Sequence[Example], valid: Sequence[Example], context: Context) -> Solver:
        machine, problems, reader = (
            self.machine(context),
            [example.problem for example in train],
            None,
        )
        if self.reader_layers:
            reader = Reader.build(self.reader, self.reader_layers, problems, context)
            reader.keep([*problems, *(example.problem for example in valid)], machine, context)
            if machine.rank == 0:
                reader.save(context.model_dir / _READER_DIRECTORY)

        fine_tuning_settings = self._get_fine_tuning_settings(context)

        def train_member(name: str, machine: Machine, member_context: Context) -> None:
            if fine_tuning := fine_tuning_settings.get(member_context.model_dir):
                stage = Supervised(
                    fine_tuning.build_model(train, member_context),
                    train,
                    valid,
                    fine_tuning,
                    machine,
                )
                fine_tuning.train_and_save(stage, train, member_context, name)
                return
            model = self.build_model(train, member_context, reader=reader)
            self.train_and_save(
                Supervised(model, train, valid, self, machine), train, member_context, name
            )
            if self.judge_weight and machine.rank == 0:
                beams = ModelSolver(model, self.beam).beams(problems)
                negatives = [[hypothesis.tree for hypothesis in beam] for beam in beams]
                Judge.learn(train, negatives).save(member_context.model_dir / _RERANKER_FILE)

        train_members(self.members, machine, context, train_member)
        if reader:
            reader.forget()
            context.report.encoder = reader.encoder.describe()
            frozen = sum(tensor.numel() for tensor in reader.encoder.fixed_tensors().values())
            context.report.parameters = (context.report.parameters or 0) + frozen
        return self._load_ensemble(reader, context)

    def get_encoder_name(self) -> str | None:
        return f"gru, with the reader {self.reader}" if self.reader_layers else "gru"

    def plan_stages(self, train: Sequence[Example], context: Context) -> dict[str, int]:
        """One stage per member. All have one vocabulary, so they omit the same problems."""
        symbols = self.symbols_of(train)
        example_count = sum(
            bool(symbols.read(example.problem, example.tree)[1]) for example in train
        )
        fine_tuning_settings, stages = self._get_fine_tuning_settings(context), {}
        for index in range(self.members):
            settings = fine_tuning_settings.get(member_folder(context.model_dir, index), self)
            stages[Panel.get_stage_name(index)] = settings.count_steps(example_count)
        return stages

    def load(self, context: Context) -> Solver:
        if not self.reader_layers:
            return self._load_ensemble(None, context)
        directory = context.model_dir / _READER_DIRECTORY
        reader = Reader.load(self.reader, self.reader_layers, directory, context.device)
        return self._load_ensemble(reader, context)

    def _get_fine_tuning_settings(self, context: Context) -> dict[Path, _FineTuningSettings]:
        """Return the fine-tuned members' settings, by directory. The lowest layer stays frozen."""
        frozen = max(self.reader_layers - self.tuned_layers, 1)
        if frozen >= self.reader_layers:
            return {}
        shared = {
            setting.name: getattr(self, setting.name) for setting in fields(_FineTuningSettings)
        }
        fine_tuning = replace(
            _FineTuningSettings(**shared),
            encoder=self.reader,
            layers=self.reader_layers,
            frozen_layers=frozen,
            cache_frozen=True,
            uncased=True,
            muon_pretrained=True,
            epochs=self.tuned_epochs,
            encoder_lr=self.tuned_lr,
            dropout=self.tuned_dropout,
        )
        return {member_folder(context.model_dir, i): fine_tuning for i in range(1, self.members, 2)}

    def _load_ensemble(self, reader: Reader | None, context: Context) -> Panel:
        fine_tuning_settings, members = self._get_fine_tuning_settings(context), list[Member]()
        for directory in (member_folder(context.model_dir, i) for i in range(self.members)):
            if fine_tuning := fine_tuning_settings.get(directory):
                # Reuses the previous member's reranker: decoding train costs an epoch or more.
                model, judge = (
                    fine_tuning.load_model(directory, context.device)[0],
                    members[-1].judge,
                )
            else:
                model = self.load_model(directory, context.device, reader=reader)[0]
                judge = Judge.load(directory / _RERANKER_FILE) if self.judge_weight else Judge({})
            members.append(Member(model, judge))
        return Panel(members, self.beam, self.judge_weight)
