#!/usr/bin/env bash
# Runs the tests; arguments go to pytest. Those that need Kaldi, Slurm, lhotse or a corpus are
# skipped without it; docs/architecture.md lists the variables that say where each is.
set -euo pipefail
cd "$(dirname "$0")/.."
utils/install.sh test
exec .venv/bin/python -m pytest "$@"
