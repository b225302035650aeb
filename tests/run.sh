#!/usr/bin/env bash
# Runs the tests; arguments go to pytest. Those that need Kaldi or a corpus are skipped unless
# PYSPK_KALDI_BIN, PYSPK_ASC_DIR, PYSPK_FSDD_DIR or PYSPK_AN4_DIR says where it is.
set -euo pipefail
cd "$(dirname "$0")/.."
utils/install.sh test
exec .venv/bin/python -m pytest "$@"
