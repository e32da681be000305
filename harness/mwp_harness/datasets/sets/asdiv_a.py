"""ASDiv-A: the arithmetic part of ASDiv, in English, in the five folds of Patel et al."""

from mwp_harness.datasets.sets._patel import REPOSITORY, read_fold
from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, sources
from mwp_harness.problems.languages import ENGLISH
from mwp_harness.scoring.breakdowns import by_tag, by_type

SPEC = DatasetSpec(
    name="asdiv-a",
    title="ASDiv-A",
    language=ENGLISH,
    credit="Miao et al., ACL 2020; folds by Patel et al.",
    licence="CC BY-NC 4.0: non-commercial use only",
    citation="""@inproceedings{miao2020diverse,
  author = {Miao, Shen-yun and Liang, Chao-Chun and Su, Keh-Yih},
  title = {A Diverse Corpus for Evaluating and Developing {English} Math Word Problem Solvers},
  booktitle = {ACL},
  year = {2020},
}""",
    read=read_fold,
    files=sources(
        {
            "fold0/train.csv": "7b2b544751fc75b50669b2f87c4aef6ee1ebb605",
            "fold0/dev.csv": "ec69fe12fe638462fe8d88de6b503273641ca89d",
            "fold1/train.csv": "c4a5f92af1e23a8ddb99497c65e6b869a8e2d7af",
            "fold1/dev.csv": "df74acbe8a278cd4d28db0cf99848702f9cc26d9",
            "fold2/train.csv": "14817183d6a6a69b199198dd30e530b9fd265dbf",
            "fold2/dev.csv": "1c29965daf39e3a9a0b9c8defbc5a398227ee439",
            "fold3/train.csv": "37b8e277ca393fdfc960115b1b8fc2ed3ff9c8cd",
            "fold3/dev.csv": "f9a4a23afa1874da7c90e022092d1573e318e491",
            "fold4/train.csv": "7b18b365959e430a0433a0334ddac253a4138a8f",
            "fold4/dev.csv": "ce1f7689d5a0f7c2daf6217bc101a73a074d829d",
        },
        f"{REPOSITORY}/data/cv_asdiv-a",
    ),
    protocols={"5fold": DataProtocol(folds=5)},
    breakdowns=[by_type(), by_tag("grade")],
)
