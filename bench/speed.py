"""Times pyspk beside its peers on the same work, and checks that their results agree.

It prints the tables of docs/speed.md. Run nothing else on the machine meanwhile.
"""

import argparse
import os
import re
import sys
from pathlib import Path

from races import features, growth, kernels, limits, recognition, startup, verification
from races.timing import Disagreement, run_events
from races.workshop import Workshop

from pyspk.errors import InputError

TABLES = {
    "limits": limits.limits,
    "start-up": startup.start_up,
    "cores": growth.cores_and_size,
    "memory": growth.memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run.sh", description=__doc__)
    for name, variable, meaning in (
        ("asc", "PYSPK_ASC_DIR", "the Arabic Speech Commands corpus"),
        ("an4", "PYSPK_AN4_DIR", "the AN4 corpus"),
        ("kaldi-bin", "PYSPK_KALDI_BIN", "the directory of Kaldi's binaries"),
    ):
        known = os.environ.get(variable)
        parser.add_argument(f"--{name}", type=Path, default=known, required=not known, help=meaning)
    parser.add_argument("--work", type=Path, default=Path("exp/bench"), help="kept for reuse")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side")
    parser.add_argument("--seconds", type=float, default=10, help="the least that a peer takes")
    parser.add_argument(
        "--only", default="", help=f"a pattern for the rows to run, or for {', '.join(TABLES)}"
    )
    args = parser.parse_args()
    corpora = {"asc": args.asc.resolve(), "an4": args.an4.resolve()}
    try:
        shop = Workshop(args.work.resolve(), args.kaldi_bin.resolve(), corpora)
        events = [
            e for part in (features, recognition, kernels, verification) for e in part.events(shop)
        ]
        chosen = [event for event in events if re.search(args.only, event.title)]
        shop.run("python -c 'from pyspk import kernels; kernels.compile_all()'")
        if chosen:
            run_events(shop, chosen, args.repeats, args.seconds)
        for name, table in TABLES.items():
            if re.search(args.only, name):
                table(shop)
    except (Disagreement, InputError) as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
