#!/usr/bin/env bash
# Cuts the features of each utterance down to its speech, found from log energy.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
exec "${PYSPK:-$pyspk}" trim-to-endpoints "$@"
