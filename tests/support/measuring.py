"""The time and peak memory of a whole command."""

import sys

from support import run_program

# A child inherits its parent's peak, so a small process stands between us and the command.
_MEASURING_SCRIPT = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - started, peak / (1e9 if sys.platform == "darwin" else 1e6 / 1.024))
"""


def measure_mwp(arguments, *extra_arguments):
    """Run `mwp` with `arguments`. Return its elapsed seconds and peak memory in gigabytes."""
    command = sys.executable, "-m", "mwp_harness", *arguments.split(), *extra_arguments
    return tuple(map(float, run_program(sys.executable, "-c", _MEASURING_SCRIPT, *command).split()))
