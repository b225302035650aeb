"""The recognition experiment: every system, in every condition, with every amount of speech.

It runs steps/adapt.sh and steps/decode.sh once for each cell and fold, through
`pyspk.cli.batch`. The first line of each log is the command, which also runs alone.
"""

import argparse
import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from settings import Settings

from pyspk.adaptation.speaker import ALPHAS
from pyspk.cli.batch import run_commands
from pyspk.evaluation.wer import Transcripts, word_errors
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_transcripts, read_transcripts
from pyspk.output import Output

log = logging.getLogger("pyspk.recipe")

FIXED_ALPHA_NAMES = {alpha: f"ica_alpha{alpha:g}" for alpha in ALPHAS} | {0: "ica_si", 1: "ica_sd"}
# Each system's model and --alpha. {} stands for the form of MLLR.
SYSTEMS = {
    "mfcc_{}": ("tri_mfcc", "auto"),
    **{f"{name}_{{}}": ("tri_ica", f"{alpha:g}") for alpha, name in FIXED_ALPHA_NAMES.items()},
    "ica_smooth_{}": ("tri_ica", "auto"),
    "ica_sd_{}_sat": ("tri_ica_sat", "1"),
    "ica_smooth_{}_sat": ("tri_ica_sat", "auto"),
}


@dataclass(frozen=True)
class Cell:
    system: str
    form: str
    condition: str
    words: int

    @property
    def result_file(self) -> str:
        return f"{self.system.format(self.form)}/{self.condition}_{self.words}.hyp"


@dataclass(frozen=True)
class Fold:
    data: Path
    exp: Path

    def directory(self, step: str, cell: Cell) -> Path:
        """Unadapted, all the systems of a model are the same, and share one decode."""
        name = cell.system.format(cell.form) if cell.words else "unadapted"
        return self.exp / SYSTEMS[cell.system][0] / f"{step}_{name}_{cell.condition}_{cell.words}"

    def test_data(self, cell: Cell) -> Path:
        return self.data / f"test_{cell.condition}"

    def adapt_command(self, cell: Cell, prior_frames: int) -> tuple[object, ...]:
        model, alpha = SYSTEMS[cell.system]
        speech = self.data / f"adapt{cell.words}_{cell.condition}"
        return (
            *("adapt", "--nj", 1, "--alpha", alpha, "--mllr", cell.form),
            *("--prior-frames", prior_frames),
            *(speech, self.data.parent / "lang", self.exp / model, self.directory("adapt", cell)),
        )

    def decode_command(self, cell: Cell) -> tuple[object, ...]:
        adaptation = ("--adapt-dir", self.directory("adapt", cell)) if cell.words else ()
        out = self.directory("decode", cell)
        return ("decode", "--nj", 1, *adaptation, out.parent / "graph", self.test_data(cell), out)


def oracle(candidates: Sequence[Transcripts], tests: Sequence[DataDir]) -> Transcripts:
    """For each speaker, the candidate with the fewest errors on the test speech itself."""
    chosen: dict[str, Sequence[str]] = {}
    for test in tests:
        transcripts = test.transcripts()
        for keys in test.spk2utt.values():
            references = {key: transcripts[key] for key in keys}
            errors = [word_errors(references, candidate).errors for candidate in candidates]
            best = candidates[errors.index(min(errors))]
            chosen |= {key: best[key] for key in keys}
    return chosen


def pool(cells: Sequence[Cell], folds: Sequence[Fold]) -> Mapping[Cell, Transcripts]:
    pooled: dict[Cell, Transcripts] = {}
    for cell in cells:
        parts = [read_transcripts(fold.directory("decode", cell) / "hyp.txt") for fold in folds]
        pooled[cell] = {key: words for part in parts for key, words in part.items()}
    for cell in cells:
        if cell.system == "ica_smooth_{}":
            setting = (cell.form, cell.condition, cell.words)
            fixed = [pooled[Cell(f"{name}_{{}}", *setting)] for name in FIXED_ALPHA_NAMES.values()]
            tests = [DataDir(fold.test_data(cell)) for fold in folds]
            pooled[Cell("ica_oracle_{}", *setting)] = oracle(fixed, tests)
    return pooled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nj", type=int, default=1)
    parser.add_argument("step", choices=("adapt", "decode"))
    parser.add_argument("settings", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("exp", type=Path)
    args = parser.parse_args()
    settings = Settings.load(args.settings)
    folds = [Fold(args.data / f"fold{k}", args.exp / f"fold{k}") for k in settings.folds]
    axes = (SYSTEMS, settings.mllr_forms, settings.conditions, settings.adaptation_words)
    cells = [Cell(*values) for values in itertools.product(*axes)]

    if args.step == "adapt":
        prior = settings.mllr_prior_frames
        commands = [
            fold.adapt_command(cell, prior) for fold in folds for cell in cells if cell.words
        ]
    else:
        commands = list(
            dict.fromkeys(fold.decode_command(cell) for fold in folds for cell in cells)
        )
    log.info("%d runs of %s, each with its log under %s", len(commands), args.step, args.exp)
    run_commands(commands, args.step, args.nj)

    if args.step == "decode":
        with Output(args.exp / "recognition", "pool", {}) as output:
            for cell, hypotheses in pool(cells, folds).items():
                output.write(cell.result_file, format_transcripts(hypotheses))


if __name__ == "__main__":
    main()
