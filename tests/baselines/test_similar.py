"""The retriever against sklearn's vectorizer and a full sort."""

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from mwp_baselines._retriever import TfidfRetriever, mask_quantities
from support import example

UNUSUAL = [
    example("İ 🍎 Apples  AND\t\tpears: 1,2,3,4,5,6,7", "1+2", "3", id="many"),
    example("鲸", "1", "1", id="short"),
]


@pytest.mark.parametrize("longest_ngram", [1, 3, 5])
@pytest.mark.parametrize("others_only", [False, True])
def test_ranking_matches_reference(demo, longest_ngram, others_only):
    train = [*demo.train[:60], *demo.train[:5], UNUSUAL[0]]
    problems = [example.problem for example in (*demo.test[:20], *demo.train[:5], *UNUSUAL)]
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, longest_ngram))
    vectors = vectorizer.fit_transform([mask_quantities(example.problem) for example in train])
    actual = TfidfRetriever(train, longest_ngram).find(problems, 100, others_only)
    for problem, neighbors in zip(problems, actual, strict=True):
        cosines = (vectorizer.transform([mask_quantities(problem)]) @ vectors.T).toarray()[0]
        keys = [
            (len(example.problem.quantities) != len(problem.quantities), -round(cosine, 9), row)
            for row, (example, cosine) in enumerate(zip(train, cosines, strict=True))
            if not (others_only and example.problem.key == problem.key)
        ]
        assert neighbors == [train[row] for *_, row in sorted(keys)]
