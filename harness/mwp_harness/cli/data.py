"""The commands about data: list, fetch, export, audit and cite."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mwp_harness._base.errors import UserError, check_name
from mwp_harness._base.files import format_json_line, write_json_lines
from mwp_harness.cli import options as shared
from mwp_harness.cli.display import print_json, print_table
from mwp_harness.datasets.catalog import (
    fetch_file,
    get_data_directory,
    load_all_specs,
    resolve_dataset,
)
from mwp_harness.plugins.profiles import list_plugin_profiles
from mwp_harness.plugins.registry import list_plugins
from mwp_harness.probes._registry import list_probes
from mwp_harness.runs.store.data import DatasetCache, Target

_MAX_LISTED_IDS = 10


def list_(data_dir: shared.DataDir = None) -> None:
    """Show the data sets, protocols, methods, profiles and probes."""
    datasets = (
        [name, spec.language.name, ", ".join(spec.protocols), spec.licence]
        for name, spec in load_all_specs().items()
    )
    print_table(["Data set", "Language", "Protocols", "Licence"], datasets, left=4)
    print(f"\nData directory: {get_data_directory(data_dir)}\n")
    methods = (
        [plugin.name, ", ".join(list_plugin_profiles(plugin)), plugin.summary]
        for plugin in list_plugins()
    )
    print_table(["Method", "Profiles", "What it is"], methods, left=3)
    print("\nProbes:", ", ".join(list_probes()))


def fetch(
    dataset: shared.DatasetName,
    protocol: shared.Protocol = None,
    data_dir: shared.DataDir = None,
) -> None:
    """Download a data set's files, and verify their checksums."""
    check_name("data set", dataset, specs := load_all_specs())
    spec, directory = specs[dataset], get_data_directory(data_dir) / dataset
    check_name("protocol", protocol or next(iter(spec.protocols)), spec.protocols)
    failures = []
    for name in spec.list_files(protocol) if protocol else spec.files:
        try:
            fetch_file(spec, name, directory)
            print(f"{directory / name}: checked")
        except UserError as error:
            failures.append(str(error))
    if failures:
        raise UserError("\n".join(failures))
    print(f"{spec.title}: {spec.credit}. Licence: {spec.licence}.")
    if not spec.files:
        print("There is nothing to fetch.")


def export(
    dataset: shared.DatasetName,
    split: Annotated[str | None, Option(help="train, valid or test.")] = None,
    protocol: shared.Protocol = None,
    fold: shared.Fold = None,
    probe: shared.Probe = None,
    out: Annotated[Path | None, Option(help="A file, in place of standard output.")] = None,
    data_dir: shared.DataDir = None,
) -> None:
    """Write a split as normalised JSON Lines."""
    if not (split := split or (probe and "test")):
        raise UserError("--split is required: train, valid or test.")
    if split != "test":  # the folds' training splits overlap
        resolve_dataset(dataset, protocol).check_fold(fold)
    folds = DatasetCache(data_dir).load_for_target(
        Target(dataset, protocol, split, fold, probe), dataset
    )
    records = (example.to_json() for data in folds for example in data.split(split))
    if out:
        write_json_lines(out, records)
    else:
        sys.stdout.writelines(map(format_json_line, records))


def audit(
    dataset: shared.DatasetName,
    protocol: shared.Protocol = None,
    fold: shared.Fold = None,
    as_json: shared.Json = False,
    data_dir: shared.DataDir = None,
) -> None:
    """Show a data set's templates, gold ceiling, flagged records, duplicates and leaks."""
    from mwp_harness.datasets.audit import audit_dataset, load_other_datasets

    folds = DatasetCache(data_dir).load_for_target(Target(dataset, protocol, None, fold), dataset)
    report = audit_dataset(folds, load_other_datasets(folds[0], data_dir))
    if as_json:
        print_json(report)
    else:
        _print_audit(report)


def _print_audit(report: dict[str, Any]) -> None:
    splits = report["splits"]
    metrics: dict[str, dict[str, int]] = {}
    for name, split in splits.items():
        for title, value in _collect_metrics(split).items():
            metrics.setdefault(title, {})[name] = value
    print(f"{report['dataset']}, protocol {report['protocol']}: {report['templates']} templates\n")
    if report["folds"] > 1:
        print(f"Summed over {report['folds']} folds, each compared with its own training split.\n")
    rows = ([title, *(cells.get(name, "") for name in splits)] for title, cells in metrics.items())
    print_table(["", *splits], rows)
    print()
    print_table(["Most common templates", "n"], report["top_templates"].items())
    print()
    id_lists: dict[str, Callable[[dict[str, Any]], list[str]]] = {
        "Gold misses its answer": lambda split: split["gold_wrong"],
        "Flagged": lambda split: [
            f"{key} ({'; '.join(flags)})" for key, flags in split["flagged"].items()
        ],
        "Id also in train": lambda split: split.get("ids_in_train", []),
        "Text also in train": lambda split: split.get("problems_in_train", []),
        "Text also in valid": lambda split: split.get("problems_in_valid", []),
    }
    for title, get_ids in id_lists.items():
        for name, split in splits.items():
            if ids := get_ids(split):
                suffix = ", ... (--json lists all)" if len(ids) > _MAX_LISTED_IDS else ""
                print(f"{title}, {name}: {', '.join(ids[:_MAX_LISTED_IDS])}{suffix}")


def _collect_metrics(split: dict[str, Any]) -> dict[str, int]:
    metrics = {
        "problems": split["n"],
        "with an equation": split["with_equation"],
        "templates": split["templates"],
        "gold equation is right": split["gold_correct"],
        **{f"gold is right, {kind}": n for kind, n in split["gold_correct_by_type"].items()},
        "flagged": len(split["flagged"]),
        "quantities": split["quantities"],
        "texts with a fraction": split["texts_with_fraction"],
        "duplicate problems": split["duplicate_problems"],
    }
    if "breakdowns" in split:
        for name, cells in split["breakdowns"].items():
            if name not in ("text", "top_template"):
                metrics |= {f"{name.replace('_', ' ')} {label}": n for label, n in cells.items()}
        metrics["problem in train"] = len(split["problems_in_train"])
        metrics["problem in valid only"] = len(split["problems_in_valid"])
        metrics["text in train, as written"] = len(split["texts_in_train"])
        metrics["text in train, numbers masked"] = split["masked_texts_in_train"]
        for other, n in split["problems_in_other_data"].items():
            metrics[f"problem in {other}"] = n
            metrics[f"text in {other}, as written"] = split["texts_in_other_data"][other]
    return metrics


def cite(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Data sets and methods.")],
) -> None:
    """Print the BibTeX entries of data sets and methods."""
    plugins, specs = {plugin.name: plugin for plugin in list_plugins()}, load_all_specs()
    for name in names:
        check_name("data set or method", name, [*specs, *plugins])
    for name in names:
        entry = (
            specs[name].citation if name in specs else plugins[name].read_text_constant("CITATION")
        )
        print(entry or f"% {name} declares no citation.")
