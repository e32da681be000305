"""MathSolver: template-based contrastive distillation pretraining (Qin et al.).

Equation numbers are the paper's.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize
from torch.nn.utils.rnn import pad_sequence

from mwp_harness import Context, Example, Solver, UserError
from mwp_harness.toolkit import (
    EARLIER_HARDWARE,
    FINISHED_RUN,
    MODEL_DIR,
    fingerprint,
    read_run,
    require,
    write_text,
)
from mwp_methods import (
    Encoder,
    Encoding,
    Group,
    Machine,
    ModelSolver,
    Padded,
    Stage,
    Store,
    Supervised,
    Text,
    Training,
    TreeMethod,
    fast_kernels,
    full_precision,
    indices,
    inference_batches,
    name_states,
)
from mwp_methods.bert2tree import BERT2Tree

TITLE = "MathSolver"
VERSION = 1
CITATION = """@article{qin2023template,
  author = {Qin, Jinghui and Yang, Zhicheng and Chen, Jiaqi and Liang, Xiaodan and Lin, Liang},
  title = {Template-Based Contrastive Distillation Pretraining for Math Word Problem Solving},
  journal = {IEEE Transactions on Neural Networks and Learning Systems},
  year = {2023},
}"""


@dataclass(frozen=True, kw_only=True)
class MathSolver(BERT2Tree):
    teacher: str = field(default="", metadata=FINISHED_RUN)
    """A finished BERT2Tree or GTS run on the same problems. If empty, one is trained first."""
    scl_weight: float = 1.0
    tcl_weight: float = 1.0
    sr_weight: float = 1.0
    temperature: float = 0.07
    momentum: float = 0.999
    key_dropout: float = 0.2
    queue_size: int = 0
    """The length of the momentum queue; 0 is the size of the training set."""
    pretrain_epochs: int = 10
    pretrain_batch_size: int = 8
    pretrain_lr: float = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "scl_weight tcl_weight sr_weight queue_size pretrain_lr", least=0)
        require(self, "pretrain_epochs pretrain_batch_size", least=1)
        require(self, "momentum key_dropout", least=0, below=1)
        require(self, "temperature", least=1e-4)
        if self.rank_tokens:
            raise UserError("mathsolver does not support rank_tokens=true. Use bert2tree or scl.")
        if self.queue_size:  # the queue must fit the current batch's keys
            require(self, "queue_size", least=self.pretrain_batch_size)

    @fast_kernels()
    def fit(
        self, train: Sequence[Example], valid: Sequence[Example], context: Context
    ) -> Solver | Mapping[str, Solver]:
        machine = self.machine(context)
        model = self.build_model(train, context)
        if self.scl_weight or self.tcl_weight or self.sr_weight:
            self.pretrain(model.encoder, train, valid, context, machine)
        self.train_and_save(Supervised(model, train, valid, self, machine), train, context)
        return ModelSolver(model, self.beam)

    def plan_stages(self, train: Sequence[Example], context: Context) -> dict[str, int]:
        fine_tuning = super().plan_stages(train, context)
        stages = {}
        if (self.tcl_weight or self.sr_weight) and not self.teacher:
            stages["teacher"] = fine_tuning["train"]
        if self.scl_weight or self.tcl_weight or self.sr_weight:
            stages["pretrain"] = self._get_pretraining_settings().count_steps(len(train))
        return stages | fine_tuning

    def _get_pretraining_settings(self) -> Self:
        return replace(self, epochs=self.pretrain_epochs, batch_size=self.pretrain_batch_size)

    def pretrain(
        self,
        student: Encoder,
        train: Sequence[Example],
        valid: Sequence[Example],
        context: Context,
        machine: Machine,
    ) -> None:
        teacher = None
        if self.tcl_weight or self.sr_weight:
            if self.teacher:
                teacher = self._load_teacher(student, train, context, machine)
            else:
                self._check_teacher_unchanged("trained in this run", context, machine)
                model = self.build_model(train, context)
                stage = Supervised(model, train, valid, self, machine)
                Training("teacher", stage, self, context).run()
                teacher = model.encoder
        settings = self._get_pretraining_settings()
        Training("pretrain", TCDP(student, teacher, train, self, machine), settings, context).run()

    def _load_teacher(
        self, student: Encoder, train: Sequence[Example], context: Context, machine: Machine
    ) -> Encoder:
        """Return the encoder of the run `self.teacher`. Raise `UserError` if it is incompatible."""
        run = read_run(self.teacher)
        record = run.record
        if record.method not in ("bert2tree", "gts"):
            raise UserError(f"The teacher {run.folder} is not a run of bert2tree or gts.")
        if record.settings.get("rank_tokens"):
            raise UserError(f"The teacher {run.folder} has rank_tokens=true; the student does not.")
        if record.train_hash != fingerprint(train):  # it might have seen our test problems
            raise UserError(f"The teacher {run.folder} was trained on other problems.")
        shared = {setting.name for setting in fields(TreeMethod)}
        method = TreeMethod(**{k: v for k, v in record.settings.items() if k in shared})
        teacher = method.load_model(run.folder / MODEL_DIR, "cpu")[0].encoder
        problems = [example.problem for example in train]
        if teacher.size != student.size or teacher.read(problems) != student.read(problems):
            raise UserError(
                f"The teacher {run.folder} differs from the student in width or vocabulary."
            )
        if method.cache_frozen and self.cache_frozen:  # the student's cache serves both
            for key in ("encoder", "frozen_layers"):
                if getattr(method, key) != getattr(self, key):
                    raise UserError(f"The teacher {run.folder} differs from the student in {key}.")
        identity = f"{record.method}, recipe {record.recipe}, seed {record.seed}"
        self._check_teacher_unchanged(identity, context, machine)
        context.report.notes["teacher"] = identity
        context.report.notes["teacher_command"] = record.command
        context.report.earlier_seconds += record.seconds.train or 0
        for hardware in (*record.notes.get(EARLIER_HARDWARE, []), record.hardware):
            machine.record_previous_hardware(hardware, context.report)
        return teacher

    def _check_teacher_unchanged(self, identity: str, context: Context, machine: Machine) -> None:
        """Raise `UserError` if a resumed run has another teacher. Its directory may have moved."""
        identity_path = context.checkpoint_dir / "teacher.txt"
        if (
            identity_path.exists()
            and (previous := identity_path.read_text("utf-8", "replace")) != identity
        ):
            raise UserError(
                f"--set teacher changed: it was {previous!r}; it is {identity!r}. "
                f"If it did not, {identity_path} is corrupt: delete it."
            )
        if machine.rank == 0:
            write_text(identity_path, identity)


def compute_problem_vectors(encoding: Encoding, aug: float = 0.0) -> Tensor:
    """s: the mean of the real last-layer states, under dropout `aug`, at unit length."""
    return normalize(dropout(encoding.mean_state(), aug), dim=-1)


def compute_last_states(encoder: Encoder, texts: Sequence[Text]) -> list[Tensor]:
    return encoder.states_by_text(texts, lambda batch: encoder(batch).states)


def compute_contrastive_loss(
    s: Tensor, templates: Tensor, queue: "Queue", temperature: float
) -> Tensor:
    """Con(s, Q) for each problem: L_scl (3) on the momentum queue, L_tcl (4) on the teacher's."""
    with full_precision(s.device):
        logits = (s / temperature) @ queue.keys.T
    positive = templates.unsqueeze(1) == queue.templates
    return logits.logsumexp(1) - (logits * positive).sum(1) / positive.sum(1)


def compute_retention_loss(student: Encoding, teacher: Encoding) -> Tensor:
    """L_sr (5), summed over the real tokens. The paper also sums over the width; we average."""
    squares = (student.states - teacher.states).square().mean(-1)
    return (squares * student.mask).sum()


@torch.no_grad()
def update_momentum_encoder(momentum_encoder: nn.Module, student: nn.Module, beta: float) -> None:
    """f^m = β f^m + (1 - β) f^s."""
    torch._foreach_lerp_([*momentum_encoder.parameters()], [*student.parameters()], 1 - beta)


class Queue(nn.Module):
    """A FIFO ring buffer of keys and their template ids."""

    keys: Tensor
    templates: Tensor
    oldest: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(length, width))
        self.register_buffer("templates", torch.full((length,), -1))
        self.register_buffer("oldest", torch.tensor(0))

    def push(self, keys: Tensor, templates: Tensor) -> None:
        keys, templates = keys[-len(self.keys) :], templates[-len(self.keys) :]
        rows = (self.oldest + torch.arange(len(keys), device=keys.device)) % len(self.keys)
        self.keys[rows], self.templates[rows] = keys, templates
        self.oldest.add_(len(keys)).remainder_(len(self.keys))


class TCDP(Stage):
    """Algorithm 1. A loss with weight 0 skips its forward pass and its queue."""

    templates: Tensor

    def __init__(
        self,
        student: Encoder,
        teacher: Encoder | None,
        train: Sequence[Example],
        method: MathSolver,
        machine: Machine,
    ) -> None:
        super().__init__()
        self.student, self.method, self.machine = student, method, machine
        self.texts = student.read([example.problem for example in train])
        self.lengths = [len(text.ids) for text in self.texts]
        template_ids: dict[str, int] = {}
        templates = [
            template_ids.setdefault(example.template, len(template_ids)) for example in train
        ]
        self.register_buffer("templates", torch.tensor(templates), persistent=False)
        # In a list, so that the frozen teacher is no submodule, and not in checkpoints.
        self._teachers = [] if teacher is None else [teacher.to(machine.device).eval()]
        if method.scl_weight:
            self.momentum_encoder = copy.deepcopy(student).eval().requires_grad_(False)
            self.Q_m = Queue(min(method.queue_size or len(train), len(train)), student.size)
        if method.tcl_weight:
            self.Q_t = Queue(len(train), student.size)

    def train(self, mode: bool = True) -> Self:
        self.student.train(mode)  # the only noise on a key is `aug`
        return self

    def parameter_groups(self) -> list[Group]:
        return [
            Group([*self.student.parameters()], self.method.pretrain_lr, self.student.pretrained)
        ]

    def precompute(self, store: Store) -> None:
        self.texts = self.student.precompute(self.texts, store)
        for teacher in self._teachers:
            name = name_states(teacher.state_dict().values(), (text.ids for text in self.texts))
            self.teacher_states = store(
                name, self.texts, self.lengths, partial(compute_last_states, teacher)
            )

    def load_teacher_encoding(self, problems: Sequence[int]) -> Encoding:
        """Return the cached teacher states of the `problems`, which are indices."""
        stored = [self.teacher_states[index] for index in problems]
        states = pad_sequence(stored[0].load_batch(stored), batch_first=True)
        lengths = torch.tensor([self.lengths[index] for index in problems])
        mask = torch.arange(states.shape[1]) < lengths.unsqueeze(1)
        states = states.to(self.machine.device)
        return Encoding(states, mask.to(states.device), root=states[:, 0])

    def start(self) -> None:
        if self.method.scl_weight:
            # In a fixed shuffled order, or the oldest keys would all be of short texts.
            order = torch.randperm(len(self.texts), generator=torch.Generator().manual_seed(0))
            self._fill_queue(
                self.Q_m,
                order[: len(self.Q_m.keys)].tolist(),
                lambda problems: self._compute_momentum_keys(
                    [self.texts[index] for index in problems]
                ),
            )
        if self.method.tcl_weight:
            all_indices = list(range(len(self.texts)))
            self._fill_queue(
                self.Q_t,
                all_indices,
                lambda problems: compute_problem_vectors(self.load_teacher_encoding(problems)),
            )

    def losses(self, batch: list[int]) -> Iterator[Tensor]:
        method, shard = self.method, list(self.machine.get_shard(batch))
        is_first_micro_batch = self.machine.micro_batch.index == 0
        texts = self.student.pad([self.texts[index] for index in shard])
        templates = self.templates[indices(shard, self.machine.device)]
        student = self.student(texts)
        s = compute_problem_vectors(student)
        terms = []
        if method.scl_weight:
            if is_first_micro_batch:
                self._enqueue_keys(batch, texts, templates)
            L_scl = compute_contrastive_loss(
                s, templates, self.Q_m, method.temperature
            ).sum() / len(batch)
            terms.append(method.scl_weight * L_scl)
        if method.tcl_weight:
            L_tcl = compute_contrastive_loss(
                s, templates, self.Q_t, method.temperature
            ).sum() / len(batch)
            terms.append(method.tcl_weight * L_tcl)
        if method.sr_weight:
            tokens = sum(self.lengths[index] for index in batch)
            L_sr = compute_retention_loss(student, self.load_teacher_encoding(shard)) / tokens
            terms.append(method.sr_weight * L_sr)
        yield torch.stack(terms).sum()
        if method.scl_weight and is_first_micro_batch:
            update_momentum_encoder(self.momentum_encoder, self.student, method.momentum)

    def _enqueue_keys(self, batch: list[int], texts: Padded, templates: Tensor) -> None:
        """Push the keys of the entire `batch`, so that each problem's own key is a positive.

        `texts` and `templates` are those of the first micro-batch, and are already on the device.
        """
        if len(templates) == len(batch):
            self.Q_m.push(self._compute_momentum_keys(texts), templates)
            return
        with self.machine.select_micro_batch(None):
            shard = [self.texts[index] for index in self.machine.get_shard(batch)]
            size = len(templates)
            keys = [
                self._compute_momentum_keys(shard[i : i + size]) for i in range(0, len(shard), size)
            ]
            all_keys = self.machine.gather_shards(torch.cat(keys), len(batch))
        self.Q_m.push(all_keys, self.templates[indices(batch, self.machine.device)])

    def _compute_momentum_keys(self, texts: Sequence[Text] | Padded) -> Tensor:
        return compute_problem_vectors(self.momentum_encoder(texts), self.method.key_dropout)

    def _fill_queue(
        self, queue: Queue, problems: list[int], compute_keys: Callable[[list[int]], Tensor]
    ) -> None:
        shard = self.machine.get_shard(problems)
        keys = queue.keys.new_empty(len(shard), self.student.size)
        for rows in inference_batches(
            [self.lengths[index] for index in shard], self.machine.device
        ):
            with self.machine.autocast():
                keys[rows] = compute_keys([shard[row] for row in rows])
        queue.push(self.machine.gather_shards(keys, len(problems)), self.templates[problems])
