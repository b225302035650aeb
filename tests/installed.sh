#!/usr/bin/env bash
# Installs pyspk in clean environments outside the checkout, and uses it there as a newcomer would:
# from a wheel with the oldest Python and libraries allowed, and from a git URL with the newest.
set -Eeuo pipefail
cd "$(dirname "$0")/.."
unset PYSPK PYTHONPATH
utils/install.sh test lint
tools=$PWD/.venv/bin # pip, build and mypy, which act on the environments from outside
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'echo "$0: failed at line $LINENO, called from ${BASH_LINENO[*]}" >&2' ERR

project() {
  "$tools/python" -c 'import sys, tomllib
values = tomllib.load(open("pyproject.toml", "rb"))["project"][sys.argv[1]]
print(*[values] if isinstance(values, str) else values, sep="\n")' "$1"
}
project dependencies | sed 's/>=/==/' >"$work/oldest.txt"
if grep -v == "$work/oldest.txt"; then echo "$0: that has no lower bound" >&2; exit 1; fi
oldest_python=python$(project requires-python | tr -d '>=')

# A repository of the files as they are now, committed or not. Building leaves litter in it.
git init --quiet "$work/source"
git --git-dir "$work/source/.git" --work-tree . add --all
cd "$work"
git -C source -c user.name=test -c user.email=test@example.com commit --quiet --no-gpg-sign -m Test
git -C source reset --quiet --hard

install() { "$tools/python" -m pip --python "$1/bin/python" install --quiet --no-compile "${@:2}"; }
oldest="$work/it's oldest" newest="$work/it's newest"
"$tools/python" -m build --outdir dist source # the sdist, and then the wheel from that
"$oldest_python" -m venv --without-pip "$oldest"
install "$oldest" --requirement oldest.txt dist/*.whl
python3 -m venv --without-pip "$newest"
install "$newest" "git+file://$work/source"
cp source/tests/{conftest,helpers,test_audio}.py .
rm -rf source

# BASH_COMPAT brings back the ways of macOS's bash, as far as a later one can.
bare() { env -i PATH=/usr/bin:/bin HOME="$work" BASH_COMPAT=32 "$@"; }
use() {
  local pyspk=$1/bin/pyspk recipe="$1 \"recipe\"" host="$1 host" status=0
  echo "Using $1"
  bare "$pyspk" init "$recipe"
  bare "$recipe/run.sh" --nj 1 --work "$1 work" # more jobs would each compile the same kernels
  grep -q SYNTHETIC "$1 work/exp/demo/report.html"
  test ! -e "$recipe/.venv"

  mkdir "$host"
  bare "$pyspk" link "$host"
  bare "$host/spk/validate_data_dir.sh" --no-feats "$1 work/data/demo/clean"

  local takes="$1 work/data/demo/corpus/dataset/salami" store=(--store "$1 voices" --id ada)
  bare "$pyspk" enroll "${store[@]}" "$takes"/00000001_NO_0[123].wav
  bare "$pyspk" verify "${store[@]}" "$takes/00000001_NO_04.wav"
  bare "$pyspk" verify "${store[@]}" "$takes/../moon/00000002_NO_04.wav" || status=$?
  test "$status" = 1
}
use "$oldest"
use "$newest"

# Codecs differ most between versions. pytest comes last, so that it hides no missing dependency.
install "$oldest" pytest hypothesis
bare "$oldest/bin/python" -m pytest --quiet --basetemp "$work/pytest" test_audio.py

# Without py.typed, mypy refuses the import.
cat >typed.py <<'END'
from typing import assert_type
import pyspk
assert_type(pyspk.Verifier("voices").verify("ada", "take.wav").accepted, bool)
END
"$tools/mypy" --strict --python-executable "$newest/bin/python" typed.py
echo "Both installations work ($SECONDS s)"
