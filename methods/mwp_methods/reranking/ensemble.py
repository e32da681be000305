"""Ensembles: training of the members, in parallel where possible, and weighted voting."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import exp
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mwp_harness import Context, Problem
from mwp_harness.toolkit import Report, Tree, group_by_value, to_infix, write_json
from mwp_methods.decoders.base import EncoderDecoder
from mwp_methods.reranking.reranker import AnswerValues, Judge
from mwp_methods.training.distributed import Machine
from mwp_methods.training.model import Found
from mwp_methods.training.solver import ModelSolver


class Member(NamedTuple):
    """One model of an ensemble, with its reranker."""

    model: EncoderDecoder
    judge: Judge


def member_folder(model_dir: Path, index: int) -> Path:
    """Return the directory in which `train_members` saves the member at `index`."""
    return model_dir / f"member{index + 1}" if index else model_dir


def train_members(
    count: int, machine: Machine, context: Context, train: Callable[[str, Machine, Context], None]
) -> None:
    """Call `train(stage_name, machine, context)` with each member's seed and directory.

    If the world size divides `count`, each process trains its members without communication.
    Otherwise every member is trained data-parallel.
    """
    is_member_parallel, report = count % machine.world_size == 0, context.report
    names = [Panel.get_stage_name(index) for index in range(count)]
    report_paths = [context.checkpoint_dir / f"{name}.report.json" for name in names]
    local_indices = machine.get_shard(range(count)) if is_member_parallel else range(count)
    if context.plan:  # the time estimate must not count the members of other processes
        remote_names = set(names) - {names[index] for index in local_indices}
        stages = {k: steps for k, steps in context.plan.stages.items() if k not in remote_names}
        context = replace(context, plan=replace(context.plan, stages=stages))
    for index in local_indices:
        other_seed = int(np.random.SeedSequence([context.seed, index]).generate_state(1)[0])
        directory, seed = member_folder(context.model_dir, index), other_seed if index else None
        member_report = Report(notes=report.notes)
        member_context = replace(
            context, model_dir=directory, seed=seed or context.seed, report=member_report
        )
        train(
            names[index],
            machine.as_single_process() if is_member_parallel else machine,
            member_context,
        )
        report.earlier_seconds += member_context.report.earlier_seconds
        report.encoder, report.notes = (
            member_context.report.encoder,
            report.notes | member_context.report.notes,
        )
        if is_member_parallel or machine.rank == 0:
            write_json(
                report_paths[index],
                [
                    member_context.report.curve,
                    member_context.report.parameters,
                    member_context.report.notes,
                ],
            )
    machine.wait_for_all_processes()
    report.hardware |= machine.describe()
    if machine.rank == 0:
        for curve, parameters, notes in (json.loads(path.read_bytes()) for path in report_paths):
            report.curve += curve
            report.parameters = parameters and parameters + (report.parameters or 0)
            report.notes |= notes


class Panel(ModelSolver):
    """An ensemble. Each tree of each member's beam votes for its value, by its reranked score."""

    def __init__(self, members: Sequence[Member], beam: int, judge_weight: float) -> None:
        super().__init__(members[0].model, beam)
        self.members, self.judge_weight = members, judge_weight

    @staticmethod
    def get_stage_name(index: int) -> str:
        """Return the name under which `train_members` trains the member at `index`."""
        return f"train{index + 1}" if index else "train"

    def __call__(self, problems: Sequence[Problem]) -> list[str]:
        best = [ranked[0] for ranked in self._rank_predictions(problems)]
        self.confidences |= {p.id: exp(b[1]) for p, b in zip(problems, best, strict=True)}
        return [prediction for prediction, _ in best]

    def candidates(self, problem: Problem) -> list[tuple[str, float]]:
        return self._rank_predictions([problem])[0]

    def _rank_predictions(self, problems: Sequence[Problem]) -> list[list[tuple[str, float]]]:
        beams = [ModelSolver(member.model, self.beam).beams(problems) for member in self.members]
        rerankers = [member.judge for member in self.members]
        return [
            [
                (to_infix(hypothesis.tree, problem.fractions), hypothesis.log_probability)
                for hypothesis in rank_by_value(member_beams, rerankers, problem, self.judge_weight)
            ]
            for problem, *member_beams in zip(problems, *beams, strict=True)
        ]


def rank_by_value(
    beams: Sequence[Sequence[Found]], rerankers: Sequence[Judge], problem: Problem, weight: float
) -> list[Found]:
    """Return each value's most probable tree with the log of its vote fraction, best first."""
    scores: list[tuple[AnswerValues, Tree, float]] = []
    for beam, reranker in zip(beams, rerankers, strict=True):
        reranked = reranker([hypothesis.tree for hypothesis in beam], problem)
        for hypothesis, (values, log_odds) in zip(beam, reranked, strict=True):
            if values:
                scores.append(
                    (values, hypothesis.tree, hypothesis.log_probability + weight * log_odds)
                )
    if not scores:
        return list(beams[0][:1])
    scores.sort(key=lambda entry: -entry[2])
    total = np.logaddexp.reduce([score for *_, score in scores])
    ranked = [
        Found(
            scores[group[0]][1],
            min(0.0, float(np.logaddexp.reduce([scores[k][2] for k in group]) - total)),
        )
        for group in group_by_value([values for values, *_ in scores])
    ]
    return sorted(ranked, key=lambda hypothesis: -hypothesis.log_probability)
