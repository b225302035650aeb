"""The experiment on sentences: unsupervised adaptation, with weights from held-out speakers.

`adapt` tries a grid of decoding weights on the fold `dev`, and adapts the fold `final` with the
best. `decode` then recognises that fold, which is the test set.
"""

import itertools
import logging
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from experiment import experiment_arguments, run_as_jobs
from settings import Settings

from pyspk.evaluation.wer import word_errors
from pyspk.kaldi.text import read_text, read_transcripts
from pyspk.output import Output

log = logging.getLogger("pyspk.recipe")

LANGUAGE_WEIGHTS = (10, 14, 20, 28, 40)  # the acoustic scale is the inverse
WORD_PENALTIES = (0.0, 1.0)
SYSTEMS = ("default", "default_unadapted")


class Fold:
    def __init__(self, data: Path, exp: Path, name: str) -> None:
        self.lang, self.data, self.model = data / "lang", data / name / "vts", exp / name / "sat"

    def adapt(self, condition: str, weights: Sequence[str]) -> tuple[object, ...]:
        speech, out = self.data / f"test_{condition}", self.model / f"adapt_{condition}"
        options = ("--nj", 1, "--graph-dir", self.model / "graph", *weights)
        return "adapt", *options, speech, self.lang, self.model, out

    def decode(
        self, system: str, condition: str, weights: Sequence[str], out: Path
    ) -> tuple[object, ...]:
        adapted = ("--adapt-dir", self.model / f"adapt_{condition}") if system == "default" else ()
        speech = self.data / f"test_{condition}"
        return "decode", "--nj", 1, *adapted, *weights, self.model / "graph", speech, out


def choose_weights(dev: Fold, args: Namespace) -> list[str]:
    grid = {
        dev.model / f"decode_{weight}_{penalty:g}": [
            f"--acwt={1 / weight:.4f}",
            f"--word-ins-penalty={penalty:g}",
        ]
        for weight, penalty in itertools.product(LANGUAGE_WEIGHTS, WORD_PENALTIES)
    }
    run_as_jobs(args, "adapt_dev", [dev.adapt("clean", [])])
    decodes = [dev.decode("default", "clean", weights, out) for out, weights in grid.items()]
    run_as_jobs(args, "decode_dev", decodes)
    references = read_transcripts(dev.data / "test_clean/text")
    errors = {out: word_errors(references, read_transcripts(out / "hyp.txt")) for out in grid}
    best = min(grid, key=lambda out: errors[out].errors)
    log.info("%s is best on the held-out speakers: %s", " ".join(grid[best]), errors[best])
    return grid[best]


def main() -> None:
    args = experiment_arguments(__doc__, ("adapt", "decode"))
    dev, final = (Fold(args.data, args.exp, name) for name in ("dev", "final"))
    conditions = Settings.load(args.settings).all_conditions

    if args.step == "adapt":
        weights = choose_weights(dev, args)
        with Output(args.exp / "dev", "weights", {}) as output:
            output.write("decode_opts", " ".join(weights) + "\n")
        run_as_jobs(args, "adapt", [final.adapt(name, weights) for name in conditions])
        return
    weights = read_text(args.exp / "dev/decode_opts").split()
    cells = list(itertools.product(SYSTEMS, conditions))
    outs = {cell: final.model / "decode_{}_{}".format(*cell) for cell in cells}
    run_as_jobs(args, "decode", [final.decode(*cell, weights, outs[cell]) for cell in cells])
    with Output(args.exp / "recognition", "pool", {}) as output:
        for (system, condition), out in outs.items():
            output.write(f"{system}/{condition}_0.hyp", read_text(out / "hyp.txt"))


if __name__ == "__main__":
    main()
