"""The identity of a method's code."""

import shutil
from pathlib import Path

import pytest

from mwp_harness.plugins.registry import Plugin, find_plugin
from mwp_harness.plugins.source import identify_code
from support import ROOT


@pytest.mark.parametrize(
    ("file", "text", "is_same_version"),
    [
        ("mathsolver.py", '"""A docstring."""  # and a comment', True),
        ("training/muon.py", "RENAMED = 1", True),
        ("scl.py", "EDITED = 1", True),
        ("mathsolver.py", "EDITED = 1", False),
        ("bert2tree.py", "EDITED = 1", False),
    ],
)
def test_builtin_method_has_version_until_its_source_is_edited(file, text, is_same_version):
    package = Path(shutil.copytree(ROOT / "methods/mwp_methods", "mwp_methods")).resolve()
    with (package / file).open("a") as source:
        source.write(f"\n{text}\n")
    plugin = Plugin(package / "mathsolver.py", "mwp_methods.mathsolver")
    version = f"v{plugin.read_constant('VERSION')}"
    assert (identify_code(plugin, object()).code == version) == is_same_version


def test_hash_is_independent_of_python_version():
    """Pinned under 3.11, 3.12 and 3.13, which do not agree on its `ast.unparse` or `ast.dump`."""
    Path("custom.py").write_text("""def f(d):\n    return f"{d['a']:>{d['b']}}", 0, None""")
    assert identify_code(find_plugin("custom.py"), object()).code == "7663ef30"
