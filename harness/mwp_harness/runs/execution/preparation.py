"""Everything that a run needs before it writes a file: its data, its context and its record."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mwp_harness._base.progress import show_progress
from mwp_harness.plugins.protocols import Context, Solver, TrainingPlan
from mwp_harness.problems.dataset import Dataset
from mwp_harness.runs.execution.predicting import is_main_process
from mwp_harness.runs.execution.request import (
    Request,
    ResolvedRequest,
    add_data_hashes,
    resolve_request,
)
from mwp_harness.runs.execution.solvers import augment_dataset, check_data, name_solvers
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.ownership import recover_record
from mwp_harness.runs.store.record import RunRecord
from mwp_harness.runs.store.run_files import CHECKPOINT_DIR, MODEL_DIR

DEFAULT_RUNS_DIRECTORY = Path("runs")


@dataclass(frozen=True)
class PreparedRun:
    resolved: ResolvedRequest
    directory: Path
    record: RunRecord
    """`resolved.record`, with the hashes of the data."""
    dataset: Dataset
    """With the problems that the method's `augment` added."""
    context: Context

    @property
    def stores_valid(self) -> bool:
        """Whether the run also stores its predictions on valid."""
        predicts_valid = getattr(self.resolved.method, "predicts_valid", True)
        return bool(predicts_valid and self.record.split == "test" and self.dataset.valid)

    def plan_training(self) -> TrainingPlan | None:
        """Return the method's description of its training, if it has `plan_training`."""
        if not hasattr(self.resolved.method, "plan_training"):
            return None
        with self.resolved.plugin.wrap_errors("in plan_training"):
            plan: TrainingPlan = self.resolved.method.plan_training(
                list(self.dataset.train), self.context
            )
        return plan

    def fit_solvers(self, context: Context) -> Mapping[str, Solver]:
        """Call the method's `fit`, and return its solvers by name."""
        method = self.resolved.method
        if is_main_process():  # it alone has the lock, and has written the record
            context.model_dir.mkdir(exist_ok=True)
            context.checkpoint_dir.mkdir(exist_ok=True)
        with self.resolved.plugin.wrap_errors("in fit"):
            fitted = method.fit(list(self.dataset.train), list(self.dataset.valid), context)
        return name_solvers(fitted, method)


def prepare_run(
    request: Request, output_directory: Path | None, data_dir: Path | None, force: bool = False
) -> PreparedRun:
    """Resolve `request` and load its data. Writes nothing; raises `UserError` if it is invalid."""
    resolved = resolve_request(request)
    directory = output_directory or DEFAULT_RUNS_DIRECTORY / resolved.record.build_directory_name()
    previous = recover_record(directory)
    if previous and previous.own_data and resolved.record.own_data and not force:
        # A custom data set keeps the language that was detected when the run began.
        resolved = resolve_request(request, previous.language)
    record = resolved.record
    dataset = DatasetCache(data_dir).load(resolved.data, record.fold, record.language)
    dataset = dataset.limit_examples(record.limit)
    record = add_data_hashes(record, dataset)
    dataset = dataset.share(request.train_share, request.seed)
    check_data(resolved.method, resolved.plugin, dataset)
    context = Context(
        seed=request.seed,
        device=request.device,
        model_dir=directory / MODEL_DIR,
        checkpoint_dir=directory / CHECKPOINT_DIR,
        progress=show_progress,
        language=record.language,
    )
    augmented = augment_dataset(resolved.method, resolved.plugin, dataset, context)
    record = replace(record, augmented=len(augmented.train) - len(dataset.train))
    return PreparedRun(resolved, directory, record, augmented, context)


def describe_run(prepared: PreparedRun, plan: TrainingPlan | None) -> str:
    """Return the lines that `--dry-run` prints, and with which a real run starts."""
    record = prepared.record
    lines = [f"Method: {record.method}, profile {record.profile}, seed {record.seed}"]
    if plan:
        is_fallback = record.profile == "paper" and plan.device == "cpu"
        remark = " (the profile paper is meant for a GPU; --profile cpu fits a CPU)"
        lines.append(f"Device: {plan.device}{remark if is_fallback else ''}")
        if plan.encoder:
            lines.append(f"Encoder: {plan.encoder}")
        lines += (f"Stage {name}: {count:,} steps" for name, count in plan.stages.items())
    lines.append(f"Output directory: {prepared.directory}")
    return "\n".join(lines)
