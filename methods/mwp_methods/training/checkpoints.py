"""The two latest checkpoints of a stage, and their schedule."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from mwp_harness import UserError
from mwp_methods.training.serialization import CorruptFileError, Tensors, load_tensors, save_tensors

_MAX_TIME_FRACTION = 0.025
_log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, directory: Path, name: str, min_interval: float) -> None:
        self.latest = directory / f"{name}.safetensors"
        self.previous = directory / f"{name}.previous.safetensors"
        self._min_interval, self._latest_is_valid = min_interval, True
        self._saved_at, self._save_seconds = time.monotonic(), 0.0

    def is_due(self, at_end_of_epoch: bool = False) -> bool:
        """Return True if a checkpoint is due. Slow writes are spaced to under 3% of the time."""
        interval = max(
            self._save_seconds / _MAX_TIME_FRACTION, 0 if at_end_of_epoch else self._min_interval
        )
        return not self._min_interval or time.monotonic() - self._saved_at > interval

    def save(self, groups: Mapping[str, Tensors], metadata: Mapping[str, Any]) -> None:
        started = time.monotonic()
        save_tensors(
            self.latest, groups, metadata, self.previous if self._latest_is_valid else None
        )
        self._saved_at, self._latest_is_valid = time.monotonic(), True
        self._save_seconds = self._saved_at - started

    def load(self) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]] | None:
        """Return the newest valid checkpoint, or None if there is none.

        Raise `UserError` if all existing checkpoints are corrupt.
        """
        errors = []
        for path in filter(Path.exists, (self.latest, self.previous)):
            try:
                loaded = load_tensors(path)
            except CorruptFileError as error:
                errors.append(str(error))
                continue
            if errors:
                _log.warning("%s Resuming from the previous checkpoint.", errors[0])
            self._latest_is_valid = not errors
            return loaded
        if errors:
            raise UserError(
                f"{' '.join(errors)} Restore a copy, or delete the corrupt files and repeat the "
                "command: only this stage of the training starts again."
            )
        return None
