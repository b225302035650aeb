"""Scoring the hypothesis and score files that a recipe leaves under its experiment directory."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspk.errors import InputError, listing
from pyspk.evaluation.detection import Detection, evaluate
from pyspk.evaluation.wer import WordErrors, word_errors
from pyspk.kaldi.text import read_transcripts
from pyspk.kaldi.trials import read_scores, read_trials


@dataclass(frozen=True)
class Results:
    recognition: Mapping[tuple[str, str, int], WordErrors]  # system, condition, adaptation words
    verification: Mapping[tuple[str, str, str], Detection]  # system, condition, kind of trial

    def error_reduction(self, system: str, condition: str, words: int) -> float | None:
        """The percentage of errors that a system saves over MFCC with the same form of MLLR."""
        baseline = "mfcc_diag" if "diag" in system.split("_") else "mfcc_full"
        ours = self.recognition.get((system, condition, words))
        theirs = self.recognition.get((baseline, condition, words))
        return (
            100 * (1 - ours.errors / theirs.errors) if ours and theirs and theirs.errors else None
        )

    def as_json(self) -> dict[str, Any]:
        tree: dict[str, Any] = {"recognition": {}, "verification": {}}
        for (system, condition, words), errors in self.recognition.items():
            reduction = self.error_reduction(system, condition, words)
            figures = {"wer_percent": errors.percent, "error_reduction_percent": reduction}
            by_words = tree["recognition"].setdefault(system, {}).setdefault(condition, {})
            by_words[words] = figures | dataclasses.asdict(errors)
        for (system, condition, kind), detection in self.verification.items():
            by_kind = tree["verification"].setdefault(system, {}).setdefault(condition, {})
            by_kind[kind] = dataclasses.asdict(detection)
        return tree


def collect_results(directory: Path, text: Path | None, trial_lists: Mapping[str, Path]) -> Results:
    recognition = {}
    references = read_transcripts(text) if text else {}
    for path in sorted(directory.glob("recognition/*/*.hyp")) if text else ():
        condition, _, words = path.stem.rpartition("_")
        if not words.isdecimal():
            raise InputError(f"{path}: expected the name <condition>_<adaptation words>.hyp")
        hypotheses = read_transcripts(path)
        if unmatched := sorted(hypotheses.keys() ^ references.keys()):
            raise InputError(
                f"only one of {path} and {text} has {listing(unmatched)}; decode again"
            )
        recognition[path.parent.name, condition, int(words)] = word_errors(references, hypotheses)

    verification = {}
    trials = {kind: read_trials(path) for kind, path in trial_lists.items()}
    for path in sorted(directory.glob("verification/*/*.scores")) if trials else ():
        scores = read_scores(path)
        for kind, labels in trials.items():
            if not labels.keys() <= scores.keys():
                raise InputError(f"{path} lacks trials of {trial_lists[kind]}; verify again")
            verification[path.parent.name, path.stem, kind] = evaluate(labels, scores)

    if not recognition and not verification:
        raise InputError(f"{directory} has no hypotheses or scores; decode or verify first")
    return Results(recognition, verification)
