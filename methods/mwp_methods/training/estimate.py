"""An estimate of the remaining training time, from the first steps of a stage."""

import logging
import time
from itertools import dropwhile

from mwp_harness.toolkit import TrainingPlan

_MEASURED_STEPS = 10
_MIN_MEASURED_SECONDS = 5.0
_log = logging.getLogger(__name__)


class TimeEstimator:
    """Logs one estimate per stage. The first step is not measured, since it includes warm-up."""

    def __init__(self, stage_name: str, remaining_steps: int, plan: TrainingPlan | None) -> None:
        self._stage_name, self._remaining_steps = stage_name, remaining_steps
        stages = plan.stages if plan else {}
        later_names = list(dropwhile(lambda name: name != stage_name, stages))[1:]
        self._later_steps = sum(stages[name] for name in later_names)
        self._completed_steps, self._start_time, self._has_logged = 0, 0.0, False

    def record_step(self) -> None:
        now = time.monotonic()
        self._completed_steps += 1
        if self._completed_steps == 1:
            self._start_time = now
        measured_steps, seconds = self._completed_steps - 1, now - self._start_time
        if self._has_logged or measured_steps < _MEASURED_STEPS or seconds < _MIN_MEASURED_SECONDS:
            return
        self._has_logged = True
        step_seconds = seconds / measured_steps
        stage_seconds = step_seconds * (self._remaining_steps - self._completed_steps)
        message = f"{step_seconds:.3g} s per step, about {format_duration(stage_seconds)} left"
        if self._later_steps:
            total = format_duration(stage_seconds + step_seconds * self._later_steps)
            message += f" in this stage and, at this rate, {total} in total"
        _log.info("%s: %s, excluding validation and decoding.", self._stage_name, message)


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
