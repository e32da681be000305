"""Each version of a neural method has fixed `smoke` losses and weight keys.

A change that fails here needs a higher `VERSION` and a new entry in pins.json. The existing entries
are never edited.
"""

import json
from pathlib import Path

import pytest
from safetensors.torch import load_file

from mwp_harness.plugins.registry import list_plugins
from mwp_harness.toolkit import read_run

PINS = json.loads(Path(__file__).with_name("pins.json").read_bytes())
VERSIONS = {
    plugin.name: version
    for plugin in list_plugins()
    if plugin.module.startswith("mwp_methods.") and (version := plugin.read_constant("VERSION"))
}


@pytest.mark.parametrize("name", sorted({*PINS, *VERSIONS}))
def test_losses_and_weight_keys_match_version(mwp, name):
    expected = PINS[name][str(VERSIONS[name])]
    layers = "" if name == "generative" else "--set layers=1"
    mwp(f"run {name} demo --profile smoke --set epochs=2 --limit 45 --out run", layers)
    losses = [point.loss for point in read_run("run").record.curve]
    assert losses == pytest.approx(expected["losses"], abs=2e-3)  # processors round differently
    weight_keys = {
        path.relative_to("run/model").as_posix(): sorted(load_file(path))
        for path in Path("run/model").rglob("*.safetensors")
    }
    assert weight_keys == expected["weights"]
