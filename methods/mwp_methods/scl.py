"""SCL: self-competitive learning, in which a network and its pruned self teach each other.

Equation numbers are the paper's.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.func import functional_call

from mwp_harness import Context, Example, Solver
from mwp_harness.toolkit import require
from mwp_methods import (
    Batch,
    EncoderDecoder,
    Encoding,
    Forced,
    Item,
    Machine,
    ModelSolver,
    Seq2Tree,
    Supervised,
    Tensors,
    TreeMethod,
    fast_kernels,
    symmetric_kl,
)
from mwp_methods.bert2tree import RankTokenSeq2Tree

TITLE = "SCL"
VERSION = 1
DESCRIPTION = "one set of weights, with and without a pruning mask; the cost is of training both"
CITATION = """@unpublished{scl,
  author = {Anonymous},
  title = {Self-Competitive Learning for Solving Math Word Problem},
  note = {ACL submission},
}"""

PAPER_BATCH_SIZE = 16


class SCLModel(RankTokenSeq2Tree):
    def make_projection(self, inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.ReLU(), nn.Linear(inputs, outputs))

    def project(self, encoding: Encoding, items: Sequence[Item]) -> Encoding:
        states = self.projection(encoding.states)
        return Encoding(states, encoding.mask, root=states[:, 0])


@dataclass(frozen=True, kw_only=True)
class SCL(TreeMethod):
    MODEL: ClassVar[type[EncoderDecoder]] = SCLModel

    pruning_rate: float = 0.2
    alpha: float = 0.005
    mask_every_epoch: bool = True

    encoder: str = "hfl/chinese-roberta-wwm-ext"
    layers: int = 0
    hidden_size: int = 1024
    operator_size: int = 1024
    batch_size: int = PAPER_BATCH_SIZE
    optimizer: str = "adamw"
    encoder_lr: float = 5e-5
    decoder_lr: float = 5e-5
    weight_decay: float = 0.01
    schedule: str = "drop"
    warmup: float = 2000.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "alpha", least=0)
        require(self, "pruning_rate", least=0, below=1)

    @fast_kernels()
    def fit(
        self, train: Sequence[Example], valid: Sequence[Example], context: Context
    ) -> Mapping[str, Solver]:
        machine = self.machine(context)
        stage = SelfCompetition(self.build_model(train, context), train, valid, self, machine)
        self.train_and_save(stage, train, context)
        return self._build_solvers(stage.model, stage.own_buffers())

    def plan_stages(self, train: Sequence[Example], context: Context) -> dict[str, int]:
        """One stage, as in BERT2Tree. A step is a batch, and updates the weights twice."""
        return super().plan_stages(train, context)

    def load(self, context: Context) -> Mapping[str, Solver]:
        return self._build_solvers(*self.load_model(context.model_dir, context.device))

    def _build_solvers(self, model: EncoderDecoder, mask: Tensors) -> dict[str, Solver]:
        source = ModelSolver(model, self.beam)
        if not self.pruning_rate:  # the two networks are one
            return {"source": source}
        return {
            "competitor": ModelSolver(copy_with_pruning(model, mask), self.beam),
            "source": source,
        }


def get_weight_matrices(model: nn.Module) -> dict[str, Tensor]:
    """Return the matrices by name, with `:` for `.`, which a buffer's name cannot contain."""
    return {name.replace(".", ":"): w for name, w in model.named_parameters() if w.dim() > 1}


@torch.no_grad()
def compute_magnitude_mask(weights: Tensors, rate: float) -> dict[str, Tensor]:
    """Return masks that are False for the smallest fraction `rate` of all weights, by magnitude."""
    pooled = torch.cat([weight.flatten() for weight in weights.values()]).abs_().cpu().numpy()
    pruned_count = int(rate * len(pooled))
    pooled.partition(pruned_count)
    return {name: weight.abs() >= float(pooled[pruned_count]) for name, weight in weights.items()}


@torch.no_grad()
def copy_with_pruning(model: EncoderDecoder, mask: Tensors) -> EncoderDecoder:
    competitor = copy.deepcopy(model)
    weights = get_weight_matrices(competitor)
    for name, kept in mask.items():
        weights[name].mul_(kept.to(weights[name].device))
    return competitor


class SelfCompetition(Supervised):
    model: Seq2Tree

    def __init__(
        self,
        model: EncoderDecoder,
        train: Sequence[Example],
        valid: Sequence[Example],
        method: SCL,
        machine: Machine,
    ) -> None:
        super().__init__(model, train, valid, method, machine)
        self.method = method
        if method.pruning_rate:
            for name, weight in get_weight_matrices(model).items():
                self.register_buffer(name, torch.ones_like(weight, dtype=torch.bool))

    def start_epoch(self, epoch: int) -> None:
        if self.method.pruning_rate and (epoch == 0 or self.method.mask_every_epoch):
            mask = compute_magnitude_mask(get_weight_matrices(self.model), self.method.pruning_rate)
            for name, kept in mask.items():
                self.get_buffer(name).copy_(kept)

    def run_competitor(self, items: Batch) -> Forced:
        """Run the model with its weights multiplied by the mask, without modifying them."""
        weights = get_weight_matrices(self.model)
        masked = {n.replace(":", "."): weights[n] * kept for n, kept in self.own_buffers().items()}
        forced: Forced = functional_call(self.model, masked, (items,))
        return forced

    def losses(self, batch: list[int]) -> Iterator[Tensor]:
        items, targets = self.model.prepare(self.my_items(batch)), self.count_targets(batch)
        # NLL is a mean and KL a sum over the paper's batch; this keeps their balance at any size.
        alpha = self.method.alpha * PAPER_BATCH_SIZE / len(batch)

        def compute_loss(output: Forced, peer_log_probs: Tensor | None) -> Tensor:
            """The symmetric KL is the mean of (8) and (9)."""
            nll = output.summed_nll() / targets
            return (
                nll
                if peer_log_probs is None
                else nll + alpha * symmetric_kl(output.log_probs, peer_log_probs)
            )

        with torch.no_grad():
            competitor = self.run_competitor(items).log_probs if alpha else None
        source = self.model(items)
        source_log_probs = source.log_probs.detach() if alpha else None
        yield compute_loss(source, competitor)  # L_S (10)
        yield compute_loss(self.run_competitor(items), source_log_probs)  # L_C (11)

    def model_to_validate(self) -> EncoderDecoder:
        return copy_with_pruning(self.model, self.own_buffers())
