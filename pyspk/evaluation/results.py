"""Scoring the hypothesis and score files that a recipe leaves under its experiment directory."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyspk.errors import InputError, concerning, listing
from pyspk.evaluation.bootstrap import rate_interval, speaker_intervals
from pyspk.evaluation.detection import ScoredTrials
from pyspk.evaluation.wer import WordErrors, word_errors
from pyspk.kaldi.data_dir import group_by_value
from pyspk.kaldi.stream import parse_number
from pyspk.kaldi.text import read_keyed, read_text, read_transcripts
from pyspk.kaldi.trials import Trial, iterate_trials, read_scores

Cell = tuple[str, str, int]  # system, condition, adaptation words
Test = tuple[str, str, str]  # system, condition, kind of trial


@dataclass(frozen=True)
class Results:
    recognition: Mapping[Cell, WordErrors]
    by_speaker: Mapping[Cell, Mapping[str, WordErrors]]  # empty without utt2spk
    mistakes: Mapping[Cell, Sequence[tuple[str, str, str]]]  # utterance, reference, hypothesis
    verification: Mapping[Test, Mapping[str, Any]]
    trials: Mapping[Test, ScoredTrials]
    pairs: Mapping[str, Sequence[Trial]]  # by kind, in the order of the scores
    thresholds: Mapping[str, float]  # of the calibrated systems
    speakers: Mapping[str, str]  # by utterance

    @property
    def kinds_of_trial(self) -> list[str]:
        return list(self.pairs)

    @property
    def main_verifier(self) -> str:
        """A calibrated one, or else the one with the lowest EER."""
        eer = {key: figures["eer_percent"] for key, figures in self.verification.items()}
        return min(eer, key=lambda key: (key[0] not in self.thresholds, eer[key]))[0]

    def error_reduction(self, system: str, condition: str, words: int) -> float | None:
        """The percentage of errors that a system saves over MFCC with the same form of MLLR."""
        baseline = "mfcc_diag" if "diag" in system.split("_") else "mfcc_full"
        ours = self.recognition.get((system, condition, words))
        theirs = self.recognition.get((baseline, condition, words))
        return (
            100 * (1 - ours.errors / theirs.errors) if ours and theirs and theirs.errors else None
        )

    def spread(self, cell: Cell) -> dict[str, Any]:
        """How a WER varies over speakers, and how it differs from the same system's unadapted."""
        if not (speakers := self.by_speaker.get(cell)):
            return {}
        errors, words = np.array([(each.errors, each.words) for each in speakers.values()]).T
        worst = max(speakers, key=lambda name: speakers[name].percent)
        spread = {
            "interval": rate_interval(errors, words),
            "worst_speaker": worst,
            "worst_speaker_percent": speakers[worst].percent,
        }
        if cell[2] and (unadapted := self.by_speaker.get((cell[0], cell[1], 0))):
            changes = errors - [unadapted[name].errors for name in speakers]
            spread["change_interval"] = rate_interval(changes, words)
        return spread

    def as_json(self) -> dict[str, Any]:
        tree: dict[str, Any] = {"recognition": {}, "verification": {}}
        for (system, condition, words), errors in self.recognition.items():
            reduction = self.error_reduction(system, condition, words)
            figures = {"wer_percent": errors.percent, "error_reduction_percent": reduction}
            by_words = tree["recognition"].setdefault(system, {}).setdefault(condition, {})
            by_words[words] = (
                figures | dataclasses.asdict(errors) | self.spread((system, condition, words))
            )
        for (system, condition, kind), detection in self.verification.items():
            by_kind = tree["verification"].setdefault(system, {}).setdefault(condition, {})
            by_kind[kind] = detection
        return tree


def is_published(system: str) -> bool:
    """Whether it is one of the recognisers of Park and Kim, as the recipe names them."""
    features = r"mfcc|ica_(si|sd|smooth|oracle|alpha[\d.]+)"
    return bool(re.fullmatch(rf"({features})_(full|diag)(_sat)?", system))


def conditions_of(keys: Iterable[tuple[str, str, object]]) -> list[str]:
    names = {condition for _, condition, _ in keys}
    return sorted(names, key=lambda name: (name != "clean", name != "noisy", name))


def collect_results(
    directory: Path, text: Path | None, trial_lists: Mapping[str, Path], utt2spk: Path | None
) -> Results:
    if not (text or trial_lists):
        raise InputError("give --text to score hypotheses, or --trials to score trials")
    recognition, by_speaker, mistakes = {}, {}, {}
    references = read_transcripts(text) if text else {}
    speakers = read_keyed(utt2spk, fields=1) if utt2spk else None
    if speakers is not None and (unknown := sorted(references.keys() - speakers.keys())):
        raise InputError(f"{utt2spk} lacks {listing(unknown)}")
    groups = group_by_value({key: speakers[key] for key in references}) if speakers else {}
    for path in sorted(directory.glob("recognition/*/*.hyp")) if text else ():
        condition, _, words = path.stem.rpartition("_")
        if not words.isdecimal():
            raise InputError(f"{path}: expected the name <condition>_<adaptation words>.hyp")
        hypotheses = read_transcripts(path)
        if unmatched := sorted(hypotheses.keys() ^ references.keys()):
            raise InputError(
                f"only one of {path} and {text} has {listing(unmatched)}; decode again"
            )
        cell = path.parent.name, condition, int(words)
        recognition[cell] = word_errors(references, hypotheses)
        mistakes[cell] = [
            (key, " ".join(words), " ".join(hypotheses[key]))
            for key, words in references.items()
            if words != hypotheses[key]
        ]
        by_speaker[cell] = {
            name: word_errors({key: references[key] for key in keys}, hypotheses)
            for name, keys in groups.items()
        }

    verification, scored, thresholds = {}, {}, {}
    pairs = {kind: [t for _, t in iterate_trials(path)] for kind, path in trial_lists.items()}
    for path in sorted(directory.glob("verification/*/*.scores")) if pairs else ():
        system, scores = path.parent.name, read_scores(path)
        if (threshold_file := path.with_name("threshold")).exists():
            thresholds[system] = parse_number(float, read_text(threshold_file))
        for kind, trials in pairs.items():
            with concerning(f"{path}, with {trial_lists[kind]}"):
                test = system, path.stem, kind
                scored[test] = _with_scores(trials, scores)
                verification[test] = _measures(
                    trials, scored[test], thresholds.get(system), speakers
                )

    if not recognition and not verification:
        raise InputError(f"{directory} has no hypotheses or scores; decode or verify first")
    return Results(
        recognition, by_speaker, mistakes, verification, scored, pairs, thresholds, speakers or {}
    )


def _with_scores(trials: Sequence[Trial], scores: Mapping[tuple[str, str], float]) -> ScoredTrials:
    if not all(trial[:2] in scores for trial in trials):
        raise InputError("some trials have no score; verify again")
    values, labels = [scores[t[:2]] for t in trials], [bool(t.is_target) for t in trials]
    return ScoredTrials(np.array(values), np.array(labels))


def _measures(
    trials: Sequence[Trial],
    scored: ScoredTrials,
    threshold: float | None,
    utt2spk: Mapping[str, str] | None,
) -> Mapping[str, Any]:
    """A system with a threshold is calibrated, and gets more measures, and intervals for them."""
    if threshold is None or utt2spk is None:
        return scored.summary(threshold)
    if unknown := sorted({trial.utterance for trial in trials} - utt2spk.keys()):
        raise InputError(f"utt2spk lacks {listing(unknown)}")
    owners = {trial.model: utt2spk[trial.utterance] for trial in trials if trial.is_target}
    pairs = [(owners.get(t.model, t.model), utt2spk[t.utterance]) for t in trials]
    claimed, speaking = np.unique(pairs, return_inverse=True)[1].reshape(-1, 2).T
    return {
        **scored.summary(threshold),
        "intervals": speaker_intervals(scored, claimed, speaking, threshold),
    }
