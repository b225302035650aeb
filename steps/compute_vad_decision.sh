#!/usr/bin/env bash
# Marks speech frames by Kaldi's energy rule, and writes vad.scp.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
exec "${PYSPK:-$pyspk}" compute-vad-decision "$@"
