#!/usr/bin/env bash
# Rebuilds the background model that ships in the package, from all 30 speakers of ASC.
# Usage, from a checkout: local/build_shipped_background.sh [--corpus-dir DIR]
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$(dirname "$0")/..

"$root/run.sh" --corpus asc --work "$work" --stop-stage 1 "$@"
"$root/steps/train_background.sh" "$work/data/asc/clean" "$work/background"
cp "$work/background/background.ark" "$root/pyspk/verification/shipped/"
