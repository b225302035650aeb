"""Drawing practice trials from recordings that are labelled with their speaker and phrase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyspk.errors import InputError

TARGET, IMPOSTOR, WRONG_PHRASE, PARTIAL = range(4)


class Label(NamedTuple):
    speaker: str
    phrase: str


@dataclass(frozen=True)
class Enrolment:
    """Recordings are given by their position among the labels."""

    speaker: str
    takes: Sequence[int]
    tests: Sequence[tuple[int, int]]  # the kind of trial, and the recording


def plan_trials(
    labels: Sequence[Label],
    take_counts: Sequence[int],
    rivals: int,
    limit: int,
    random: np.random.Generator,
) -> Iterator[Enrolment]:
    """Enrols up to `limit` phrases once with each count of takes, sparing one take to test.

    Each enrolment meets two of its own other takes, `rivals` impostors and `rivals` wrong phrases,
    or as many as there are.
    """
    groups: dict[object, list[int]] = {}
    for index, label in enumerate(labels):
        for key in (label, ("speaker", label.speaker, None), ("phrase", label.phrase, None)):
            groups.setdefault(key, []).append(index)
    repeated = [label for label in dict.fromkeys(labels) if len(groups[label]) > 1]
    if not repeated:
        raise InputError("no speaker says a phrase twice, so there are no true trials")
    for position in sorted(random.permutation(len(repeated))[:limit]):
        label = repeated[position]
        pools = {
            IMPOSTOR: [i for i in groups["phrase", label.phrase, None] if labels[i] != label],
            WRONG_PHRASE: [i for i in groups["speaker", label.speaker, None] if labels[i] != label],
        }
        for turn, count in enumerate(take_counts):
            # Voices drift, so enrol from one end of the takes and test towards the other.
            own = groups[label][:: 1 if (position + turn) % 2 else -1]
            count = min(count, len(own) - 1)
            tests = [(TARGET, index) for index in own[count:][-2:]]
            for kind, pool in pools.items():
                tests += [(kind, pool[n]) for n in random.permutation(len(pool))[:rivals]]
            yield Enrolment(label.speaker, own[:count], tests)
