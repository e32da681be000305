import pytest

from support import write_gold


@pytest.fixture
def submit(mwp, demo):
    """Submit, under `name`, a file that solves the first `solved_count` problems of demo."""

    def submit_file(name, solved_count, *options):
        path = write_gold("p.jsonl", demo.test[:solved_count])
        return mwp("submit", path, "--dataset demo --name", [name, *options])

    return submit_file
