"""How the graph and the decoder grow with the vocabulary, after `./run.sh --corpus an4`.

AN4's dictionary is padded with random words, and its test set decoded with a loop of them all, on
one thread. The words are nonsense, so only the times mean anything.
"""

import argparse
import random
import subprocess
import sys
import time
from pathlib import Path

SIZES = (100, 1000, 2000)
FRAME_SHIFT = 0.01


def seconds(*arguments: object) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "pyspk", *map(str, arguments)]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, nargs="?", default=Path())
    work = parser.parse_args().work
    model, test = work / "exp/an4/final/sat", work / "data/an4/final/vts/test_clean"
    entries = (work / "data/an4/local/dict/lexicon.txt").read_text().splitlines()
    phones = [phone for entry in entries for phone in entry.split()[1:]]
    real_words, draw = len({entry.split()[0] for entry in entries}), random.Random(0)
    speech = FRAME_SHIFT * sum(map(int, (test / "utt2num_frames").read_text().split()[1::2]))
    weights = (work / "exp/an4/dev/decode_opts").read_text().split()
    print("| Words | mkgraph.sh, s | decode.sh, times real time |\n|---:|---:|---:|")
    for size in SIZES:
        home = model.with_name(f"vocabulary{size}_{time.time_ns()}")  # nothing is up to date
        (home / "dict").mkdir(parents=True)
        padding = [
            " ".join([f"w{n}", *draw.choices(phones, k=draw.randint(3, 8))])
            for n in range(size - real_words)
        ]
        (home / "dict/lexicon.txt").write_text("\n".join(entries + padding))
        layout = ("--num-nonsil-states", 4, "--position-dependent-phones")
        seconds("prepare-lang", *layout, home / "dict", "", home, home / "lang")
        seconds("make-word-grammar", "--loop", home / "lang", home / "loop")
        compiling = seconds("mkgraph", home / "loop", model, home / "graph")
        decoding = seconds("decode", "--nj", 1, *weights, home / "graph", test, model / home.name)
        print(f"| {size:,} | {compiling:.1f} | {speech / decoding:.0f} |", flush=True)


if __name__ == "__main__":
    main()
