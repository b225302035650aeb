"""Verification trials, `model utterance [target|nontarget]`, and their scores."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from pyspk.errors import InputError
from pyspk.kaldi.text import read_lines

Trial = tuple[str, str]  # model, utterance
_LABELS = {"target": True, "nontarget": False}


def read_trials(path: Path) -> dict[Trial, bool | None]:
    """Whether each trial is a target, in file order. Either all have a label or none has."""
    trials: dict[Trial, bool | None] = {}
    columns = None
    for number, line in read_lines(path):
        fields = line.split()
        columns = columns or len(fields)
        label = _LABELS.get(fields[-1]) if len(fields) == 3 else None
        if len(fields) != columns or (columns != 2 and label is None):
            raise InputError(
                f"{path}:{number}: expected `model utterance`, then `target` or `nontarget` "
                f"on all lines or on none: {line}"
            )
        if (fields[0], fields[1]) in trials:
            raise InputError(f"{path}:{number}: the trial {fields[0]} {fields[1]} appears twice")
        trials[fields[0], fields[1]] = label
    if not trials:
        raise InputError(f"{path} is empty")
    return trials


def format_trials(trials: Mapping[Trial, bool]) -> str:
    names = {is_target: name for name, is_target in _LABELS.items()}
    return "".join(f"{model} {key} {names[label]}\n" for (model, key), label in trials.items())


def read_scores(path: Path) -> dict[Trial, float]:
    scores = {}
    for number, line in read_lines(path):
        try:
            model, utterance, text = line.split()
            score = float(text)
        except ValueError:
            score = math.nan
        if math.isnan(score):
            raise InputError(f"{path}:{number}: expected `model utterance score`: {line}")
        scores[model, utterance] = score
    return scores


def format_scores(scores: Iterable[tuple[Trial, float]]) -> str:
    return "".join(f"{model} {utterance} {score:.5f}\n" for (model, utterance), score in scores)
