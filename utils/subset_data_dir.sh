#!/usr/bin/env bash
# Copies some utterances of a data directory: those in a list, or N of them.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
command -v "${PYSPK:=$pyspk}" >/dev/null || { echo "$0: no $PYSPK; set PYSPK in path.sh" >&2; exit 2; }
exec "$PYSPK" subset-data-dir "$@"
