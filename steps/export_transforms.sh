#!/usr/bin/env bash
# Writes speakers' feature transforms as trans.1, for the --transform-dir of Kaldi's scripts.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
exec "${PYSPK:-$pyspk}" export-transforms "$@"
