#!/usr/bin/env bash
# Learns the speaker-independent ICA transform W_SI, and writes ica.mat.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
exec "${PYSPK:-$pyspk}" train-ica "$@"
