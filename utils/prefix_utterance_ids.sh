#!/usr/bin/env bash
# Copies a data directory, with each utterance id preceded by its speaker id and a hyphen.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
command -v "${PYSPK:=$pyspk}" >/dev/null || { echo "$0: no $PYSPK; set PYSPK in path.sh" >&2; exit 2; }
exec "$PYSPK" prefix-utterance-ids "$@"
