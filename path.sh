# shellcheck shell=bash
# Sourced by run.sh and by every step, from the recipe's root.
if [ -z "${PYSPK:-}" ] && [ -x "$PWD/.venv/bin/pyspk" ]; then
  export PYSPK=$PWD/.venv/bin/pyspk
fi
