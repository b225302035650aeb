"""What each part of the default recogniser is worth, after `./run.sh --corpus asc`.

Each row changes one thing. Prints WER %, clean / noisy, pooled over the three folds.
"""

import argparse
import itertools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from pyspk.cli.batch import run_commands

Command = tuple[object, ...]

FOLDS, CONDITIONS, AMOUNTS = ("fold0", "fold1", "fold2"), ("clean", "noisy"), (0, 5, 40)
LEAVES, GAUSSIANS = 600, 2500


@dataclass(frozen=True)
class Training:
    features: str = "vts"
    step: tuple[str, ...] = ("train-lda-mllt",)
    ica_on_cepstra: bool = False
    sat: bool = True
    learned_prior: bool = True


def lda(*options: str) -> tuple[str, ...]:
    return "train-lda-mllt", *options


ROWS: dict[str, tuple[Training, str]] = {  # with the options of steps/adapt.sh
    "The whole system": (Training(), ""),
    "No noise compensation": (Training("cepstra", lda("--cmvn-scope", "utterance")), ""),
    "ICA in place of MLLT": (Training(step=lda("--decorrelation", "ica")), ""),
    "Neither after LDA": (Training(step=lda("--decorrelation", "none")), ""),
    "Deltas in place of LDA": (Training(step=("train-deltas",)), ""),
    "Deltas, with ICA on the cepstra": (Training(step=("train-deltas",), ica_on_cepstra=True), ""),
    "No SAT": (Training(sat=False), ""),
    "No SAT, ICA in place of MLLT": (Training(step=lda("--decorrelation", "ica"), sat=False), ""),
    "A prior not learned from speakers": (Training(learned_prior=False), ""),
    "No prior": (Training(), "--prior-frames 0"),
    "No fMLLR": (Training(), "--fmllr none"),
    "No MLLR": (Training(), "--mllr none"),
    "No MAP": (Training(), "--map-frames none"),
    "Diagonal transforms": (Training(), "--fmllr diag --mllr diag"),
    "Eight regression classes": (Training(), "--classes 8"),
    "Variances too": (Training(), "--variances"),
    "Unsupervised": (Training(), "--graph-dir {graph}"),
}


class Ablation:
    def __init__(self, work: Path) -> None:
        self.data, self.exp = work / "data/asc", work / "exp/asc"
        self.models = {Training(): [self.exp / fold / "sat" for fold in FOLDS]}

    def model_dirs(self, training: Training) -> list[Path]:
        if training not in self.models:
            homes = [self.exp / fold / f"ablation{len(self.models)}" for fold in FOLDS]
            if training.learned_prior:
                for commands in zip(*map(self._steps, [training] * 3, FOLDS, homes), strict=True):
                    run(list(commands))
            else:
                priors = ("speaker_prior.ark", "trans.1")  # the second would serve for the first
                ignore = shutil.ignore_patterns(*priors, "adapt_*", "decode_*", "ab*")
                for home, model in zip(homes, self.models[Training()], strict=True):
                    shutil.copytree(model, home / "final", ignore=ignore, dirs_exist_ok=True)
            self.models[training] = [home / "final" for home in homes]
        return self.models[training]

    def _steps(self, training: Training, fold: str, home: Path) -> list[Command]:
        speech, lang = self.data / fold / training.features / "train", self.data / "lang"
        sized, final = ("--nj", 1, LEAVES, GAUSSIANS, speech, lang), home / "final"
        steps: list[Command] = []
        start, options = self.exp / fold / "deltas", training.step
        if training.ica_on_cepstra:
            steps.append(("train-ica", speech, home / "ica"))
            options += ("--ica-dir", str(home / "ica"))
        steps.append((*options, *sized, start, home / "first" if training.sat else final))
        if training.sat:
            steps.append(("train-sat", *sized, home / "first", final))
        return [*steps, ("mkgraph", self.data / "lang_test", final, final / "graph")]

    def wer(self, training: Training, options: str, condition: str, words: int) -> float:
        subsets: list[Command] = []
        adaptations: list[Command] = []
        decodes: list[Command] = []
        for fold, model in zip(FOLDS, self.model_dirs(training), strict=True):
            folder, graph = self.data / fold / training.features, model / "graph"
            parts = ["test", f"adapt{words}"] if words else ["test"]
            for part in parts if training.features != "vts" else ():
                source, out = (folder / f"{name}_{condition}" for name in ("held_out", part))
                keys = self.data / "local" / fold / f"{part}.list"
                subsets.append(("subset-data-dir", "--utt-list", keys, source, out))
            chosen = [option.format(graph=graph) for option in options.split()]
            speech, adapt_dir = folder / f"{parts[-1]}_{condition}", model / "ablation_adapt"
            adaptations.append(
                ("adapt", "--nj", 1, *chosen, speech, self.data / "lang", model, adapt_dir)
            )
            adapted = ("--adapt-dir", adapt_dir) if words else ()
            test, out = folder / f"test_{condition}", model / "ablation_decode"
            decodes.append(("decode", "--nj", 1, *adapted, graph, test, out))
        run(subsets)
        run(adaptations if words else [])
        run(decodes)
        lines = [(Path(str(command[-1])) / "wer").read_text() for command in decodes]
        return sum(float(line.split()[1]) for line in lines) / len(lines)  # folds are equal in size


def run(commands: list[Command]) -> None:
    run_commands(commands, Path("ablation"), os.cpu_count() or 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, nargs="?", default=Path())
    ablation = Ablation(parser.parse_args().work)
    print("| Change |", " | ".join(f"{words} words" for words in AMOUNTS), "|")
    print("|---" + "|---:" * len(AMOUNTS) + "|")
    for name, (training, options) in ROWS.items():
        rates = [
            f"{ablation.wer(training, options, condition, words):.2f}"
            for words, condition in itertools.product(AMOUNTS, CONDITIONS)
        ]
        cells = map(" / ".join, zip(rates[::2], rates[1::2], strict=True))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
