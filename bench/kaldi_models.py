"""What adaptation gains for models that Kaldi trained, after `./run.sh --corpus asc`.

Kaldi's binaries make the features, models and graphs of fold 0, by the scripts of the tests. They
must be on the PATH. Our decoder then gives the WER, clean / noisy.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from pyspk.cli.batch import run_commands
from pyspk.parallel import usable_cores

ROOT = Path(__file__).resolve().parent.parent
CONDITIONS, AMOUNTS = ("clean", "noisy"), (5, 40)
ICA = ("--ica-dir", "exp/ica")
# A model, and the options of steps/adapt.sh.
ROWS = {
    "Deltas: fMLLR": ("tri1", ("--feature-only",)),
    "Deltas: W_SI⁻¹ W_smooth": ("tri1", (*ICA, "--feature-only", "--fmllr", "none")),
    "Deltas: both": ("tri1", (*ICA, "--feature-only")),
    "SAT: fMLLR": ("tri3", ("--feature-only",)),
    "SAT: fMLLR, MLLR and MAP": ("tri3", ()),
}


def train_with_kaldi(home: Path, fold: Path) -> None:
    sets = [f"{part}_{c}" for part in ("test", *(f"adapt{n}" for n in AMOUNTS)) for c in CONDITIONS]
    for name in ("train", *sets):  # Kaldi reads WAV only
        command = ["add-noise", "--snr", 200, "--sample-frequency", 8000, fold / name, home / name]
        run_commands([command], home / "convert", 1)
    command = [
        sys.executable,
        ROOT / "tests/host.py",
        ROOT / "local/asc_lexicon.txt",
        "train",
        *sets,
    ]
    subprocess.run(list(map(str, command)), cwd=home, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, nargs="?", default=Path())
    work = parser.parse_args().work.resolve()
    home = work / "exp/asc/kaldi_models"
    if not (home / "exp/tri3/graph/num_pdfs").exists():
        shutil.rmtree(home, ignore_errors=True)
        train_with_kaldi(home, work / "data/asc/fold0/vts")
    os.chdir(home)
    run_commands([("train-ica", "data/train", "exp/ica")], Path("ica"), 1)
    print("| Model: adaptation | 0 words |", *(f"{n} words |" for n in AMOUNTS))
    for number, (title, (model, options)) in enumerate(ROWS.items()):
        cells = [(n, c, f"exp/{model}/{number}_{n}_{c}") for n in (0, *AMOUNTS) for c in CONDITIONS]
        adaptations = [
            ("adapt", *options, f"data/adapt{n}_{c}", "data/lang", f"exp/{model}", f"{out}_adapt")
            for n, c, out in cells
            if n
        ]
        decodes = [
            (
                "decode",
                *["--adapt-dir", f"{out}_adapt"] * bool(n),
                f"exp/{model}/graph",
                f"data/test_{c}",
                out,
            )
            for n, c, out in cells
        ]
        for commands in (adaptations, decodes):
            run_commands(commands, Path(title), usable_cores())
        rates = iter(Path(out, "wer").read_text().split()[1] for *_, out in cells)
        print(f"| {title} |", *(f"{clean} / {next(rates)} |" for clean in rates), flush=True)


if __name__ == "__main__":
    main()
