"""A data directory's passphrase models, by any method: what the batch steps enrol and score."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence

from pyspk.arrays import Floats
from pyspk.kaldi.data_dir import DataDir, group_by_value
from pyspk.output import Output

RECORD = "enrolment.json"

Scorer = Callable[[str, Sequence[str]], Floats]  # from a model and utterances to their scores


class Enrolled(ABC):
    @abstractmethod
    def ids(self) -> Collection[str]: ...

    @abstractmethod
    def scorer(self, data: DataDir, threads: int) -> Scorer:
        """Reads the test utterances."""

    @abstractmethod
    def write(self, output: Output) -> None: ...

    def threshold(self, false_accept_rate: float) -> float | None:
        """None where scores are not calibrated."""
        return None


def takes_by_model(data: DataDir) -> dict[str, list[str]]:
    return group_by_value(data.table("utt2model")) if data.has("utt2model") else data.spk2utt
