"""DeductReasoner: an expression built bottom-up, a relation at a time (Jie, Li and Lu, ACL 2022).

A problem's pool is the constants, its quantities, then each step's result. The pools of a batch
share one table with no padding. Shapes: P pairs, R relations, H hidden size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import chain, islice, product
from math import inf, nan
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mwp_harness import Example, Problem, UserError
from mwp_harness.toolkit import (
    ExpressionError,
    Operation,
    Tree,
    check_name,
    fill_slots,
    preorder,
    require,
    unknowns,
    values_of,
)
from mwp_methods import (
    IMPOSSIBLE,
    Dropout,
    Encoder,
    EncoderDecoder,
    Encoding,
    Found,
    Item,
    NeuralMethod,
    Symbols,
    full_precision,
    indices,
    padded,
    send,
)

TITLE = "DeductReasoner"
VERSION = 1
CITATION = """@inproceedings{jie2022learning,
  author = {Jie, Zhanming and Li, Jierui and Lu, Wei},
  title = {Learning to Reason Deductively: Math Word Problem Solving as Complex Relation
    Extraction},
  booktitle = {ACL},
  year = {2022},
}"""

Indices = NDArray[np.int64]
_NEGATIVE_COUNT = 3  # more than one, since dropout can change which is best


T = TypeVar("T")


class _Step(NamedTuple, Generic[T]):
    """The tables of one step of teacher forcing, on the host or on the device."""

    first: T  # these three are `_build_layout`'s
    second: T
    choices: T
    gold: T
    continues: T  # for each problem, whether it has a further step
    continuing_rows: T
    kept: T  # these three are `_build_growth_indices`'s
    owners: T
    order: T


@cache
def enumerate_pairs(size: int) -> Indices:
    """Return every index pair i <= j of a pool of `size`, as [2, P]."""
    return np.array(np.triu_indices(size))


class Blocks(nn.Module):
    """Block_o(x) = D(LayerNorm(ReLU(Lin x))) after its Lin, for several o at once: [..., R, H]."""

    def __init__(self, count: int, size: int, dropout: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(count, size))
        self.shift = nn.Parameter(torch.zeros(count, size))
        self.D = Dropout(dropout)

    def forward(self, mapped: Tensor) -> Tensor:
        normed = nn.functional.layer_norm(mapped.relu_(), mapped.shape[-1:])
        output: Tensor = self.D(torch.addcmul(self.shift, normed, self.gain))
        return output


class DeductModel(EncoderDecoder):
    def __init__(self, encoder: Encoder, symbols: Symbols, settings: "DeductReasoner") -> None:
        super().__init__(encoder, symbols, settings)
        size, dropout, self.uses_margin_loss = (
            settings.hidden_size,
            settings.step_dropout,
            settings.loss == "margin",
        )
        self.no_negatives = settings.no_negatives
        operators = [operator for operator in symbols.operators if operator not in ";="]
        self.relations = [
            (operator, swap)
            for operator in operators
            for swap in ((False,) if operator in "+*" else (False, True))
        ]
        width = len(self.relations) * size
        self.constants = nn.Parameter(0.3 * torch.randn(len(symbols.constants), size))
        # Lin [q_i; q_j; q_i * q_j], split so that the first two parts are computed once for each q.
        self.of_first = nn.Linear(size, width)
        self.of_second = nn.Linear(size, width, bias=False)
        self.of_product = nn.Linear(size, width, bias=False)
        self.relation_blocks = Blocks(len(self.relations), size, dropout)
        self.w = nn.Linear(size, 1)
        self.stop = nn.Sequential(
            nn.Linear(size, size), Blocks(1, size, dropout), nn.Linear(size, 2)
        )
        self.s = nn.Sequential(nn.Linear(size, size), Blocks(1, size, dropout), nn.Linear(size, 1))
        self.rationaliser = nn.GRUCell(size, size)

    def complete(self, item: Item, problem: Problem) -> Item:
        """Set the target to each step's gold choices, encoded as pair * R + relation."""
        leaves = self._get_leaf_symbols(item)
        pool: list[Tree] = [self.symbols.tree([item.canonical_ids[symbol]]) for symbol in leaves]
        target = []

        def add_steps(node: Tree) -> bool:  # in post-order, a repeated subtree once
            if isinstance(node, Operation) and node not in pool:
                if not (add_steps(node.left) and add_steps(node.right)):
                    return False
                target.append(self._find_gold_choices(node, pool))
                pool.append(node)
            return node in pool

        expressed = bool(item.target) and add_steps(self.symbols.tree(item.target)) and all(target)
        return item._replace(target=target if expressed else [], extra=problem.values)

    def score_pairs(self, q: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Return e as [P * R, H], and the scores to continue and to stop as [P * R, 2]."""
        mapped = self.of_product(q.index_select(0, first) * q.index_select(0, second))
        for part, rows in ((self.of_first, first), (self.of_second, second)):
            gathers_first = len(rows) < len(q)  # as with selected candidate pairs
            mapped += (
                part(q.index_select(0, rows)) if gathers_first else part(q).index_select(0, rows)
            )
        e = self.relation_blocks(mapped.view(len(first), len(self.relations), -1))
        s = self.s(q)
        scores = (
            self.w(e)
            + self.stop(e)
            + (s.index_select(0, first) + s.index_select(0, second)).unsqueeze(1)
        )
        return e.flatten(0, 1), scores.flatten(0, 1)

    def grow_pools(
        self, q: Tensor, e: Tensor, kept: Tensor, owners: Tensor, order: Tensor
    ) -> Tensor:
        """Apply q ← GRUCell(q, e) to the continuing problems, and append each e to its pool."""
        updated = self.rationaliser(q.index_select(0, kept), e.index_select(0, owners))
        return torch.cat([updated, e]).index_select(0, order)

    def loss(self, items: Sequence[Item]) -> Tensor:
        leaves, active = self._get_leaf_rows(items), list(items)
        steps: list[_Step[Any]] = []
        while active:
            step_count = len(steps)
            sizes = [len(self._get_leaf_symbols(item)) + step_count for item in active]
            layout = self._build_layout(sizes)
            if self.uses_margin_loss and not step_count:
                layout = self._deduplicate_pairs(leaves, *layout)
            gold = padded([item.target[step_count] for item in active], -1)
            continues = [len(item.target) > step_count + 1 for item in active]
            steps.append(
                _Step(
                    *layout,
                    gold,
                    continues,
                    np.flatnonzero(continues),
                    *_build_growth_indices(sizes, continues),
                )
            )
            active = [
                item for item, has_next_step in zip(active, continues, strict=True) if has_next_step
            ]
        encoding = self.encode(items)
        tensors = iter(send(self.device, leaves, *chain.from_iterable(steps)))
        losses = []
        with full_precision(self.device):
            q = self._build_initial_pools(encoding, next(tensors))
            for step in (_Step[Tensor](*islice(tensors, len(tables))) for tables in steps):
                loss, e = self._compute_step_loss(q, step)
                losses.append(loss)
                if len(step.continuing_rows):
                    e = e.index_select(0, step.continuing_rows)
                    q = self.grow_pools(q, e, step.kept, step.owners, step.order)
        return torch.stack(losses).sum()

    def _compute_step_loss(self, q: Tensor, step: _Step[Tensor]) -> tuple[Tensor, Tensor]:
        """Return a step's loss and gold e. Equal-valued leaves make several choices gold."""
        first, second, choices = step.first, step.second, step.choices
        mask, gold = step.gold >= 0, step.gold.maximum(step.gold[:, :1])
        if self.uses_margin_loss:
            first, second, choices = self._select_candidate_pairs(q, first, second, choices, gold)
        e, scores = self.score_pairs(q, first, second)
        all_scores = scores[choices].masked_fill((choices < 0).unsqueeze(2), IMPOSSIBLE).flatten(1)
        rows = choices.gather(1, gold)
        gold_scores = scores[rows, (1 - step.continues).unsqueeze(1)].masked_fill(~mask, IMPOSSIBLE)
        combine = torch.amax if self.uses_margin_loss else torch.logsumexp
        mean = (e[rows] * mask.unsqueeze(2)).sum(1) / mask.sum(1, keepdim=True)
        return (combine(all_scores, 1) - combine(gold_scores, 1)).sum(), mean

    @torch.no_grad()
    def _select_candidate_pairs(
        self, q: Tensor, first: Tensor, second: Tensor, choices: Tensor, gold: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the layout of the gold pairs and the top negatives. Others have no gradient."""
        R, training = len(self.relations), self.training
        self.eval()  # dropout is drawn in the second pass, so here it would only cost
        pairs, best = (
            choices[:, ::R] // R,
            self.score_pairs(q, first, second)[1].view(-1, 2 * R).amax(1),
        )
        self.train(training)
        pair_scores = best[pairs].masked_fill(pairs < 0, -inf).scatter(1, gold // R, inf)
        kept = pair_scores.topk(min(gold.shape[1] + _NEGATIVE_COUNT, pair_scores.shape[1])).indices
        columns = (R * kept.unsqueeze(2) + torch.arange(R, device=q.device)).flatten(1)
        rows = torch.arange(columns.numel(), device=q.device).view_as(columns)
        moved = torch.full_like(choices, -1).scatter(1, columns, rows).masked_fill(choices < 0, -1)
        chosen = pairs.gather(1, kept).flatten()
        return first[chosen], second[chosen], moved

    def decode(self, items: Sequence[Item], beam: int, every_candidate: bool) -> list[list[Found]]:
        """Decode greedily. A problem also stops at the size of the largest training tree."""
        q = self._build_initial_pools(
            self.encode(items), indices(self._get_leaf_rows(items), self.device)
        )
        pools = [
            [self.symbols.tree([symbol]) for symbol in self._get_leaf_symbols(item)]
            for item in items
        ]
        totals, active, step_count = [0.0] * len(items), list(range(len(items))), 0
        while active:
            sizes, step_count = [len(pools[k]) for k in active], step_count + 1
            first, second, choices = send(self.device, *self._build_layout(sizes))
            e, scores = self.score_pairs(q, first, second)
            is_masked = choices < 0
            if self.no_negatives:
                negative = [self._find_negative_choices(pools[k], items[k].extra) for k in active]
                is_masked |= indices(padded(negative, True), self.device).bool()
            all_scores = scores[choices].nan_to_num().masked_fill(is_masked.unsqueeze(2), -inf)
            best, chosen = all_scores.flatten(1).log_softmax(1).max(1)
            continues = []
            for k, log_prob, choice in zip(active, best.tolist(), chosen.tolist(), strict=True):
                pools[k].append(tree := self._apply_choice(choice // 2, pools[k]))
                totals[k] += log_prob
                continues.append(
                    not choice % 2
                    and max(len(preorder(tree)), 2 * step_count + 1) < self.symbols.max_size
                )
            if any(continues):
                continuing_rows, *growth = send(
                    self.device, np.flatnonzero(continues), *_build_growth_indices(sizes, continues)
                )
                q = self.grow_pools(q, e[(choices[:, 0] + chosen // 2)[continuing_rows]], *growth)
            active = [
                k for k, has_next_step in zip(active, continues, strict=True) if has_next_step
            ]
        return [
            [Found(pool[-1], total, pool[len(self._get_leaf_symbols(item)) :])]
            for item, pool, total in zip(items, pools, totals, strict=True)
        ]

    def _find_negative_choices(
        self, pool: list[Tree], quantities: Sequence[Fraction]
    ) -> list[bool]:
        """Return, for each choice, whether it is a subtraction with a negative result."""
        values = [_evaluate_tree(fill_slots(tree, quantities)) for tree in pool]
        return [
            operator == "-" and (values[j] < values[i] if swap else values[i] < values[j])
            for i, j in enumerate_pairs(len(pool)).T.tolist()
            for operator, swap in self.relations
        ]

    def _get_leaf_symbols(self, item: Item) -> list[int]:
        start = len(self.symbols.operators)
        return [
            *range(start, start + len(self.constants)),
            *range(len(self.symbols.fixed), len(item.canonical_ids)),
        ]

    def _get_leaf_rows(self, items: Sequence[Item]) -> Indices:
        """Return the leaves' indices into the constants followed by the batch's token states."""
        constants, width = len(self.constants), max(item.length for item in items)
        quantity_rows = (
            [constants + k * width + offset for offset in item.text.positions]
            for k, item in enumerate(items)
        )
        return np.array([row for rows in quantity_rows for row in (*range(constants), *rows)])

    def _build_initial_pools(self, encoding: Encoding, rows: Tensor) -> Tensor:
        return torch.cat([self.constants, encoding.states.flatten(0, 1)]).index_select(0, rows)

    def _build_layout(self, sizes: list[int]) -> tuple[Indices, Indices, Indices]:
        """Return each pair's two rows of q, and each problem's score rows, padded with -1."""
        starts = np.cumsum(sizes) - sizes
        first, second = np.hstack(
            [enumerate_pairs(n) + offset for n, offset in zip(sizes, starts, strict=True)]
        )
        counts = np.array([enumerate_pairs(n).shape[1] * len(self.relations) for n in sizes])[
            :, None
        ]
        columns = np.arange(counts.max())
        return first, second, np.where(columns < counts, counts.cumsum(0) - counts + columns, -1)

    def _deduplicate_pairs(
        self, leaves: Indices, first: Indices, second: Indices, choices: Indices
    ) -> tuple[Indices, Indices, Indices]:
        """Return the layout with the constant pairs shared, which is valid in the first step."""
        R, pairs = len(self.relations), leaves[first] * (leaves.max() + 1) + leaves[second]
        _, kept, moved = np.unique(pairs, return_index=True, return_inverse=True)
        shared = moved[choices // R] * R + choices % R
        return first[kept], second[kept], np.where(choices < 0, -1, shared)

    def _find_gold_choices(self, node: Operation, pool: list[Tree]) -> list[int]:
        lefts, rights = (
            [k for k, t in enumerate(pool) if t == side] for side in (node.left, node.right)
        )
        choices = set()
        for left, right in product(lefts, rights):
            i, j = sorted((left, right))
            pair = i * len(pool) - i * (i - 1) // 2 + j - i
            if (
                relation := (node.operator, left > right and node.operator not in "+*")
            ) in self.relations:
                choices.add(pair * len(self.relations) + self.relations.index(relation))
        return sorted(choices)

    def _apply_choice(self, choice: int, pool: list[Tree]) -> Tree:
        pair, relation = divmod(choice, len(self.relations))
        (operator, swap), (i, j) = self.relations[relation], enumerate_pairs(len(pool))[:, pair]
        return (
            Operation(operator, pool[j], pool[i]) if swap else Operation(operator, pool[i], pool[j])
        )


def _evaluate_tree(tree: Tree) -> Fraction | float:
    try:
        return values_of(tree)[0]
    except ExpressionError:
        return nan  # every comparison is false, so no choice is masked


def _build_growth_indices(
    sizes: list[int], continues: list[bool]
) -> tuple[Indices, Indices, Indices]:
    """Return the kept rows, their problems and the output order, for `grow_pools`."""
    kept = np.flatnonzero(np.repeat(continues, sizes))
    problems = np.arange(sum(continues))
    owners = np.repeat(problems, np.array(sizes)[continues])
    return kept, owners, np.concatenate([owners, problems]).argsort(kind="stable")


@dataclass(frozen=True, kw_only=True)
class DeductReasoner(NeuralMethod):
    MODEL: ClassVar[type[EncoderDecoder]] = DeductModel

    loss: str = "margin"
    """`margin`, the paper's best score minus the gold's, or `softmax` over a step's choices."""
    constants: int = 8
    """The number of constants, by frequency. A step's cost is quadratic in the pool size."""
    step_dropout: float = 0.1
    no_negatives: bool = False
    """If true, decoding masks negative differences: the paper's constraint on SVAMP."""

    encoder: str = "hfl/chinese-roberta-wwm-ext"
    layers: int = 0
    hidden_size: int = 768
    dropout: float = 0.1
    epochs: int = 100
    batch_size: int = 30
    optimizer: str = "adamw"
    encoder_lr: float = 2e-5
    decoder_lr: float = 2e-5
    weight_decay: float = 0.01
    schedule: str = "linear"
    clip_norm: float = 1.0
    beam: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name("loss", self.loss, ("margin", "softmax"))
        require(self, "constants", least=1)
        require(self, "step_dropout", least=0, below=1)
        if self.beam > 1:
            raise UserError(f"deduct decodes greedily, so beam must be 1, not {self.beam}.")

    def check_data(self, train: Sequence[Example]) -> None:
        unknown_count = sum(
            example.tree is not None and bool(unknowns(example.tree)) for example in train
        )
        if unknown_count > len(train) / 100:  # a few odd records are left out and counted
            raise UserError(
                f"deduct has no unknowns, and {unknown_count} of {len(train)} training problems "
                "need them. gts, graph2tree, seq2seq, bert2tree, mathsolver and scl can write "
                "equations."
            )

    def symbols_of(self, train: Sequence[Example]) -> Symbols:
        return Symbols.of(train, min(self.constants, self.max_constants or self.constants))
