from pathlib import Path

import pytest

from mwp_harness.runs.execution.request import Request, resolve_request
from support.plugins import write_reader

VARIANT_SOURCE = """from dataclasses import dataclass
from mwp_methods.gts import GTS

@dataclass(frozen=True, kw_only=True)
class Variant(GTS):
    extra: int = 1
    encoder: str = "gru"
"""


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("rate", "1e-3", 0.001),
        ("rate", "null", None),
        ("label", "12", "12"),
        ("sizes", "[2, 3]", (2, 3)),
    ],
)
def test_setting_has_declared_type(mwp, name, text, expected):
    write_reader()
    method = resolve_request(Request("reader.py", "demo", options={name: text})).method
    assert getattr(method, name) == expected
    assert "rate takes a number, not 'abc'" in mwp.expect_error("run reader.py demo --set rate=abc")


def test_variant_inherits_profiles():
    Path("variant.py").write_text(VARIANT_SOURCE)

    def resolve_settings(name):
        return resolve_request(Request(name, "demo", profile="smoke")).record.settings

    assert resolve_settings("variant.py") == resolve_settings("gts") | {"extra": 1}
    Path("variant.toml").write_text("[smoke]\nepochs = 2")
    assert resolve_settings("variant.py") == resolve_settings("gts") | {"extra": 1, "epochs": 2}


def test_overridden_default_inherits_metadata():
    Path("variant.py").write_text(VARIANT_SOURCE)
    Path("bert").mkdir()
    record = resolve_request(Request("variant.py", "demo", options={"encoder": "bert"})).record
    assert list(record.contents) == ["encoder"]
