#!/usr/bin/env bash
# Learns the speaker-independent ICA transform W_SI, and writes ica.mat.
# --help gives the arguments and an example.
me=$0; while to=$(readlink "$me"); do [[ $to = /* ]] || to=$(dirname "$me")/$to; me=$to; done
pyspk=$(dirname "$me")/../.venv/bin/pyspk
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
[ -x "$pyspk" ] || pyspk=pyspk
command -v "${PYSPK:=$pyspk}" >/dev/null || { echo "$0: no $PYSPK; set PYSPK in path.sh" >&2; exit 2; }
exec "$PYSPK" train-ica "$@"
