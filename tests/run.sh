#!/usr/bin/env bash
# Runs the tests; arguments go to pytest. Two kinds need more, and are skipped without it:
#   PYSPK_KALDI_BIN   the directory of Kaldi's binaries
#   PYSPK_ASC_DIR     the Arabic Speech Commands corpus
set -euo pipefail
cd "$(dirname "$0")/.."
utils/install.sh test
exec .venv/bin/python -m pytest "$@"
