"""The manual's generated pages match the stored runs and the docstrings."""

import re
import runpy

import pytest

from support import ROOT


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(ROOT / "docs/render.py"))


def test_generated_pages_are_current(script):
    assert [page.name for page in script["PAGES"]] == ["reference.md", "results.md"]
    for page in script["PAGES"]:
        assert page.read_text("utf-8") == script["render_page"](page), "run `make generated`"


def test_results_template_has_no_literal_scores():
    """Only the section on withdrawn rows has figures that no stored run can give."""
    template = (ROOT / "docs/results.md.jinja").read_text("utf-8")
    prose = re.sub("{[{%].*?[%}]}", "", template.partition("## Withdrawn rows")[0])
    assert not re.search(r"\d\.\d", prose)


def test_verdict_against_interval_fails(script):
    with pytest.raises(ValueError, match="is behind, not ahead"):
        script["format_gap"]("math23k", "majority", "retrieval", expect="ahead")
