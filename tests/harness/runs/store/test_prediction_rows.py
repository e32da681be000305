import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwp_harness import UserError
from mwp_harness._base.files import format_json_line, write_json_lines
from mwp_harness.runs.store.prediction_rows import (
    read_graded_predictions,
    read_verdicts,
    serialize_graded_prediction,
)
from mwp_harness.scoring.graded import GradedPrediction
from mwp_harness.scoring.predictions import Stated

PATH = Path("predictions.jsonl")
TEXTS = st.text('a个"\\{},:\n\u2028', max_size=4)
FLAGS = st.none() | st.booleans()
ROWS = st.builds(
    GradedPrediction,
    id=TEXTS,
    prediction=st.none() | TEXTS | st.integers() | st.builds(Stated, st.tuples(TEXTS)),
    verdict=st.sampled_from(["correct", "wrong_value"]),
    exact=FLAGS,
    equivalent=FLAGS,
    labels=st.dictionaries(TEXTS, TEXTS, max_size=2),
    lenient=FLAGS,
    mistake=st.sampled_from([None, "wrong_shape"]),
    confidence=st.none() | st.floats(0, 1),
    sample=st.none() | st.integers(0, 3),
)


@given(st.lists(ROWS, max_size=5))
def test_verdicts_equal_rows_without_predictions(rows):
    write_json_lines(PATH, map(serialize_graded_prediction, rows))
    assert repr(read_graded_predictions(PATH)) == repr(rows)
    expected = [replace(row, prediction=None, confidence=None) for row in rows]
    assert repr(read_verdicts(PATH)) == repr(expected)


@pytest.mark.parametrize("read", [read_graded_predictions, read_verdicts])
@pytest.mark.parametrize(
    "change", [{"exact": 1}, {"verdict": "right"}, {"labels": {"a": 1}}, {"id": 1}, {"extra": 0}]
)
def test_invalid_line_is_located_after_similar_valid_line(read, change):
    line = serialize_graded_prediction(
        GradedPrediction("1", "n0", "correct", True, True, {"a": "b"})
    )
    PATH.write_text(format_json_line(line) + "\n" + format_json_line(line | change))
    with pytest.raises(UserError, match="line 3: not a valid prediction"):
        read(PATH)
    PATH.write_text(format_json_line(line) + json.dumps(line)[:-9])
    with pytest.raises(UserError, match="line 2: not valid JSON"):
        read(PATH)
