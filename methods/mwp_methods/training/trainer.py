"""The trainer: batching, optimization, model selection and resuming for a `Stage`.

On the CPU, each step is seeded from the run's seed and the step number. A checkpoint therefore
needs no generator state, and a resumed run equals an uninterrupted one bit for bit.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mwp_harness import Context, UserError
from mwp_methods.nn.batching import make_training_batches
from mwp_methods.nn.states import Store
from mwp_methods.training.checkpoints import Checkpoints
from mwp_methods.training.distributed import Machine, MicroBatch
from mwp_methods.training.estimate import TimeEstimator
from mwp_methods.training.muon import Muon
from mwp_methods.training.serialization import get_untied_state, load_untied_state
from mwp_methods.training.settings import TrainingSettings
from mwp_methods.training.state_store import StateStore

_log = logging.getLogger(__name__)


class Group(NamedTuple):
    """A parameter group: weights that share a learning rate."""

    weights: list[nn.Parameter]
    rate: float
    pretrained: bool = False
    """If true, weight decay is always decoupled: Adam's L2 erases seldom-used embedding rows."""


class Stage(nn.Module, ABC):
    """A training phase. Its `state_dict` must contain everything that resuming needs."""

    machine: Machine
    lengths: Sequence[int]
    """The token count of each training problem. A batch is a list of indices into these."""

    @abstractmethod
    def parameter_groups(self) -> list[Group]:
        """Return the parameter groups. Trainable weights in no group use `decoder_lr`."""

    @abstractmethod
    def losses(self, batch: list[int]) -> Iterator[Tensor]:
        """Yield the part of each loss that `machine.get_shard(batch)` contributes.

        The optimizer steps after each loss. Under gradient accumulation there is one generator
        per micro-batch, and their gradients are summed before each optimizer step.
        """

    def precompute(self, store: Store) -> None:
        """Compute the frozen hidden states and cache them in `store`. Also called on resume."""

    def start(self) -> None:
        """Initialize state before the first step. On resume it comes from the checkpoint."""

    def start_epoch(self, epoch: int) -> None:
        pass

    def validate(self) -> float | None:
        """Return the accuracy on valid, to keep the best epoch, or None to keep the last."""
        return None


@dataclass
class TrainerState:
    step: int = 0
    seconds: float = 0.0
    epoch_loss: float = 0.0
    best_accuracy: float = -1.0
    curve: list[dict[str, Any]] = field(default_factory=list)
    hardware: list[dict[str, str | int]] = field(default_factory=list)
    """Every hardware configuration on which the stage has been trained."""


def _accumulate_gradients(generators: Sequence[Iterator[Tensor]]) -> Tensor | None:
    """Backpropagate each generator's next loss. Return their sum, or None if all are exhausted."""
    total = None
    for generator in generators:
        if (loss := next(generator, None)) is not None:
            loss.backward()
            total = loss.detach() if total is None else total + loss.detach()
    return total


class Training:
    """The trainer of one `Stage`. `run` trains it, from its checkpoint if it has one."""

    def __init__(
        self, name: str, stage: Stage, settings: TrainingSettings, context: Context
    ) -> None:
        self.name, self.stage, self.settings, self.context = name, stage, settings, context
        self.machine = stage.machine
        self.checkpoints = Checkpoints(context.checkpoint_dir, name, settings.checkpoint_seconds)
        self.steps = settings.count_steps(len(stage.lengths))
        self.steps_per_epoch = self.steps // settings.epochs
        if (example_count := len(stage.lengths) // self.steps_per_epoch) < self.machine.world_size:
            raise UserError(
                f"batch_size={settings.batch_size} gives batches of {example_count} examples, "
                f"fewer than world_size={self.machine.world_size}. Increase batch_size or use "
                "fewer processes."
            )
        stage.to(self.machine.device)
        for weight in stage.parameters():
            # The fused optimizer needs matching strides. A checkpoint that was converted from
            # TensorFlow loads transposed, unlike resumed moments and summed gradients.
            if not weight.is_contiguous():
                weight.data = weight.data.contiguous()
        parameter_groups = stage.parameter_groups()
        grouped_weights = {weight for group in parameter_groups for weight in group.weights}
        if ungrouped := [
            w for w in stage.parameters() if w.requires_grad and w not in grouped_weights
        ]:
            parameter_groups = [*parameter_groups, Group(ungrouped, settings.decoder_lr)]
        groups = [
            {
                "params": [weight for weight in weights if weight.requires_grad],
                "lr": learning_rate,
                "peak_lr": learning_rate,
                "decoupled_weight_decay": pretrained or settings.optimizer != "adam",
                "muon": settings.muon_pretrained or not pretrained,
            }
            for weights, learning_rate, pretrained in parameter_groups
        ]
        options: dict[str, Any] = {"weight_decay": settings.weight_decay, "fused": True}
        self.optimizer = (
            Muon(groups, stage, self.machine.bf16, **options)
            if settings.optimizer == "muon"
            else torch.optim.Adam(groups, **options)
        )
        self.weights = [w for group in self.optimizer.param_groups for w in group["params"]]
        self.trainer_state = TrainerState()
        self._device_is_seeded = False
        self.best_state: dict[str, Tensor] = {}
        self._last_clock_reading = self.machine.read_clock()
        stage.precompute(StateStore(self.machine, context))

    def run(self) -> None:
        """Train to the last step, resuming from any checkpoint, and load the best weights."""
        if checkpoint := self.checkpoints.load():
            self._restore_checkpoint(*checkpoint)
        else:
            self._seed_generators()
            self.stage.start()
        # No process may write a checkpoint before all have tried to load one.
        self.machine.wait_for_all_processes()
        estimator = TimeEstimator(
            self.name, self.steps - self.trainer_state.step, self.context.plan
        )
        with self.context.progress(self.name, self.steps, self.trainer_state.step) as advance:
            while self.trainer_state.step < self.steps:
                epoch, batch_index = divmod(self.trainer_state.step, self.steps_per_epoch)
                if not batch_index:
                    self.stage.start_epoch(epoch)
                self.stage.train()
                batch_size, seed = self.settings.batch_size, self.context.seed
                for batch in make_training_batches(self.stage.lengths, batch_size, seed, epoch)[
                    batch_index:
                ]:
                    if self.checkpoints.is_due():
                        self._save_checkpoint()
                    loss = self.step(batch)
                    estimator.record_step()
                    advance(self.trainer_state.step, f"(epoch {epoch + 1}, loss {loss:.3f})")
                self._end_epoch(epoch + 1)
        self.stage.eval()
        self.context.report.curve += self.trainer_state.curve

    def step(self, batch: list[int]) -> float:
        """Train on the problems at the indices `batch`. Return the mean of the stage's losses."""
        self._seed_generators()
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self.get_learning_rate_factor(self.trainer_state.step)
        shard_size = len(self.machine.get_shard(batch))
        count = ceil(shard_size / (self.settings.micro_batch_size or shard_size))
        generators = [self._generate_losses(batch, MicroBatch(i, count)) for i in range(count)]
        values = []
        while (loss := _accumulate_gradients(generators)) is not None:
            self.machine.sum_gradients(self.weights)
            if self.settings.clip_norm:
                nn.utils.clip_grad_norm_(self.weights, self.settings.clip_norm)
            self.optimizer.step()
            self.optimizer.zero_grad()
            values.append(loss)
        mean = float(self.machine.all_reduce_sum(torch.stack(values).mean()))
        if not isfinite(mean):
            raise UserError(
                f"Stage {self.name} diverged at step {self.trainer_state.step}: the loss is "
                f"{mean}. Lower its learning rates."
            )
        self.trainer_state.step += 1
        self.trainer_state.epoch_loss += mean / self.steps_per_epoch
        return mean

    def _generate_losses(self, batch: list[int], micro_batch: MicroBatch) -> Iterator[Tensor]:
        """Yield the stage's losses on `micro_batch`. Only their forward passes are autocast."""
        losses = self.stage.losses(batch)
        while True:
            with self.machine.select_micro_batch(micro_batch), self.machine.autocast():
                loss = next(losses, None)
            if loss is None:
                return
            if micro_batch.count > 1 and not micro_batch.is_used:
                raise UserError(
                    f"micro_batch_size={self.settings.micro_batch_size} requires that "
                    f"{type(self.stage).__name__}.losses select its examples with "
                    "machine.get_shard(batch)."
                )
            yield loss

    def get_learning_rate_factor(self, step: int) -> float:
        settings = self.settings
        warmup = settings.warmup * self.steps if settings.warmup < 1 else settings.warmup
        if step + 1 < warmup:
            return (step + 1) / warmup
        return {
            "halve": 0.5 ** (step // self.steps_per_epoch // settings.halve_every),
            "linear": min(1.0, (self.steps - step) / max(1.0, self.steps - warmup)),
            "drop": 1.0 if step < self.steps / 3 else 0.1,
            "flat": 1.0,
        }[settings.schedule]

    def _seed_generators(self) -> None:
        entropy = [self.context.seed, self.trainer_state.step, self.machine.rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        # torch.manual_seed would queue a call, each step, for every device that is absent.
        torch.default_generator.manual_seed(seed)
        # Only once, since cuDNN builds a GRU's dropout state anew after each seeding.
        if self.machine.device.type != "cpu" and not self._device_is_seeded:
            self._device_is_seeded = True
            torch.get_device_module(self.machine.device).manual_seed(seed)

    def _end_epoch(self, epoch: int) -> None:
        state, is_last_epoch = self.trainer_state, epoch == self.settings.epochs
        accuracy = (
            self.stage.validate()
            if is_last_epoch or epoch % self.settings.valid_every == 0
            else None
        )
        if accuracy is not None and accuracy >= state.best_accuracy:
            state.best_accuracy = accuracy
            self.best_state = {
                k: v.to("cpu", copy=True) for k, v in get_untied_state(self.stage).items()
            }
        self._update_elapsed_time()
        loss, state.epoch_loss = state.epoch_loss, 0.0
        point = {"stage": self.name, "epoch": epoch, "loss": round(loss, 5), "valid": accuracy}
        state.curve.append(point | {"seconds": round(state.seconds, 1)})
        if is_last_epoch:
            load_untied_state(self.stage, self.best_state or get_untied_state(self.stage))
            self.best_state = {}
            self.optimizer.state.clear()
        if is_last_epoch or self.checkpoints.is_due(at_end_of_epoch=True):
            self._save_checkpoint()
        accuracy_text = "" if accuracy is None else f", valid {accuracy:.1%}"
        _log.info(
            "%s: epoch %d/%d, loss %.3f%s",
            self.name,
            epoch,
            self.settings.epochs,
            loss,
            accuracy_text,
        )

    def _update_elapsed_time(self) -> None:
        now = self.machine.read_clock()
        self.trainer_state.seconds += now - self._last_clock_reading
        self._last_clock_reading = now

    def _save_checkpoint(self) -> None:
        self._update_elapsed_time()
        if (hardware := self.machine.describe()) not in self.trainer_state.hardware:
            self.trainer_state.hardware.append(hardware)
        if self.machine.rank == 0:
            optimizer_state = {
                f"{index}.{name}": tensor
                for index, state in self.optimizer.state_dict()["state"].items()
                for name, tensor in state.items()
            }
            groups = {
                "stage": get_untied_state(self.stage),
                "best": self.best_state,
                "optimizer": optimizer_state,
            }
            self.checkpoints.save(groups, asdict(self.trainer_state))

    def _restore_checkpoint(
        self, groups: dict[str, dict[str, Tensor]], metadata: dict[str, Any]
    ) -> None:
        self.trainer_state, self.best_state = TrainerState(**metadata), groups.get("best", {})
        try:
            load_untied_state(self.stage, groups["stage"])
        except RuntimeError as error:
            raise UserError(
                f"{self.checkpoints.latest} does not match the model: "
                f"{str(error).splitlines()[-1].strip()} If the run predates max_constants, resume "
                "it with --set max_constants=0. Otherwise pass another --out."
            ) from error
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in groups.get("optimizer", {}).items():
            index, _, name = key.partition(".")
            state.setdefault(int(index), {})[name] = tensor
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.context.report.earlier_seconds += self.trainer_state.seconds
        for hardware in self.trainer_state.hardware:
            self.machine.record_previous_hardware(hardware, self.context.report)
        _log.info("%s: resuming at step %d of %d", self.name, self.trainer_state.step, self.steps)
