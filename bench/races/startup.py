"""How long a command takes before its work begins."""

import statistics
from pathlib import Path

from pyspk.kaldi.data_dir import DataDir
from races.timing import format_seconds, print_header, print_row
from races.workshop import Workshop

TURNS = 11
BARE_NUMBA = "import numba\n\n@numba.njit(cache=True)\ndef one():\n    return 1\n\none()\n"


def start_up(shop: Workshop) -> None:
    data = shop.data("asc", "enroll")
    *takes, attempt = [*DataDir(Path(shop.data("asc"))).table("wav.scp").values()][:4]
    Path("bare.py").write_text(BARE_NUMBA)
    store = shop.make("exp/one", f"pyspk enroll --store exp/one --id one {' '.join(takes)}")
    verify = f"pyspk verify --store {store} --id one {attempt} || [ $? = 1 ]"
    scripts = {
        "A process that only loads one cached numba function": "python bare.py",
        "`pyspk verify`": verify,
        "`pyspk --help`": "pyspk --help",
        "`validate_data_dir.sh`, 2,400 utterances": f"spk/validate_data_dir.sh {data}",
    }
    turns = [[shop.time(s, "ours").seconds for s in scripts.values()] for _ in range(TURNS)]
    times = dict(zip(scripts, map(statistics.median, zip(*turns, strict=True)), strict=True))
    for title, script in {
        "The first `pyspk verify`, which compiles": verify,
        "Compiling every kernel": "python -c 'from pyspk import kernels; kernels.compile_all()'",
    }.items():
        times[title] = shop.time(f"export NUMBA_CACHE_DIR=ours; {script}", "ours").seconds
    print_header("Process", "Time", "Against the first")
    for title, seconds in times.items():
        print_row(title, format_seconds(seconds), f"{seconds / next(iter(times.values())):.2f}")
