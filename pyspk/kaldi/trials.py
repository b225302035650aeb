"""Verification trials, in Kaldi's or VoxCeleb's column order, and their scores."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pyspk.arrays import Bools, Floats, Ints
from pyspk.errors import InputError, concerning
from pyspk.kaldi.text import read_lines

LINES_AT_ONCE = 10_000
# By their place in the line: VoxCeleb's come first, and Kaldi's last.
_LABELS = {0: {"1": True, "0": False}, -1: {"target": True, "nontarget": False}}


class Trial(NamedTuple):
    model: str
    utterance: str
    is_target: bool | None = None


def iterate_trials(path: Path) -> Iterator[tuple[int, Trial]]:
    """Each trial with its line number. Either all have a label or none has."""
    return ((number, Trial(model, key, label)) for number, model, key, label in _rows(path))


def _rows(path: Path) -> Iterator[tuple[int, str, str, bool | None]]:
    """The first line sets the form of all."""
    columns = place = 0
    for number, line in read_lines(path):
        fields = line.split()
        if not columns:
            columns = len(fields)
            place = 0 if fields[0] in _LABELS[0] and fields[-1] not in _LABELS[-1] else -1
        is_whole = len(fields) == columns
        label = _LABELS[place].get(fields.pop(place)) if len(fields) == 3 else None
        if not is_whole or (columns != 2 and label is None):
            raise InputError(
                f"{path}:{number}: expected every line to be `model utterance`, or `model "
                f"utterance target|nontarget`, or `1|0 model utterance`: {line}"
            )
        yield number, fields[0], fields[1], label
    if not columns:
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
        for number, model, key, is_target in _rows(path):
            if model not in models or key not in utterances:
                with concerning(f"{path}:{number}"):
                    check(Trial(model, key))
                models.setdefault(model, len(models))
                utterances.setdefault(key, len(utterances))
            positions.append(models[model])
            positions.append(utterances[key])
            if is_target is not None:
                labels.append(is_target)
        model_of, utterance_of = np.frombuffer(positions, np.int32).reshape(-1, 2).T
        return cls([*models], [*utterances], model_of, utterance_of, np.array(labels, bool))

    def format_scores(self, scores: Floats) -> Iterator[str]:
        """Lines of `model utterance score`, many at a time."""
        models, utterances = self.models, self.utterances
        for first in range(0, len(scores), LINES_AT_ONCE):
            columns = self.model_of, self.utterance_of, scores
            rows = zip(*(c[first : first + LINES_AT_ONCE].tolist() for c in columns), strict=True)
            yield "".join([f"{models[m]} {utterances[u]} {score:.5f}\n" for m, u, score in rows])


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
