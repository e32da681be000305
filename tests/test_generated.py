import json

import pytest
from generate import GENERATORS


@pytest.mark.parametrize("path", GENERATORS, ids=lambda path: path.name)
def test_generated_file_matches_source(path):
    assert json.loads(path.read_bytes()) == GENERATORS[path](), "run `make generated`"
