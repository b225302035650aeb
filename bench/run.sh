#!/usr/bin/env bash
# Times pyspk beside its peers; --help gives the arguments. It needs Linux and GNU time.
set -euo pipefail
root=$(dirname "$0")/..
"$root/utils/install.sh" bench
exec "$root/.venv/bin/python" "$root/bench/speed.py" "$@"
