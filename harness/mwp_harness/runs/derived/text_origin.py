"""Finding the probe, split or data set that the texts of a mismatched file come from."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from mwp_harness._base.errors import UserError
from mwp_harness.datasets.catalog import is_downloaded, load_all_specs, resolve_dataset
from mwp_harness.probes._registry import list_probes
from mwp_harness.problems.languages import detect_text_language
from mwp_harness.runs.store.data import DatasetCache, Target
from mwp_harness.scoring.matching import TextIndex


def find_text_origin(texts: Sequence[str], target: Target, data_cache: DatasetCache) -> str | None:
    """Return the options that select data with most of `texts`, or None. Downloads nothing."""
    for candidate in _list_candidates(texts, target, data_cache) if texts else ():
        with suppress(UserError):  # the split is absent, or the probe does not apply
            folds = data_cache.load_for_target(candidate, candidate.dataset)
            split = candidate.split or "test"
            index = TextIndex([example for fold in folds for example in fold.split(split)])
            if 2 * sum(bool(index.find_ids(text)) for text in texts) > len(texts):
                options = candidate._asdict().items()
                return " ".join(f"--{name} {value}" for name, value in options if value is not None)
    return None


def _list_candidates(
    texts: Sequence[str], target: Target, data_cache: DatasetCache
) -> Iterator[Target]:
    """Yield the cheapest first: other views of the same data, then other data sets."""
    for probe in (None, *list_probes()):
        yield target._replace(probe=probe)
    requested, language = (
        resolve_dataset(target.dataset or "", target.protocol),
        detect_text_language(texts),
    )
    specs = sorted(load_all_specs().values(), key=lambda spec: spec.name != requested.name)
    published = [
        Target(spec.name, protocol if index else None)
        for spec in specs
        for index, protocol in enumerate(spec.protocols)
        if spec.language is language
        and is_downloaded(spec, protocol, data_cache.data_dir)
        # The folds of a protocol that is not the default repeat the problems of the default.
        and not (index and spec.protocols[protocol].folds)
    ]
    same_data = Target(target.dataset, target.protocol)
    yield same_data
    yield from (candidate for candidate in published if candidate.dataset == requested.name)
    yield from (same_data._replace(split=split) for split in ("valid", "train"))
    yield from published
