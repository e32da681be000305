"""The base class that gives any `Model` training, resuming, devices, storage and a record."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch

from mwp_harness import Context, Example, Solver, UserError
from mwp_harness.toolkit import TrainingPlan, require
from mwp_methods.nn.matmul import route_linear_layers
from mwp_methods.nn.pretrained import skip_pretrained_weights
from mwp_methods.training.distributed import Machine, fast_kernels, resolve_device
from mwp_methods.training.model import Model
from mwp_methods.training.serialization import (
    Tensors,
    compute_checksums,
    get_untied_state,
    load_model_tensors,
    save_tensors,
    verify_files,
)
from mwp_methods.training.settings import TrainingSettings
from mwp_methods.training.solver import ModelSolver
from mwp_methods.training.supervised import Supervised
from mwp_methods.training.trainer import Training

ModelT = TypeVar("ModelT", bound=Model[Any])
_WEIGHTS_FILE, _ENCODER_DIRECTORY = "weights.safetensors", "encoder"
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ModelMethod(TrainingSettings, Generic[ModelT]):
    """The base of a method that trains any `Model`. It needs `new_model` and `empty_model`."""

    STAGE: ClassVar[type[Supervised]] = Supervised

    beam: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "beam", least=1)

    def new_model(self, train: Sequence[Example], **parts: Any) -> ModelT:
        """Return the untrained model for `train`. The random generators are already seeded."""
        raise NotImplementedError

    def empty_model(self, folder: Path, facts: Mapping[str, Any], **parts: Any) -> ModelT:
        """Return the model with arbitrary weights, from the output of `Model.save`.

        `folder` is the directory that it wrote, and `facts` the metadata that it returned.
        """
        raise NotImplementedError

    @staticmethod
    def default_profile(device: str) -> str:
        return "paper" if device != "cpu" and resolve_device("auto") == "cuda" else "cpu"

    @fast_kernels()
    def fit(
        self, train: Sequence[Example], valid: Sequence[Example], context: Context
    ) -> Solver | Mapping[str, Solver]:
        model = self.build_model(train, context)
        stage = self.STAGE(model, train, valid, self, self.machine(context))
        self.train_and_save(stage, train, context)
        return ModelSolver(model, self.beam)

    def plan_training(self, train: Sequence[Example], context: Context) -> TrainingPlan:
        """Describe `fit` without loading pretrained weights or writing to the run's directory.

        The stages are empty if a subclass overrides `fit` but not `plan_stages`.
        """
        members = (vars(base) for base in type(self).__mro__)
        nearest = next(names for names in members if "fit" in names or "plan_stages" in names)
        with skip_pretrained_weights():
            stages = self.plan_stages(train, context) if "plan_stages" in nearest else {}
        return TrainingPlan(resolve_device(context.device), self.get_encoder_name(), stages)

    def plan_stages(self, train: Sequence[Example], context: Context) -> dict[str, int]:
        """Return the step count of each stage that `fit` runs, by name, in order."""
        model = self.build_model(train, context)
        stage = self.STAGE(model, train, [], self, Machine("cpu", join=False))
        return {"train": self.count_steps(len(stage.lengths))}

    def get_encoder_name(self) -> str | None:
        """Return the encoder or pretrained model that `plan_training` reports."""
        return None

    def load(self, context: Context) -> Solver | Mapping[str, Solver]:
        return ModelSolver(self.load_model(context.model_dir, context.device)[0], self.beam)

    def machine(self, context: Context) -> Machine:
        return Machine(context.device, self.precision)

    def build_model(self, train: Sequence[Example], context: Context, **parts: Any) -> ModelT:
        """Seed torch with `context.seed` and return `new_model(train, **parts)`."""
        torch.manual_seed(context.seed)
        route_linear_layers(model := self.new_model(train, **parts))
        return model

    def train_and_save(
        self, stage: Supervised, train: Sequence[Example], context: Context, name: str = "train"
    ) -> None:
        """Train `stage` under `name`, fill in the report, and save the model to `model_dir`."""
        model, report = stage.model, context.report
        report.hardware |= stage.machine.describe()
        report.parameters = sum(
            w.numel() for w in (*model.parameters(), *model.fixed_tensors().values())
        )
        report.notes["train_left_out"] = omitted_count = len(train) - len(stage.items)
        if omitted_count:
            _log.info("%d training problems cannot be expressed, and are left out.", omitted_count)
        model.describe(report, stage.items)
        Training(name, stage, self, context).run()
        if stage.machine.device.type == "cuda":
            report.notes["device_peak_gb"] = round(torch.cuda.max_memory_allocated() / 1e9, 2)
        if stage.machine.rank == 0:
            (directory := context.model_dir / _ENCODER_DIRECTORY).mkdir(parents=True, exist_ok=True)
            metadata = model.save(directory) | {"encoder_files": compute_checksums(directory)}
            groups = {"model": _get_all_tensors(model), "stage": stage.own_buffers()}
            save_tensors(context.model_dir / _WEIGHTS_FILE, groups, metadata)

    def load_model(self, directory: Path, device: str, **parts: Any) -> tuple[ModelT, Tensors]:
        """Return the model saved in `directory`, and the buffers of the stage that trained it."""
        groups, metadata = load_model_tensors(directory / _WEIGHTS_FILE)
        verify_files(directory / _ENCODER_DIRECTORY, metadata.get("encoder_files") or {})
        route_linear_layers(
            model := self.empty_model(directory / _ENCODER_DIRECTORY, metadata, **parts)
        )
        _untie_weights(model, groups["model"].keys() - _get_all_tensors(model).keys())
        for name, tensor in _get_all_tensors(model).items():
            if name not in groups["model"] or groups["model"][name].shape != tensor.shape:
                raise UserError(
                    f"{directory / _WEIGHTS_FILE} is not of this method and these settings."
                )
            tensor.data.copy_(groups["model"][name])
        return model.to(resolve_device(device)).eval(), groups.get("stage", {})


def _get_all_tensors(model: Model[Any]) -> Tensors:
    return get_untied_state(model) | model.fixed_tensors()


def _untie_weights(model: Model[Any], names: Collection[str]) -> None:
    """Replace the weights in `names` by independent parameters.

    transformers ties a new T5's output layer to its embeddings, but Flan-T5's files do not.
    """
    for name, weight in list(model.named_parameters(remove_duplicate=False)):
        if name in names:
            owner, _, attribute = name.rpartition(".")
            parameter = torch.nn.Parameter(torch.empty_like(weight), weight.requires_grad)
            setattr(model.get_submodule(owner), attribute, parameter)
