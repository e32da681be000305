"""Generating the leaderboards' pages from the submitted runs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from mwp_harness._base.errors import UserError
from mwp_harness._base.files import write_bytes
from mwp_harness._base.memory import pause_garbage_collection
from mwp_harness.datasets.catalog import get_dataset_title
from mwp_harness.leaderboard import markdown, pages, plot, selection, tables, verification
from mwp_harness.leaderboard.paper import TableOptions, build_paper_table
from mwp_harness.leaderboard.published import read_published
from mwp_harness.leaderboard.ranking import Ranking, rank_runs
from mwp_harness.leaderboard.readme import fill_blocks
from mwp_harness.leaderboard.rescoring import RescoringResult, rescore_runs
from mwp_harness.leaderboard.storage import lock_leaderboards, read_submitted_runs
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.run_files import Run


def update_leaderboards(
    root: Path, data_cache: DatasetCache | None, write: bool
) -> tuple[RescoringResult, list[Path]]:
    """Rescore the runs in `root` if `data_cache` is passed, then call `regenerate_pages`."""
    if not root.is_dir():
        raise UserError(f"{root}: no such directory. Go to the project's root, or pass --boards.")
    with lock_leaderboards(root) if write else nullcontext():
        rescoring = rescore_runs(root, data_cache, write) if data_cache else RescoringResult()
        return rescoring, regenerate_pages(root, write)


def regenerate_pages(root: Path, write: bool = True) -> list[Path]:
    """Return the outdated pages in `root` and the README beside it, and update them if `write`.

    Writing requires the lock. Raise `UserError`, before any write, if a page would replace a file
    that was not generated.
    """
    contents = _render_pages(root)
    stale_paths = [path for path, content in contents.items() if _is_outdated(path, content)]
    stale_paths += (path for path in _list_generated_files(root) if path not in contents)
    if write:
        for path in stale_paths:
            if path in contents:
                write_bytes(path, contents[path])
            else:
                path.unlink()
    return stale_paths


def check_eligible(run: Run) -> None:
    """Raise `UserError` unless `run` was graded on the complete test split."""
    if run.record.limit is not None:
        raise UserError(
            f"{run.folder} was truncated with --limit {run.record.limit}, so it cannot be on a "
            "leaderboard."
        )
    if run.record.split != "test":
        raise UserError(
            f"{run.folder} was graded on {run.record.split}, so it cannot be on a leaderboard."
        )


@pause_garbage_collection()
def _render_pages(root: Path) -> dict[Path, bytes]:
    runs = read_submitted_runs(root)
    for run in runs:
        check_eligible(run)
    rankings, published = rank_runs(runs), read_published(root)
    datasets = {score.dataset for score in published.scores}
    datasets |= {ranking.benchmark.dataset for ranking in rankings}
    texts, links = {}, {}
    for dataset in sorted(datasets):
        dataset_rankings = [r for r in rankings if r.benchmark.dataset == dataset]
        texts[f"{dataset}.md"] = pages.render_dataset_page(dataset, dataset_rankings, published)
        links[f"{dataset}.md"] = get_dataset_title(dataset)
        if dataset_rankings:
            texts[f"{dataset}.svg"] = plot.render_plot(dataset_rankings[0])
    comparisons = verification.compare_with_cited(rankings, published)
    if comparisons:
        texts["verification.md"] = verification.render_page(comparisons, rankings, published)
        links["verification.md"] = "which methods reach their published scores"
    if links and _is_replaceable(root / "README.md"):  # the index is optional
        texts["README.md"] = pages.render_index(rankings, links)
    contents = {}
    for name, text in texts.items():
        if not _is_replaceable(root / name):
            raise UserError(
                f"Cannot replace {root / name}: `mwp leaderboard` did not write it. Move it away."
            )
        contents[root / name] = text.encode("utf-8", "backslashreplace")

    def render_block(kind: str, arguments: str) -> str:
        if kind == "scores":
            return _render_scores_block(rankings, arguments)
        if kind == "verified":
            return verification.render_summary(comparisons)
        return markdown.format_table(tables.build_overview(rankings))

    readme = root.parent / "README.md"
    if readme.is_file() and readme not in contents:
        contents[readme] = fill_blocks(readme, render_block)
    return contents


def _render_scores_block(rankings: Sequence[Ranking], arguments: str) -> str:
    """Render `DATASET...; NAME[=LABEL],...` as a table that the first data set ranks."""
    datasets, _, rows = arguments.partition(";")
    if not datasets.strip():
        raise UserError(
            "expected `<!-- scores: DATASET...; NAME,... -->`, but no data set is named."
        )
    selected = selection.select_rankings(rankings, datasets.split())
    options = TableOptions(selection.parse_rows(rows), sort_rows=True)
    table = build_paper_table(list(map(selection.get_single_ranking, selected)), options)
    return markdown.format_table(table.build_frame(exclude=("parameters", "cost", "notes")))


def _is_outdated(path: Path, content: bytes) -> bool:
    """Line endings are ignored, since git may convert them."""
    if not path.is_file():
        return True
    return path.read_bytes().replace(b"\r\n", b"\n") != content.replace(b"\r\n", b"\n")


def _list_generated_files(root: Path) -> Iterator[Path]:
    """Yield the pages and plots that were written under their names, and no user's copy of one."""
    for page in sorted(filter(_is_generated, root.glob("*.md"))):
        heading = f"\n# {markdown.escape_text(get_dataset_title(page.stem))}\n"
        if page.stem in ("README", "verification"):
            yield page
        elif heading in page.read_text("utf-8", "replace"):
            yield from filter(_is_generated, (page, page.with_suffix(".svg")))


def _is_replaceable(path: Path) -> bool:
    return not os.path.lexists(path) or _is_generated(path)


def _is_generated(path: Path) -> bool:
    if not path.is_file():
        return False
    text = path.read_text("utf-8-sig", "replace")
    return text.startswith(pages.GENERATED_HEADER) or plot.is_generated_plot(text)
