"""Verification trials, `model utterance [target|nontarget]`, and their scores."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pyspk.errors import InputError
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
