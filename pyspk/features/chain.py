"""The feature chain: all that happens between a data directory's features and a model.

It is normalisation, then ICA if there is one, then deltas or a projection of spliced frames.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Utterances
from pyspk.features.cmvn import Normalisation
from pyspk.features.deltas import Deltas
from pyspk.features.provenance import Description
from pyspk.features.source import FeatureSource
from pyspk.features.splicing import Projection
from pyspk.kaldi.data_dir import DataDir


@dataclass(frozen=True)
class FeatureChain:
    source: Description | None  # Kaldi's models do not say
    dim: int  # of the static features
    normalisation: Normalisation
    w_si: Floats | None = None
    projection: Projection | None = None  # in place of deltas
    trained_on_w_smooth: bool = False  # each training speaker had their own
    deltas: Deltas = field(default_factory=Deltas)

    @property
    def output_dim(self) -> int:
        return len(self.projection.matrix) if self.projection else self._blocks * self.dim

    @property
    def _blocks(self) -> int:
        return self.deltas.order + 1

    def open(self, data: DataDir) -> FeatureSource:
        """The normalised features of `data`, which are refused if they were made differently."""
        source = FeatureSource.for_model(data, self.source, self.dim)
        return source.normalised(data, self.normalisation)

    def finish(self, statics: Utterances, w_speaker: Floats | None = None) -> Utterances:
        """What the model sees. A speaker's own ICA matrix takes the place of W_SI."""
        return (self.projection or self.deltas).apply(self.unmix(statics, w_speaker))

    def unmix(self, statics: Utterances, w_speaker: Floats | None = None) -> Utterances:
        unmixing = self.w_si if w_speaker is None else w_speaker
        if unmixing is None:
            return statics
        return statics.with_frames(statics.frames @ unmixing.T.astype(np.float32))

    def speaker_mean_effects(self, w_speaker: Floats | None = None) -> Floats:
        """A row for each static feature that is centred by speaker: how it moves `finish`."""
        options = self.normalisation
        if not options.is_by("speaker"):
            return np.zeros((0, self.output_dim))
        units = np.eye(self.dim + 1, self.dim)  # and zeros, which show any bias
        moved = self.finish(
            Utterances.stack({str(i): u[None] for i, u in enumerate(units)}), w_speaker
        )
        return np.delete(moved.frames[:-1] - moved.frames[-1], options.skip_dims, axis=0)

    def log_jacobian(self, w_speaker: Floats) -> float:
        """What each frame's log-likelihood needs added to be comparable across matrices."""
        return self._blocks * float(np.linalg.slogdet(w_speaker)[1])

    def kaldi_transform(self, w_speaker: Floats | None) -> Floats:
        """D x (D + 1): turns `finish(statics)` into `finish(statics, w_speaker)`."""
        if w_speaker is None:
            return np.eye(self.output_dim, self.output_dim + 1)
        change = w_speaker if self.w_si is None else w_speaker @ np.linalg.inv(self.w_si)
        return np.pad(np.kron(np.eye(self._blocks), change), ((0, 0), (0, 1)))

    def folded(self, transform: Floats | None = None) -> Self:
        """In Kaldi's terms: ICA, and any affine `transform` of the output, in one matrix."""
        if self.w_si is None and transform is None:
            return self
        last = self.projection or self.deltas.as_projection(self.dim)
        matrix, size = last.matrix, last.splice.width * self.dim
        if self.w_si is not None:
            matrix = matrix @ np.kron(np.eye(last.splice.width), self.w_si)
        if transform is not None:
            matrix = transform[:, :-1] @ np.pad(matrix, ((0, 0), (0, size + 1 - matrix.shape[1])))
            matrix[:, -1] += transform[:, -1]
        projection = Projection(last.splice, matrix)
        return replace(self, w_si=None, projection=projection, trained_on_w_smooth=False)
