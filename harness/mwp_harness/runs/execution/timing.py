"""The cost of a run, in processor time where possible, so that other jobs do not inflate it."""

import time
from typing import Literal, NamedTuple

from mwp_harness.plugins.protocols import Report
from mwp_harness.runs.store.record import Seconds


class ClockReading(NamedTuple):
    wall: float
    processor: float


class Cost(NamedTuple):
    seconds: Seconds
    clock: Literal["wall", "processor"]


def read_clocks() -> ClockReading:
    return ClockReading(time.monotonic(), time.process_time())


def compute_cost(
    started: ClockReading, fitted: ClockReading, finished: ClockReading, report: Report
) -> Cost:
    """Return the training and decoding time between three readings.

    Processor time per thread applies only if `report.hardware` declares one process on the CPU.
    Any other run may wait for a GPU, a server or another process, so it gets elapsed time.
    """
    hardware = report.hardware
    thread_count = hardware.get("threads")
    is_local = hardware.get("device") == "cpu" and hardware.get("processes") == 1
    if is_local and isinstance(thread_count, int) and thread_count > 0:
        train = (fitted.processor - started.processor) / thread_count
        decode = (finished.processor - fitted.processor) / thread_count
        return Cost(Seconds(train, round(decode, 1)), "processor")
    return Cost(Seconds(fitted.wall - started.wall, round(finished.wall - fitted.wall, 1)), "wall")
