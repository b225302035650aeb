# shellcheck shell=bash
# Sourced by run.sh and by every step, from the recipe's root.
export PYTHONUTF8=1 # tables hold file names as UTF-8, whatever the locale
if [ -z "${PYSPK:-}" ] && [ -x "$PWD/.venv/bin/pyspk" ]; then
  export PYSPK=$PWD/.venv/bin/pyspk
fi
