"""A data directory's passphrase models, by any method: what the batch steps enrol and score."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from pyspk.arrays import Floats, Ints
from pyspk.kaldi.data_dir import DataDir, group_by_value
from pyspk.kaldi.table import write_archive
from pyspk.output import Output
from pyspk.skipping import Fault

RECORD = "enrolment.json"
BOUNDARIES = "boundaries.ark"

Tests = Any  # whatever the method reads: audio, or features


class Scorer(NamedTuple):
    score: Callable[[str, Sequence[str]], Floats]  # from a model and utterances to their scores
    # Why some utterances are rejected in every trial; a Fault where one cannot even be read.
    problems: Mapping[str, str | Fault]


class Enrolled(ABC):
    @abstractmethod
    def ids(self) -> Collection[str]: ...

    @abstractmethod
    def tests(self, data: DataDir, groups: Sequence[Sequence[str]]) -> Sequence[Tests]:
        """Where each group of utterances is."""

    @abstractmethod
    def scorer(self, tests: Tests) -> Scorer:
        """Reads the test utterances."""

    @abstractmethod
    def write(self, output: Output) -> None: ...

    def threshold(self, false_accept_rate: float) -> float | None:
        """None where scores are not calibrated."""
        return None


def write_boundaries(output: Output, boundaries: Mapping[str, Ints]) -> None:
    """By take: the frame at which each state starts, and the end of the last."""
    write_archive(output, BOUNDARIES, sorted(boundaries.items()))


def takes_by_model(data: DataDir) -> dict[str, list[str]]:
    return group_by_value(data.table("utt2model")) if data.has("utt2model") else data.spk2utt
