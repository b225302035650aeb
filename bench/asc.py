"""What the verifier's benchmarks share: ASC at 8 kHz, and trials between its speakers."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyspk.arrays import Floats
from pyspk.evaluation.detection import ScoredTrials
from pyspk.features.audio import Audio, read_audio
from pyspk.kaldi.data_dir import DataDir
from pyspk.verification.background import Background
from pyspk.verification.design import Design
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.speech import Speech, UnusableAudio, analyse
from pyspk.verification.voiceprint import Voiceprint

RATE = 8000
ENROLMENT_TAKES, TEST_TAKES = (1, 2, 3), (4, 5)


class Corpus:
    """From the work directory of `./run.sh --corpus asc`."""

    def __init__(self, work: Path) -> None:
        data = DataDir(work / "data/asc/clean")
        self._paths = data.table("wav.scp")
        self.words = sorted(set(data.table("text").values()))
        self.folds = [[s for s in data.spk2utt if int(s[1:]) % 3 == fold] for fold in range(3)]
        self.take = functools.cache(self._read)

    def _read(self, speaker: str, word: str, take: int) -> Floats:
        return read_audio(self._paths[f"{speaker}-{word}-{take:02d}"]).resampled(RATE).samples


def hear(samples: Floats, design: Design) -> Speech | None:
    try:
        return analyse(Audio(samples.astype(np.float32), RATE), design)
    except UnusableAudio:
        return None


def enrol(takes: Sequence[Floats], design: Design) -> Voiceprint:
    return Voiceprint.build([speech for take in takes if (speech := hear(take, design))], design)


def score(background: Background, voiceprint: Voiceprint, speech: Speech | None) -> float:
    return background.score(voiceprint, speech) if speech else REJECTED


def measures(
    targets: Sequence[float], others: Sequence[float], threshold: float
) -> dict[str, float]:
    scores = np.array([*targets, *others])
    return ScoredTrials(scores, np.arange(len(scores)) < len(targets)).measures(threshold)
