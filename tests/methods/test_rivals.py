"""Graph2Tree, DeductReasoner and Seq2Seq, each against a reference implementation."""

from itertools import combinations_with_replacement

import pytest
import torch
from torch.nn.functional import layer_norm
from torch.testing import assert_close

from mwp_harness.expressions.tree import Number, Operation, Slot, fill_slots, size
from mwp_harness.problems.english import split_words
from mwp_harness.problems.languages import ENGLISH
from mwp_harness.toolkit import ExpressionError, values_of
from mwp_methods.decoders.symbols import Place
from mwp_methods.encoders.base import Text
from mwp_methods.graph2tree import build_graph_edges
from support import example, models


@pytest.fixture
def mixed(demo):
    return demo.train[:15] + models.REPEATS + [example("有2个和3个", "(2+3)*(2+3)", "25")]


def assert_same_with_gradients(fast, reference, module):
    assert_close(fast, reference, atol=1e-4, rtol=1e-4)
    assert_close(
        *(models.compute_gradients(loss, module) for loss in (fast, reference)),
        atol=1e-4,
        rtol=1e-3,
    )


def test_comparison_and_cell_graph_edges():
    #            0  1  2  3  4  5  6  7  8  9 10 11
    text = Text([7, 0, 8, 0, 9, 9, 9, 0, 5, 6, 8, 1], [1, 3, 7])
    edges = {
        tuple(edge) for edge in build_graph_edges(text, [5, 2, 5]).tolist() if edge[1] != edge[2]
    }
    assert {(i, j) for graph, i, j in edges if graph == 0} == {(1, 3), (7, 3), (1, 7), (7, 1)}
    cell = {(i, j) for graph, i, j in edges if graph == 1}
    joined = {
        (1, 0),
        (1, 2),
        (1, 4),
        (3, 0),
        (3, 2),
        (3, 4),
        (3, 6),
        (7, 4),
        (7, 6),
        (7, 8),
        (7, 9),
        (7, 10),
        (4, 6),
        (2, 10),
    }
    assert cell == joined | {(j, i) for i, j in joined}


def test_unknown_words_are_joined_only_if_equal(mixed):
    model = models.build_stage(models.build_settings("graph2tree"), mixed).model
    problem = ENGLISH.read("a", "Of 3 figs and 4 limes, 2 figs rot today or so.", split_words)
    (item,) = model.read([problem])
    figs, limes, figs_again = (position + 1 for position in item.text.positions)
    assert item.text.ids[figs] == item.text.ids[limes]
    edges = item.extra.tolist()
    assert [1, figs, figs_again] in edges
    assert [1, figs, limes] not in edges


def test_graph_block_matches_reference(mixed):
    stage = models.build_stage(models.build_settings("graph2tree"), mixed).eval()
    model, block, size = stage.model, stage.model.graph_block, 48

    def compute_reference(item):
        X, heads = model.encoder([item.text]).states[0], []
        for head in range(4):
            A = torch.eye(len(X))
            for graph, i, j in item.extra.tolist():
                A[i, j] = max(A[i, j], graph == head // 2)
            rows, W1 = slice(head % 2 * size, (head % 2 + 1) * size), block.W1[head // 2]
            hidden = (A @ X @ W1.weight[rows].T + W1.bias[rows]).relu()
            heads.append(A @ hidden @ block.W2[head].weight.T)
        Y = block.norm(torch.cat(heads, 1) + block.b2) + X
        return Y + block.feed_forward[3](block.feed_forward[0](Y).relu())

    encoding = model.encode(stage.items)
    fast, slow = (
        encoding.states[encoding.mask],
        torch.cat([compute_reference(item) for item in stage.items]),
    )
    assert_close(fast, slow, atol=1e-5, rtol=1e-4)
    assert_same_with_gradients(fast.sin().mean(), slow.sin().mean(), stage)


class ReferenceDeduction:
    """One problem, one pair and one relation at a time."""

    def __init__(self, model, item, problem):
        self.model, states = model, model.encode([item]).states[0]
        self.pool = [*model.constants, *states[item.text.positions]]
        self.trees = [*map(Number, [*model.symbols.constants, *problem.values])]

    def enumerate_choices(self):
        model, q, size = self.model, self.pool, len(self.pool[0])
        maps = model.of_first, model.of_second, model.of_product
        weights = torch.cat([linear.weight for linear in maps], 1).split(size)
        blocks = model.relation_blocks
        for i, j in combinations_with_replacement(range(len(q)), 2):
            for r, (operator, swap) in enumerate(model.relations):
                mapped = (
                    weights[r] @ torch.cat([q[i], q[j], q[i] * q[j]])
                    + model.of_first.bias.split(size)[r]
                )
                e = layer_norm(mapped.relu(), [size], blocks.gain[r], blocks.shift[r])
                scores = (model.w(e) + model.stop(e) + model.s(q[i]) + model.s(q[j])).flatten()
                yield (operator, *((j, i) if swap else (i, j))), e, scores

    def build_tree(self, choice):
        return Operation(choice[0], self.trees[choice[1]], self.trees[choice[2]])

    def apply_step(self, tree, e):
        self.pool = [*(self.model.rationaliser(q, e) for q in self.pool), e]
        self.trees.append(tree)

    def loss(self, node, combine, is_root=True):
        if node in self.trees:
            return 0
        below = self.loss(node.left, combine, False) + self.loss(node.right, combine, False)
        choices, flipped = (
            list(self.enumerate_choices()),
            Operation(node.operator, node.right, node.left),
        )
        same = (node, flipped) if node.operator in "+*" else (node,)
        # An entry with itself is one choice, though a reversed relation would give the same.
        gold = {
            choice: (e, scores)
            for choice, e, scores in reversed(choices)
            if self.build_tree(choice) in same
        }
        self.apply_step(node, torch.stack([e for e, _ in gold.values()]).mean(0))
        every = torch.cat([scores for _, _, scores in choices])
        return (
            below
            + combine(every, 0)
            - combine(torch.stack([s[int(is_root)] for _, s in gold.values()]), 0)
        )

    def decode(self, allowed=lambda tree: True):
        for step in range(1, 99):
            choices = (
                candidate
                for candidate in self.enumerate_choices()
                if allowed(self.build_tree(candidate[0]))
            )
            choice, e, scores = max(choices, key=lambda candidate: candidate[2].max())
            self.apply_step(tree := self.build_tree(choice), e)
            if scores.argmax() or max(size(tree), 2 * step + 1) >= self.model.symbols.max_size:
                break
        return tree


@pytest.mark.parametrize(
    ("loss", "combine"), [("margin", torch.amax), ("softmax", torch.logsumexp)]
)
def test_batched_deduction_matches_reference(mixed, loss, combine):
    mixed = mixed[:2] + mixed[6:12:2] + mixed[-2:]
    stage = models.build_stage(
        models.build_settings("deduct", loss=loss, hidden_size=12), mixed
    ).eval()
    model, pairs = stage.model, list(zip(stage.items, mixed, strict=True))
    assert len(stage.items[-1].target) == 2  # a repeated subtree is built once
    reference = sum(
        ReferenceDeduction(model, item, e.problem).loss(e.tree, combine) for item, e in pairs
    )
    assert_same_with_gradients(model.loss(stage.items), reference, stage)
    with torch.no_grad():
        model.stop[2].bias[0] += 0.2  # so that some go on
        actual = [
            fill_slots(f[0].tree, e.problem.values)
            for f, e in zip(model.decode(stage.items, 1, False), mixed, strict=True)
        ]
        assert actual == [ReferenceDeduction(model, item, e.problem).decode() for item, e in pairs]


def is_non_negative(tree):
    try:
        return values_of(tree)[0] >= 0
    except ExpressionError:
        return True


def build_subtraction_example(had, first, second):
    text = f"有{had}个，用了{first}个，又用了{second}个"
    return example(text, f"{had}-{first}-{second}", str(had - first - second))


def test_no_negatives_selects_best_non_negative_step():
    settings = models.build_settings("deduct", epochs=30, no_negatives=True)
    model = settings.fit(
        [build_subtraction_example(n, 3, 4) for n in range(8, 16)], [], models.build_context()
    ).model
    examples = [
        build_subtraction_example(*numbers)
        for numbers in ((9, 2, 3), (5, 2, 3), (2, 5, 1), (6, 5, 4))
    ]
    problems = [record.problem for record in examples]
    with torch.no_grad():
        items = model.read(problems)
        reference = [
            [
                ReferenceDeduction(model, *pair).decode(rule)
                for pair in zip(items, problems, strict=True)
            ]
            for rule in (lambda tree: True, is_non_negative)
        ]
        pairs = zip(model.decode(items, 1, False), problems, strict=True)
        assert [fill_slots(best.tree, problem.values) for (best,), problem in pairs] == reference[1]
    assert [values_of(tree) for tree in reference[0]] == [[4], [0], [-4], [-3]]
    assert reference[1][:2] == reference[0][:2]


def score_reference_step(model, item, prefix):
    """The probability of each value after a prefix, and how the tree must still grow."""
    symbols, encoding = model.symbols, model.encode([item])
    state, states, pending = (
        model.build_initial_state(encoding.root),
        encoding.states[0],
        [Place.ROOT],
    )
    for symbol in (model.vocabulary_size, *prefix):
        output, state = model.lstm(model.embedding(torch.tensor([[symbol]])), state)
        if symbol != model.vocabulary_size:
            node_type = pending.pop()
            pending += (
                [symbols.place_under(symbol, node_type)] * 2
                if symbol < len(symbols.operators)
                else []
            )
    if not pending:
        return {}
    context = (states @ model.W_a(output[0, 0]) / states.shape[1] ** 0.5).softmax(0) @ states
    logits = model.W_s(model.W_c(torch.cat([output[0, 0], context])).tanh())
    growth = [
        symbols.growth((*symbols.fixed, *[Slot(0)] * 20)[w], pending[-1])
        for w in range(model.vocabulary_size)
    ]
    allowed = [
        w
        for w in range(model.vocabulary_size)
        if item.canonical_ids[w] >= 0 and growth[w] is not None
    ]
    probs = dict(zip(allowed, logits[allowed].softmax(0), strict=True))
    return {
        w: (sum(p for k, p in probs.items() if item.canonical_ids[k] == w).log(), growth[w])
        for w in allowed
        if item.canonical_ids[w] == w
    }


@pytest.mark.parametrize("width", [1, 3])
def test_batched_seq2seq_matches_reference(mixed, width):
    stage = models.build_stage(models.build_settings("seq2seq"), mixed[10:] + models.SYSTEMS).eval()
    model, items = stage.model, stage.items
    reference = -sum(
        score_reference_step(model, i, i.target[:k])[s][0]
        for i in items
        for k, s in enumerate(i.target)
    )
    assert_same_with_gradients(model.loss(items), reference, stage)

    def run_reference_search(item):
        beam = [(0.0, (), 1)]
        while len(beam[0][1]) < beam[0][2]:
            candidates = [candidate for candidate in beam if len(candidate[1]) == candidate[2]]
            for score, prefix, min_size in beam:
                for symbol, (log_prob, growth) in score_reference_step(model, item, prefix).items():
                    candidates.append(
                        (score + float(log_prob), (*prefix, symbol), min_size + growth)
                    )
            beam = sorted((o for o in candidates if o[2] <= model.symbols.max_size), reverse=True)[
                :width
            ]
        return model.symbols.tree(beam[0][1]), pytest.approx(beam[0][0], abs=1e-4)

    with torch.no_grad():
        assert [actual[0][:2] for actual in model.decode(items, width, False)] == [
            *map(run_reference_search, items)
        ]


@pytest.mark.parametrize("encoder", ["gru", "tiny"])
@pytest.mark.parametrize("name", ["graph2tree", "deduct", "seq2seq"])
@torch.no_grad()
def test_decoding_is_independent_of_batch(mixed, name, encoder):
    settings = models.build_settings(name, encoder=encoder)
    model = models.build_stage(settings, mixed).model.eval()
    long = example("".join(f"商店又运来{n}个球" for n in range(11, 19)), "11", "11")
    items = model.read([mixed[0].problem, long.problem])
    alone, batched = (model.decode(items[:n], settings.beam, False)[0][0] for n in (1, 2))
    assert alone[:2] == (batched.tree, pytest.approx(batched.log_probability, abs=1e-5))
