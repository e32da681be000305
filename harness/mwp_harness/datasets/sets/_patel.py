"""The files that Patel et al. (NAACL 2021) derived from MAWPS, ASDiv-A and SVAMP."""

from pathlib import Path

from mwp_harness._base.readers import read_input_records
from mwp_harness.datasets.layouts import build_example
from mwp_harness.datasets.raw import hold_out
from mwp_harness.datasets.spec import Splits
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import ENGLISH

REPOSITORY = "arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53"


def read_table(path: Path, id_format: str) -> list[Example]:
    """Read one CSV file. `id_format` receives each record's index."""
    records = read_input_records(path, [["question"], ["numbers"], ["equation"], ["answer"]])
    return [
        build_example(record, id_format.format(index), ENGLISH, str.split)
        for index, record in enumerate(records)
    ]


def read_fold(directory: Path, protocol: str, fold: int | None) -> Splits:
    """Read one fold, and hold out each twentieth training record as valid."""
    train = read_table(directory / f"fold{fold}/train.csv", f"fold{fold}-train-{{}}")
    test = read_table(directory / f"fold{fold}/dev.csv", f"fold{fold}-{{}}")
    return *hold_out(train, every=20), test
