#!/usr/bin/env bash
# Builds the wheel into dist/, and tests it in a new environment that has no Rust.
#
#   scripts/check-wheel.sh [PYTHON]     3.11 or later; the default is python3. If it has PyTorch, the example runs too
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
python=$(command -v "${1:-python3}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m venv "$scratch/env"
"$scratch/env/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch/wheel" .
mkdir -p dist && cp "$scratch"/wheel/*.whl dist

cd "$scratch"
export PATH=$scratch/env/bin:/usr/bin:/bin FACTORFLOW_CACHE=$scratch/cache
pip install --quiet wheel/*.whl
factorflow --version
python -c 'import factorflow; factorflow.train("smoke").sample(1)'

pip install --quiet pandas pillow pytest
pytest -q -p no:cacheprovider "$root/crates/python/tests"

if "$python" -c 'import torch' 2>/dev/null; then
    pip install --quiet --no-deps --target alone wheel/*.whl
    PYTHONPATH=alone "$python" "$root/examples/python/vae.py" --steps 300
else
    echo "SKIPPED: the example, since $python has no PyTorch"
fi
