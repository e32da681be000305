"""SVAMP: variations of simple English problems. Its training split is MAWPS and ASDiv-A."""

from dataclasses import replace
from pathlib import Path

from mwp_harness._base.readers import read_input_records
from mwp_harness.datasets.layouts import build_example
from mwp_harness.datasets.raw import hold_out
from mwp_harness.datasets.sets._patel import REPOSITORY, read_table
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, Splits, sources
from mwp_harness.problems.english import split_words
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import ENGLISH
from mwp_harness.scoring.breakdowns import by_type


def _read_splits(directory: Path, protocol: str, fold: int | None) -> Splits:
    if protocol == "original":
        records = read_input_records(
            directory / "SVAMP.json", [["id"], ["body"], ["question"], ["answer"]]
        )
        return (
            [],
            [],
            [
                _fix_type_typo(build_example(record, record.fields["id"], ENGLISH, split_words))
                for record in records
            ],
        )
    train = read_table(directory / "train.csv", "train-{}")
    return *hold_out(train, every=20), read_table(directory / "dev.csv", "{}")


def _fix_type_typo(example: Example) -> Example:
    return replace(example, kind=str(example.kind).replace("Divison", "Division"))


SPEC = DatasetSpec(
    name="svamp",
    title="SVAMP",
    language=ENGLISH,
    credit="Patel, Bhattamishra and Goyal, NAACL 2021",
    licence="MIT; its training file holds ASDiv-A, which is non-commercial",
    citation="""@inproceedings{patel2021nlp,
  author = {Patel, Arkil and Bhattamishra, Satwik and Goyal, Navin},
  title = {Are {NLP} Models really able to Solve Simple Math Word Problems?},
  booktitle = {NAACL},
  year = {2021},
}""",
    read=_read_splits,
    files=sources(
        {
            "train.csv": "90abaed82cc207f87491afc1bcbc157e77402cd4",
            "dev.csv": "299f9f5da38de00ba7ea10fbfb5e57cddf5ee6e7",
        },
        f"{REPOSITORY}/data/mawps-asdiv-a_svamp",
    )
    | sources(
        {
            "SVAMP.json": "aad093525105c6331581d7082250b9c22578271e",
        },
        REPOSITORY,
    ),
    protocols={
        "standard": DataProtocol(["train.csv", "dev.csv"]),
        "original": DataProtocol(["SVAMP.json"]),
    },
    breakdowns=[by_type()],
)
