"""Scoring a list of trials, shared out by test recording so that each is read once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kaldi.data_dir import DataDir, group_by_value
from pyspk.kaldi.data_tools import split_evenly
from pyspk.kaldi.trials import TrialList
from pyspk.parallel import Workers
from pyspk.skipping import Fault
from pyspk.verification.enrolled import Enrolled, Tests

UTTERANCES_PER_PART = 400


@dataclass(frozen=True)
class _Part:
    tests: Tests
    keys: Sequence[str]
    trials: Ints  # rows of (model, position in `keys`), with each model's together


def score_trials(
    enrolled: Enrolled, data: DataDir, trials: TrialList, workers: Workers
) -> tuple[Floats, dict[str, str | Fault]]:
    """Each trial's score, and the problem of each utterance that could not be scored."""
    segments = data.segments()
    by_recording = group_by_value({key: segments[key].recording for key in trials.utterances})
    rounds = math.ceil(len(trials.utterances) / (UTTERANCES_PER_PART * workers.count))
    count = rounds * workers.count
    groups = split_evenly(list(by_recording.values()), min(count, len(by_recording)))
    place_of = {key: (g, k) for g, keys in enumerate(groups) for k, key in enumerate(keys)}
    group_of, position_of = np.array([place_of[key] for key in trials.utterances], np.int32).T
    order = np.lexsort([trials.model_of, group_of[trials.utterance_of]])
    rows = np.column_stack([trials.model_of[order], position_of[trials.utterance_of[order]]])
    cuts = np.bincount(group_of[trials.utterance_of]).cumsum()[:-1]
    parts = list(map(_Part, enrolled.tests(data, groups), groups, np.split(rows, cuts)))
    scores = np.empty(len(order))
    work = partial(_score_part, enrolled, trials.models)
    by_part, problems = zip(*workers.map(work, parts, "scoring"), strict=True)
    scores[order] = np.concatenate(by_part)
    return scores, {key: problem for each in problems for key, problem in each.items()}


def _score_part(
    enrolled: Enrolled, models: Sequence[str], part: _Part
) -> tuple[Floats, Mapping[str, str | Fault]]:
    score, problems = enrolled.scorer(part.tests)
    by_model = np.split(part.trials, np.flatnonzero(np.diff(part.trials[:, 0])) + 1)
    scores = [
        score(models[rows[0, 0]], [part.keys[k] for k in rows[:, 1].tolist()]) for rows in by_model
    ]
    return np.concatenate(scores), problems
