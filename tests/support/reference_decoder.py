"""The decoder as its paper writes it, one node at a time: the reference for the fast paths."""

from math import inf, log

import torch

from mwp_methods.decoders.symbols import Place


def apply_gate(module, *parts):
    value, gate = module.linear(torch.cat(parts)).chunk(2)
    return torch.tanh(value) * torch.sigmoid(gate)


def compute_additive_score(module, query, keys):
    return module.v(torch.tanh(module.query(query) + keys))[:, 0]


class ReferenceDecoder:
    """For one problem, without dropout."""

    def __init__(self, model, item):
        self.d, self.symbols, self.canonical_ids = (
            model.decoder,
            model.decoder.symbols,
            item.canonical_ids,
        )
        self.operators = len(self.symbols.operators)
        encoding = model.encode([item])
        self.h, self.root = encoding.states[0], encoding.root[0]
        self.e = torch.cat([self.d.fixed_leaves, self.h[item.text.positions]])
        self.h_keys, self.e_keys = self.d.attention.key(self.h), self.d.leaf_score.key(self.e)

    def get_growth(self, symbol, node_type):
        shared = symbol < len(self.symbols.fixed)
        return self.symbols.growth(self.symbols.fixed[symbol] if shared else None, node_type)

    def score_node(self, u, t_left, node_type):
        d = self.d
        q = apply_gate(d.Gate_L, u) if t_left is None else apply_gate(d.Gate_R, t_left, u)
        c = compute_additive_score(d.attention, q, self.h_keys).softmax(0) @ self.h
        z = torch.cat([q, c])
        logits = torch.cat(
            [d.operator_score(z), compute_additive_score(d.leaf_score, z, self.e_keys)]
        )
        is_masked = torch.tensor(
            [self.get_growth(s, node_type) is None for s in range(len(logits))]
        )
        return q, c, logits.masked_fill(is_masked, -inf).softmax(0)

    def find_equal_symbols(self, symbol):
        return [
            other for other, canonical_id in enumerate(self.canonical_ids) if canonical_id == symbol
        ]

    def get_leaf_vector(self, symbol):
        return self.e[[other - self.operators for other in self.find_equal_symbols(symbol)]].mean(0)

    def compute_child_seeds(self, operator, q, c):
        return apply_gate(self.d.Gate_G, q, c, self.d.Emb.weight[operator]).chunk(2)

    def merge_subtrees(self, operator, left, right):
        return apply_gate(self.d.Gate_M, self.d.Emb.weight[operator], left, right)

    def compute_nll(self, tree):
        symbols, losses = iter(tree), []

        def visit_node(u, t_left, node_type):
            q, c, p = self.score_node(u, t_left, node_type)
            symbol = next(symbols)
            losses.append(-p[self.find_equal_symbols(symbol)].sum().log())
            if symbol >= self.operators:
                return self.get_leaf_vector(symbol)
            u_left, u_right = self.compute_child_seeds(symbol, q, c)
            child_type = self.symbols.place_under(symbol, node_type)
            left = visit_node(u_left, None, child_type)
            return self.merge_subtrees(symbol, left, visit_node(u_right, left, child_type))

        visit_node(self.root, None, Place.ROOT)
        return sum(losses)

    def run_beam_search(self, width):
        """The best tree and its score. A hypothesis: score, symbols, minimum size, goal, stack."""
        beam = [(0.0, (), 1, (self.root, None, Place.ROOT), ())]
        while beam[0][3] is not None:
            candidates = [hypothesis for hypothesis in beam if hypothesis[3] is None]
            for hypothesis in beam:
                if hypothesis[3] is not None:
                    candidates += self._expand_hypothesis(*hypothesis, width)
            beam = sorted(candidates, key=lambda hypothesis: -hypothesis[0])[:width]
        return beam[0][1], beam[0][0]

    def _expand_hypothesis(self, score, symbols, size, goal, stack, width):
        q, c, p = self.score_node(*goal)
        p, choices = p.tolist(), []
        for symbol in set(self.canonical_ids):
            growth = self.get_growth(symbol, goal[2])
            if growth is not None and size + growth <= self.symbols.max_size:
                total = sum(p[other] for other in self.find_equal_symbols(symbol))
                choices.append((log(max(total, 1e-37)), symbol, growth))
        for log_p, symbol, growth in sorted(choices, reverse=True)[:width]:
            after = self._advance_stack(symbol, q, c, goal[2], stack)
            yield score + log_p, (*symbols, symbol), size + growth, *after

    def _advance_stack(self, symbol, q, c, node_type, stack):
        if symbol < self.operators:
            u_left, u_right = self.compute_child_seeds(symbol, q, c)
            child_type = self.symbols.place_under(symbol, node_type)
            return (u_left, None, child_type), (*stack, (symbol, u_right, child_type, None))
        t = self.get_leaf_vector(symbol)
        while stack:
            (operator, u_right, child_type, left), stack = stack[-1], stack[:-1]
            if left is None:
                return (u_right, t, child_type), (*stack, (operator, u_right, child_type, t))
            t = self.merge_subtrees(operator, left, t)
        return None, ()
