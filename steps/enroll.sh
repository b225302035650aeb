#!/usr/bin/env bash
# Makes a passphrase model for each id in data/utt2model, or else for each speaker.
# --help gives the arguments and an example.
# shellcheck source=/dev/null
if [ -f ./path.sh ]; then . ./path.sh; fi
pyspk=$(dirname "$(readlink -f "$0")")/../.venv/bin/pyspk
[ -x "$pyspk" ] || pyspk=pyspk
exec "${PYSPK:-$pyspk}" enroll-data "$@"
