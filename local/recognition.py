"""The experiment on isolated words: every system, in every condition, with every amount of speech.

It runs steps/adapt.sh and steps/decode.sh once for each cell and fold, through
`pyspk.cli.batch`. The first line of each log is the command, which also runs alone.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from experiment import experiment_arguments, run_as_jobs
from settings import Settings

from pyspk.adaptation.adapter import ALPHAS
from pyspk.evaluation.wer import Transcripts, word_errors
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_transcripts, read_transcripts
from pyspk.output import Output

log = logging.getLogger("pyspk.recipe")

FIXED_ALPHA_NAMES = {alpha: f"ica_alpha{alpha:g}" for alpha in ALPHAS} | {0: "ica_si", 1: "ica_sd"}
# Each of the paper's systems has a model and an --alpha. {} stands for the form of MLLR.
PAPER_SYSTEMS = {
    "mfcc_{}": ("tri_mfcc", "auto"),
    **{f"{name}_{{}}": ("tri_ica", f"{alpha:g}") for alpha, name in FIXED_ALPHA_NAMES.items()},
    "ica_smooth_{}": ("tri_ica", "auto"),
    "ica_sd_{}_sat": ("tri_ica_sat", "1"),
    "ica_smooth_{}_sat": ("tri_ica_sat", "auto"),
}
# The paper adapts with one transform of the means, and nothing else.
PAPER_OPTIONS = ("--fmllr", "none", "--classes", 1, "--map-frames", "none")


@dataclass(frozen=True)
class Cell:
    system: str
    condition: str
    words: int
    model: str = field(default="sat", compare=False)
    features: str = field(default="vts", compare=False)  # the folder of a fold's data directories
    options: tuple[object, ...] = field(default=(), compare=False)  # of steps/adapt.sh


def all_cells(settings: Settings) -> Iterator[Cell]:
    if settings.runs("default"):
        for condition, words in product(settings.all_conditions, settings.all_adaptation_words):
            yield Cell("default", condition, words)
            if condition in settings.conditions:
                yield Cell("default_feature_only", condition, words, options=("--feature-only",))
    if settings.runs("paper"):
        for name, form in product(PAPER_SYSTEMS, settings.mllr_forms):
            model, alpha = PAPER_SYSTEMS[name]
            options = (
                "--alpha",
                alpha,
                "--mllr",
                form,
                "--prior-frames",
                settings.mllr_prior_frames,
            )
            for condition, words in product(settings.conditions, settings.adaptation_words):
                yield Cell(name.format(form), condition, words, model, "", options + PAPER_OPTIONS)


@dataclass(frozen=True)
class Fold:
    data: Path
    exp: Path
    skips_bad: bool

    def directory(self, step: str, cell: Cell) -> Path:
        """Unadapted, all the systems of a model are the same, and share one decode."""
        name = cell.system if cell.words else "unadapted"
        return self.exp / cell.model / f"{step}_{name}_{cell.condition}_{cell.words}"

    def test_data(self, cell: Cell) -> Path:
        return self.data / cell.features / f"test_{cell.condition}"

    def adapt_command(self, cell: Cell) -> tuple[object, ...]:
        speech = self.data / cell.features / f"adapt{cell.words}_{cell.condition}"
        lang, out = self.data.parent / "lang", self.directory("adapt", cell)
        options = ("--skip-bad", "true") * self.skips_bad + cell.options
        return ("adapt", "--nj", 1, *options, speech, lang, out.parent, out)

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
        family, _, form = cell.system.rpartition("_")
        if family == "ica_smooth":
            names = [f"{name}_{form}" for name in FIXED_ALPHA_NAMES.values()]
            fixed = [pooled[replace(cell, system=name)] for name in names]
            tests = [DataDir(fold.test_data(cell)) for fold in folds]
            pooled[replace(cell, system=f"ica_oracle_{form}")] = oracle(fixed, tests)
    return pooled


def main() -> None:
    args = experiment_arguments(__doc__, ("adapt", "decode"))
    settings = Settings.load(args.settings)
    folds = [
        Fold(args.data / name, args.exp / name, settings.skip_bad) for name in settings.fold_names
    ]
    cells = list(all_cells(settings))

    if args.step == "adapt":
        commands = [fold.adapt_command(cell) for fold in folds for cell in cells if cell.words]
    else:
        commands = list(
            dict.fromkeys(fold.decode_command(cell) for fold in folds for cell in cells)
        )
    log.info("%d runs of %s, each with its log under %s", len(commands), args.step, args.exp)
    run_as_jobs(args, args.step, commands)

    if args.step == "decode":
        with Output(args.exp / "recognition", "pool", {}) as output:
            for cell, hypotheses in pool(cells, folds).items():
                name = f"{cell.system}/{cell.condition}_{cell.words}.hyp"
                output.write(name, format_transcripts(hypotheses))


if __name__ == "__main__":
    main()
