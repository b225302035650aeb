"""Feature transforms that are learned along with a model: MLLT or ICA, and each speaker's fMLLR."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyspk.acoustic.affine import transformed
from pyspk.acoustic.lda import learn_mllt
from pyspk.adaptation.fmllr import training_transforms
from pyspk.adaptation.ica import learn_unmixing
from pyspk.arrays import Floats, Ints
from pyspk.kaldi.model import Mixtures

DECORRELATIONS = ("mllt", "ica", "none")
ICA_FRAMES = 50_000
ICA_TOLERANCE = 2e-3


class Decorrelation:
    """One square matrix for all speakers, which makes the features suit diagonal Gaussians."""

    def __init__(self, frames: Floats, method: str) -> None:
        self._frames, self._method = frames, method
        self.matrix: Floats = np.eye(frames.shape[1])

    def refine(self, mixtures: Mixtures, frames: Floats, pdfs: Ints) -> tuple[Mixtures, Floats]:
        if self._method == "none":
            return mixtures, frames
        change = (learn_mllt if self._method == "mllt" else _ica)(mixtures, frames, pdfs)
        self.matrix = change @ self.matrix
        variances = mixtures.variances @ (change**2).T
        moved = replace(mixtures, means=mixtures.means @ change.T, variances=variances)
        return moved, self._frames @ self.matrix.T.astype(np.float32)


def _ica(mixtures: Mixtures, frames: Floats, pdfs: Ints) -> Floats:
    """Like MLLT, it is given the frames less the means of their states."""
    stride = 1 + len(frames) // ICA_FRAMES
    return learn_unmixing(frames[::stride] - mixtures.centres[pdfs[::stride]], ICA_TOLERANCE)


class SpeakerTransforms:
    """Speaker-adaptive training: the model sees each speaker through their own fMLLR."""

    def __init__(self, frames: Floats, speakers: Sequence[Ints], form: str, threads: int) -> None:
        self._frames, self._speakers, self._form, self._threads = frames, speakers, form, threads
        self.transforms: Sequence[Floats | None] = [None] * len(speakers)

    def refine(self, mixtures: Mixtures, frames: Floats, pdfs: Ints) -> tuple[Mixtures, Floats]:
        self.transforms = transforms = training_transforms(
            mixtures, self._frames, pdfs, self._speakers, self.transforms, self._threads, self._form
        )
        adapted = np.empty_like(self._frames)
        for rows, transform in zip(self._speakers, transforms, strict=True):
            adapted[rows] = transformed(self._frames[rows], transform)
        return mixtures, adapted
