"""Each benchmark times our path and its baseline in one run. Metrics are printed, never gated."""

import time

import pytest

METRICS = pytest.StashKey[list]()


@pytest.fixture
def report(request, benchmark):
    def add_metric(title, metric):
        benchmark.extra_info[title] = metric
        request.config.stash.setdefault(METRICS, []).append(f"{title}: {metric}")

    return add_metric


@pytest.fixture
def race(benchmark):
    """Return each function's minimum time. The functions alternate, to share the machine's load."""

    def time_functions(*functions, rounds=3):
        times = [[] for _ in functions]

        def run_round():
            for function, durations in zip(functions, times, strict=True):
                started = time.perf_counter()
                function()
                durations.append(time.perf_counter() - started)

        benchmark.pedantic(run_round, rounds=rounds)
        return [min(durations) for durations in times]

    return time_functions


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("metrics")
    for line in config.stash.get(METRICS, []):
        terminalreporter.line(line)
