#!/usr/bin/env bash
# The wheel stands alone: in a new environment outside the checkout, without torch.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv env
export PATH="$work/env/bin:$PATH"
pip wheel --quiet --no-deps --wheel-dir dist "$root"
wheel=$(echo dist/*.whl)
pip install --quiet --no-compile "$wheel"

mwp run retrieval demo --out retrieval | grep "^Right"
mwp run majority math23k --split valid | grep "^Right"
mwp score retrieval/predictions.jsonl --dataset demo | grep "^Right"
MWP_DATA_DIR=nowhere mwp leaderboard --check --boards "$root/leaderboards"
(mwp run gts demo 2>&1 || true) | grep 'pip install ".\[torch\]"'

mwp list | grep "^gts .*smoke" # the profiles are packaged; tox covers the torch extra

pip install --quiet --no-compile "${wheel}[report]"
mwp report retrieval
