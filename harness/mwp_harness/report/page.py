"""Selecting the report's runs, filling its template, and writing its pages."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment

from mwp_harness._base.errors import UserError, check_name
from mwp_harness._base.files import write_text
from mwp_harness._base.memory import pause_garbage_collection
from mwp_harness.datasets.catalog import get_dataset_title
from mwp_harness.leaderboard import tables
from mwp_harness.leaderboard.pages import LEGEND, PROBES_LEGEND
from mwp_harness.leaderboard.published import Published, read_published
from mwp_harness.leaderboard.ranking import rank_runs
from mwp_harness.leaderboard.storage import RUNS_DIRECTORY, read_runs, read_submitted_runs
from mwp_harness.report.browser import BrowserData
from mwp_harness.report.sections import build_section
from mwp_harness.runs.store.data import DatasetCache
from mwp_harness.runs.store.run_files import Run, find_runs

_DEFAULT_OUTPUT = Path("report.html")
_LOCAL_RUNS = Path("runs")
_TITLE_END = b"ath word problem solvers</title>"  # in every page of every release
_INITIAL_SYSTEM_COUNT = 4


def write_report(
    sources: Sequence[str],
    leaderboards: Path,
    data_cache: DatasetCache,
    output_path: Path | None,
    one_page: bool,
) -> list[Path]:
    """Write the report of `sources`, which are directories of runs or names of data sets.

    Return the paths written. Raise `UserError` if one of them, other than `output_path` itself,
    is a file that an earlier report did not write.
    """
    local_runs = find_runs(_LOCAL_RUNS)
    runs = _select_runs(sources, leaderboards, local_runs)
    report = HtmlReport(runs, local_runs, read_published(leaderboards), data_cache)
    first_page = output_path or _DEFAULT_OUTPUT
    is_stream = first_page.exists() and not first_page.is_file()
    if one_page or is_stream or len(report.datasets) == 1:
        pages = {first_page: report.render_single_page()}
    else:
        pages = report.render_pages(first_page)
    for path in pages:
        if path != output_path and path.is_file() and _TITLE_END not in path.read_bytes():
            raise UserError(
                f"Cannot replace {path}: `mwp report` did not write it. Move it, or pass --out."
            )
    for path, text in pages.items():
        write_text(path, text)
    return list(pages)


class HtmlReport:
    def __init__(
        self,
        runs: Sequence[Run],
        local_runs: Sequence[Run],
        published: Published,
        data_cache: DatasetCache,
    ) -> None:
        """`local_runs` are searched, after `runs`, for the weights that t-SNE plots need."""
        self._rankings = rank_runs(runs)
        self.datasets = list(dict.fromkeys(r.benchmark.dataset for r in self._rankings))
        self._published, self._data_cache = published, data_cache
        self._known_runs = [*runs, *local_runs]

    def render_single_page(self) -> str:
        overview = tables.build_overview(self._rankings, include_all_rows=True)
        return _render_template(overview=overview, **self._build_contents(self.datasets))

    def render_pages(self, index_path: Path) -> dict[Path, str]:
        """Return the overview at `index_path`, and the data sets' pages beside it."""
        directory = index_path.with_name(f"{index_path.stem}-pages")
        links = {
            get_dataset_title(name): quote(f"{directory.name}/{name}.html")
            for name in self.datasets
        }
        overview = tables.build_overview(self._rankings, include_all_rows=True)
        pages = {index_path: _render_template(overview=overview, links=links)}
        for name in self.datasets:
            pages[directory / f"{name}.html"] = _render_template(
                title=get_dataset_title(name),
                index_url=quote(f"../{index_path.name}"),
                **self._build_contents([name]),
            )
        return pages

    @pause_garbage_collection()
    def _build_contents(self, datasets: Sequence[str]) -> dict[str, Any]:
        browser_data = BrowserData()
        sections = [
            build_section(ranking, self._data_cache, self._known_runs, browser_data)
            for ranking in self._rankings
            if ranking.benchmark.dataset in datasets
        ]
        cited = {
            get_dataset_title(name): tables.build_cited_table(name, self._published)
            for name in datasets
        }
        return {
            "sections": sections,
            "browser_data": browser_data.to_json(),
            "cited": {title: frame for title, frame in cited.items() if not frame.empty},
        }


def _select_runs(sources: Sequence[str], leaderboards: Path, local_runs: list[Run]) -> list[Run]:
    """A source that contains no run names a data set, and restricts the report to it."""
    directories = [Path(source) for source in sources if find_runs(Path(source))]
    datasets = [Path(source).name for source in sources if Path(source) not in directories]
    if directories:
        candidates = [read_runs(directories)]
    else:
        candidates = [read_submitted_runs(leaderboards, strict=False), local_runs]
    if not any(candidates):
        locations = [*sources, leaderboards / RUNS_DIRECTORY, _LOCAL_RUNS]
        raise UserError(f"No finished run in {', '.join(map(str, locations))}.")
    selected = [] if datasets else next(filter(None, candidates))
    for dataset in dict.fromkeys(datasets):
        known_datasets = {run.record.dataset for runs in candidates for run in runs}
        check_name("data set or directory of runs", dataset, sorted(known_datasets))
        matches = ([run for run in runs if run.record.dataset == dataset] for runs in candidates)
        selected += next(filter(None, matches))
    return selected


def _render_template(**contents: Any) -> str:
    template, style, script = (
        (files(__package__) / f"page.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    environment = Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.from_string(template).render(
        contents,
        legend=LEGEND.replace("`", ""),
        probes_legend=PROBES_LEGEND.replace("`", ""),
        initial_system_count=_INITIAL_SYSTEM_COUNT,
        style=style,
        script=script,
    )
