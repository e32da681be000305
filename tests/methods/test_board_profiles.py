import pytest

from mwp_harness.datasets.catalog import load_all_specs
from mwp_harness.runs.execution.request import Request, resolve_request
from mwp_harness.runs.store.identity import compare_runs
from mwp_harness.runs.store.run_files import RECORD_FILE, read_run
from support import ROOT

RUNS = [read_run(path.parent) for path in sorted((ROOT / "leaderboards/runs").rglob(RECORD_FILE))]
BUILT_IN_RUNS = [
    run
    for run in RUNS
    if run.record.origin == "harness" and not run.record.members and not run.record.trained_on
]


@pytest.mark.parametrize("run", BUILT_IN_RUNS, ids=lambda run: run.folder.name)
def test_stored_settings_match_current_profile(run):
    """A changed profile needs its rows run again. A setting added since does not."""
    keys = ("method", "dataset", "protocol", "fold", "profile", "options")
    current = resolve_request(Request(**{key: getattr(run.record, key) for key in keys})).record
    assert [d for d in compare_runs(run.record, current) if d.field == "settings"] == []


@pytest.mark.parametrize("profile", ["cpu", "full"])
@pytest.mark.parametrize("method", ["mathsolver", "scl"])
@pytest.mark.parametrize("dataset", load_all_specs())
def test_reduced_profile_shares_bert2tree_settings(method, dataset, profile):
    """Else a gap on the board is not the method's: a class's own default can slip through."""
    for name, protocol in load_all_specs()[dataset].protocols.items():
        arguments = {"dataset": dataset, "protocol": name, "fold": protocol.folds and 0}
        baseline, compared = (
            resolve_request(Request(method_name, profile=profile, **arguments)).record.settings
            for method_name in ("bert2tree", method)
        )
        if baseline["schedule"] != "halve":
            del baseline["halve_every"]
        del baseline["rank_tokens"]  # which SCL always has
        assert {key: compared[key] for key in baseline} == baseline
