"""Tables for a paper as CSV and LaTeX."""

import csv
from pathlib import Path

from mwp_harness.datasets.catalog import load_all_specs
from support import models, run_program

CITED = [*(n for n, spec in load_all_specs().items() if spec.citation), *models.METHODS]
NAME = r"=a_b & 5% \x{y} [z] <|> ~^#$"


def test_user_text_is_escaped_in_every_format(mwp, submit):
    for seed, solved in enumerate((100, 120)):
        submit(NAME, solved, "--seed", str(seed))
    submit("weak", 10)
    first, second = csv.DictReader(mwp("table demo --format csv").splitlines())
    assert (first["system"], first["answer"], first["deviation"]) == (f"'{NAME}", "55.0", "7.1")
    assert (first["tied_with_best"], second["deviation"]) == ("True", "")
    assert r"=a\_b \& 5% \\x{y}" in mwp("table demo")
    latex = mwp("table demo --format latex")
    assert r"=a\_b \& 5\% \textbackslash{}x\{y\} {[}z]" in latex
    assert r"55.0 $\pm$ 7.1" in latex
    assert "Unknown protocol" in mwp.expect_error("table demo --protocol other")


def test_paper_with_tables_and_all_citations_compiles(mwp, submit, tex):
    submit(NAME, 100, "--credit", [NAME])
    submit("[weak]*", 10)
    Path("all.bib").write_text(mwp("cite", *CITED), "utf-8")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        + mwp("table demo --format latex")
        + mwp("table demo --format latex --by tree_size --against", ["[weak]*"])
        + mwp("table demo --format latex --by error_type")
        + mwp("table demo --format latex --math --label t:1 --rows", [r"[weak]*=$\alpha_1, \beta$"])
        + r"\nocite{*}\bibliographystyle{plain}\bibliography{all}\end{document}",
        "utf-8",
    )
    run_program("pdflatex", "-halt-on-error", "paper")
    assert "Warning" not in run_program("bibtex", "paper")
    assert "Output written" in run_program("pdflatex", "-halt-on-error", "paper")
    assert Path("paper.bbl").read_text("utf-8").count(r"\bibitem") == len(CITED)


def test_latex_has_bold_label_signature_comment_and_relations(mwp, submit):
    submit("strong", 150)
    submit("weak", 10)
    comment, *lines = mwp("table demo --format latex --by tree_size --label tab:x").splitlines()
    assert comment.startswith("% data:demo|")
    assert r"\label{tab:x}" in lines
    header, strong, weak = (line for line in lines if " & " in line)
    assert r"$\leq$3" in header
    assert (r"\textbf{" in strong, r"\textbf{" in weak) == (True, False)
    assert not any("data:demo" in line for line in lines)
    assert "--label 'a}b'" in mwp.expect_error("table demo --format latex --label a}b")


def test_label_is_mathematics_only_on_request(mwp, submit):
    submit("M", 150)
    command = "table demo --format latex --against M --rows", ["M=5% $x_1$"]
    assert mwp(*command).count(r"5\% \$x\_1\$") == 2
    assert mwp(*command, "--math").count(r"5\% $x_1$") == 2
