"""The data sets' known counts, measured by a separate implementation and in the papers."""

import pytest

from mwp_harness.datasets.audit import audit_dataset
from support import example, write_dataset


def test_math23k(mwp, data_dir):
    report = mwp.json("audit math23k --data-dir", data_dir)
    train, valid, test = splits = report["splits"].values()
    assert report["templates"] == 3790
    assert [(s["n"], s["templates"]) for s in splits] == [(21162, 3576), (1000, 465), (1000, 467)]
    assert [*report["top_templates"].values()] == [
        1105,
        1018,
        794,
        536,
        519,
        385,
        354,
        331,
        327,
        291,
    ]
    assert test["breakdowns"]["template"] == {"seen": 885, "unseen": 115}
    assert [*test["breakdowns"]["tree_size"].values()] == [174, 522, 191, 66, 47]
    assert (test["texts_in_train"], test["masked_texts_in_train"]) == ([], 68)
    assert len(test["problems_in_train"]) == 5  # each differs from its duplicate in punctuation
    assert (test["gold_wrong"], valid["gold_wrong"]) == ([], ["9718"])
    assert train["gold_wrong"] == ["4303", "9761", "12495", "17520", "22085"]
    assert ([*train["flagged"]], [*valid["flagged"]]) == (["17520"], ["10431"])


def sum_train_and_valid(report, key):
    """Over the official valid file, which `lowres` splits in two."""
    return report["splits"]["train"][key] + report["splits"]["valid"][key]


def test_ape210k(real):
    report = audit_dataset([real("ape210k")], [real("math23k")])
    test = report["splits"]["test"]
    assert [split["n"] for split in report["splits"].values()] == [4500, 500, 5000]
    assert set(test["gold_wrong"]) == {"323674", "97912"}
    assert sum_train_and_valid(report, "gold_wrong") == ["1219785"]
    assert (sum_train_and_valid(report, "quantities"), test["quantities"]) == (14671, 14597)
    assert (sum_train_and_valid(report, "texts_with_fraction"), test["texts_with_fraction"]) == (
        925,
        969,
    )
    assert test["texts_in_other_data"]["math23k standard train"] == 401
    assert test["breakdowns"]["subset"]["kept"] == 4094


def test_cm17k(real):
    report = audit_dataset([real("cm17k")], [])
    test = report["splits"]["test"]
    assert (test["n"], test["gold_correct"], sum_train_and_valid(report, "gold_correct")) == (
        1704,
        1635,
        1627,
    )
    assert [*test["gold_correct_by_type"].values()] == [586, 518, 288, 243]
    assert [*test["breakdowns"]["type"].values()] == [619, 526, 315, 244]
    assert test["templates"] == 1398
    assert "30451" in report["splits"]["train"]["flagged"] | report["splits"]["valid"]["flagged"]


@pytest.fixture
def leaky_dataset():
    first, second = example("有3个", "3", "3", id="a"), example("有4个", "4", "5", id="b")
    return write_dataset("mine", train=[first], test=[first, second])


def test_leaks_and_wrong_gold_are_listed(mwp, leaky_dataset):
    output = mwp("audit", leaky_dataset)
    assert "Gold misses its answer, test: b" in output
    assert "Text also in train, test: a" in output
    assert mwp.json("audit", leaky_dataset)["splits"]["test"]["masked_texts_in_train"] == 2
