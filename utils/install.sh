#!/usr/bin/env bash
# Makes a checkout's .venv, or brings it up to date. Anywhere but in a checkout it does nothing.
# Usage: utils/install.sh [extra ...], with extras from pyproject.toml such as `test`.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -f pyproject.toml ] && [ -f pyspk/__init__.py ] || exit 0

# A venv holds absolute paths, so one that was moved or copied must be made again.
is_here() { [ "$(cat .venv/home 2>/dev/null)" = "$(pwd -P)" ]; }
has() { [ "$(cat ".venv/installed-${1:-base}" 2>/dev/null)" = "$(cat pyproject.toml)" ]; }
is_ready=true
for extra in "" "$@"; do is_here && has "$extra" || is_ready=false; done
if $is_ready; then exit 0; fi

for python in python3 python3.{13,12,11,14} python ""; do
  [ -n "$python" ] || { echo "$0: pyspk needs Python 3.11 or later on PATH" >&2; exit 2; }
  if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
done
mkdir -p .venv
exec 8>.venv/lock # a second run waits here
"$python" -c 'import fcntl; fcntl.flock(8, fcntl.LOCK_EX)'

if ! is_here; then
  echo "Making .venv with $("$python" --version)" >&2
  rm -rf .venv/installed-* .venv/bin .venv/lib
  "$python" -m venv .venv
  pwd -P >.venv/home
fi

# pip gets the dependencies alone: `pip install -e` fails where the path has a " or a $ in it.
requirements='import sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
print(*project["optional-dependencies"].get(sys.argv[1], project["dependencies"]), sep="\n")'
for extra in "" "$@"; do
  if has "$extra"; then continue; fi
  echo "Installing pyspk${extra:+[$extra]} into .venv" >&2
  pip=(.venv/bin/python -m pip install --quiet --disable-pip-version-check)
  if [ -f .venv/installing ]; then pip+=(--ignore-installed); fi # a killed pip leaves halves
  .venv/bin/python -c "$requirements" "$extra" >.venv/installing
  "${pip[@]}" --requirement .venv/installing
  for site in .venv/lib/python*/site-packages; do echo ../../../.. >"$site/pyspk.pth"; done
  printf '#!/usr/bin/env bash\nexec %q -P -m pyspk "$@"\n' "$(pwd -P)/.venv/bin/python" >.venv/pyspk
  chmod +x .venv/pyspk
  mv .venv/pyspk .venv/bin/pyspk
  .venv/bin/python -m compileall -q pyspk # as pip does for a wheel
  cp pyproject.toml ".venv/installed-${extra:-base}"
  rm .venv/installing
done
