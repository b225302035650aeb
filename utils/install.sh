#!/usr/bin/env bash
# Makes a checkout's .venv, or brings it up to date. Anywhere but in a checkout it does nothing.
# Usage: utils/install.sh [extra ...], with extras from pyproject.toml such as `test`.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -f pyproject.toml ] && [ -f pyspk/__init__.py ] || exit 0

# A venv holds absolute paths, so one that was moved or copied must be made again.
if [ "$(cat .venv/home 2>/dev/null)" != "$(pwd -P)" ]; then
  for python in python3 python3.{13,12,11,14} python ""; do
    [ -n "$python" ] || { echo "$0: pyspk needs Python 3.11 or later on PATH" >&2; exit 2; }
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
  done
  echo "Making .venv with $("$python" --version)" >&2
  "$python" -m venv .venv
  rm -f .venv/installed-*
  pwd -P >.venv/home
fi

for extra in "" "$@"; do
  stamp=.venv/installed-${extra:-base}
  if [ "$(cat "$stamp" 2>/dev/null)" != "$(cat pyproject.toml)" ]; then
    echo "Installing pyspk${extra:+[$extra]} into .venv" >&2
    .venv/bin/python -m pip install --quiet --disable-pip-version-check -e ".${extra:+[$extra]}"
    .venv/bin/python -m compileall -q pyspk # as pip does for a wheel
    cp pyproject.toml "$stamp"
  fi
done
