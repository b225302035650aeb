"""The default recogniser's data directories: each fold's speech, compensated for noise.

A fold's model of clean speech comes from its training speakers alone.
"""

from pathlib import Path

from experiment import experiment_arguments, run_as_jobs
from settings import Settings

from pyspk.cli.batch import run_commands


def main() -> None:
    args = experiment_arguments(__doc__)
    settings = Settings.load(args.settings)
    amounts = [words for words in settings.all_adaptation_words if words]

    def subset(fold: str, part: str, source: Path, out: Path) -> tuple[object, ...]:
        return (
            "subset-data-dir",
            "--utt-list",
            args.data / "local" / fold / f"{part}.list",
            source,
            out,
        )

    splits, models, compensations, subsets = [], [], [], []
    for fold in settings.fold_names:
        plain, compensated = args.data / fold / "cepstra", args.data / fold / "vts"
        vts = args.exp / fold / "vts"
        splits.append(subset(fold, "train", args.data / "cepstra/clean", plain / "train"))
        models.append(("train-vts", "--nj", 1, plain / "train", vts))
        compensations.append(("apply-vts", "--nj", 1, plain / "train", vts, compensated / "train"))
        for condition in settings.all_conditions:
            name = f"held_out_{condition}"
            splits.append(subset(fold, "held_out", args.data / "cepstra" / condition, plain / name))
            compensations.append(("apply-vts", "--nj", 1, plain / name, vts, compensated / name))
            subsets += [
                subset(fold, part, compensated / name, compensated / f"{part}_{condition}")
                for part in ["test", *(f"adapt{words}" for words in amounts)]
            ]
    run_commands(splits, args.exp / "log/split", args.nj)
    run_as_jobs(args, "train_vts", models)
    run_as_jobs(args, "apply_vts", compensations)
    run_commands(subsets, args.exp / "log/subset", args.nj)


if __name__ == "__main__":
    main()
