# shellcheck shell=bash
# Sourced by run.sh and by every step, from the recipe's root.
export PYTHONUTF8=1 # tables hold file names as UTF-8, whatever the locale
# A step that has found the pyspk it came with keeps it, even when it is another recipe's step.
if [ -z "${PYSPK:-}" ] && [ ! -x "${pyspk:-}" ] && [ -x "$PWD/.venv/bin/pyspk" ]; then
  export PYSPK=$PWD/.venv/bin/pyspk
fi
