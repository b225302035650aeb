#!/usr/bin/env bash
# Trains triphone models on spliced frames, projected by LDA and decorrelated by MLLT or ICA.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
exec "${PYSPK:-$pyspk}" train-lda-mllt "$@"
