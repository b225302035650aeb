"""Verification trials, `model utterance [target|nontarget]`, and their scores."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pyspk.arrays import Bools, Ints
from pyspk.errors import InputError, concerning
from pyspk.kaldi.text import read_lines

_LABELS = {"target": True, "nontarget": False}


class Trial(NamedTuple):
    model: str
    utterance: str
    is_target: bool | None = None


def iterate_trials(path: Path) -> Iterator[tuple[int, Trial]]:
    """Each trial with its line number. Either all have a label or none has."""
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
        yield number, Trial(fields[0], fields[1], label)
    if columns is None:
        raise InputError(f"{path} is empty")


@dataclass(frozen=True)
class TrialList:
    """Nine bytes a trial, so that millions fit."""

    models: Sequence[str]
    utterances: Sequence[str]
    model_of: Ints  # each trial's position in `models`
    utterance_of: Ints
    is_target: Bools  # empty without labels

    @classmethod
    def read(cls, path: Path, check: Callable[[Trial], None]) -> Self:
        """`check` raises InputError for a trial that cannot be scored."""
        models: dict[str, int] = {}
        utterances: dict[str, int] = {}
        positions, labels = array("i"), array("b")
        for number, trial in iterate_trials(path):
            if trial.model not in models or trial.utterance not in utterances:
                with concerning(f"{path}:{number}"):
                    check(trial)
            positions.append(models.setdefault(trial.model, len(models)))
            positions.append(utterances.setdefault(trial.utterance, len(utterances)))
            if trial.is_target is not None:
                labels.append(trial.is_target)
        model_of, utterance_of = np.frombuffer(positions, np.int32).reshape(-1, 2).T
        return cls([*models], [*utterances], model_of, utterance_of, np.array(labels, bool))


def format_trials(trials: Iterable[Trial]) -> str:
    return "".join(
        f"{t.model} {t.utterance} {'' if t.is_target else 'non'}target\n" for t in trials
    )


def read_scores(path: Path) -> dict[tuple[str, str], float]:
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
