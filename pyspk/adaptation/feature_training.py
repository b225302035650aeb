"""Feature transforms that are learned along with a model: LDA, MLLT or ICA, and each speaker's."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pyspk.acoustic.lda import LdaStatistics, learn_lda, learn_mllt
from pyspk.acoustic.shard import Shard
from pyspk.acoustic.statistics import accumulate_for_transforms
from pyspk.acoustic.training import TrainingSet
from pyspk.adaptation.fmllr import training_transform
from pyspk.adaptation.ica import learn_unmixing, learn_w_smooth
from pyspk.arrays import Floats, Ints
from pyspk.features.chain import FeatureChain
from pyspk.features.splicing import Projection, Splice
from pyspk.kaldi.model import AcousticModel, Mixtures
from pyspk.kaldi.transitions import Transitions

DECORRELATIONS = ("mllt", "ica", "none")
ICA_FRAMES = 50_000
ICA_TOLERANCE = 2e-3


def with_lda(
    data: TrainingSet, aligned_by: Transitions, splice: Splice, dim: int
) -> tuple[TrainingSet, int]:
    """The same speech under a projection in place of deltas, and how many frames it has."""
    statistics = data.shards.total(partial(_for_lda, aligned_by, data.chain, splice))
    chain = replace(data.chain, projection=Projection(splice, learn_lda(statistics, dim)))
    return replace(data, chain=chain), int(statistics.counts.sum())


def _for_lda(
    aligned_by: Transitions, chain: FeatureChain, splice: Splice, shard: Shard
) -> LdaStatistics:
    unmixed, pdfs = chain.unmix(shard.statics), aligned_by.pdf[shard.alignment]
    return LdaStatistics.gather(unmixed, splice, pdfs, aligned_by.num_pdfs)


@dataclass(frozen=True)
class Decorrelation:
    """One square matrix after the projection, which makes the features suit diagonal Gaussians."""

    method: str  # "mllt" or "ica"
    total_frames: int

    def gather(self, model: AcousticModel, chain: FeatureChain, shard: Shard) -> Any:
        return self.statistics(
            model.mixtures, shard.seen(chain).frames, model.transitions.pdf[shard.alignment]
        )

    def statistics(self, mixtures: Mixtures, frames: Floats, pdfs: Ints) -> Any:
        if self.method == "mllt":
            return accumulate_for_transforms(mixtures, frames, pdfs)
        # Like MLLT, ICA is given the frames less the means of their states.
        stride = 1 + self.total_frames // ICA_FRAMES
        return [frames[::stride] - mixtures.centres[pdfs[::stride]]]

    def update(
        self, total: Any, mixtures: Mixtures, chain: FeatureChain
    ) -> tuple[Mixtures, FeatureChain]:
        assert chain.projection
        if self.method == "mllt":
            change = learn_mllt(mixtures, total)
        else:
            change = learn_unmixing(np.concatenate(total), ICA_TOLERANCE)
        variances = mixtures.variances @ (change**2).T
        moved = replace(mixtures, means=mixtures.means @ change.T, variances=variances)
        projection = replace(chain.projection, matrix=change @ chain.projection.matrix)
        return moved, replace(chain, projection=projection)


@dataclass(frozen=True)
class SpeakerTransforms:
    """Speaker-adaptive training: the model sees each speaker through their own fMLLR."""

    form: str

    def gather(self, model: AcousticModel, chain: FeatureChain, shard: Shard) -> int:
        """A shard keeps the transforms of its own speech, so there is nothing to add up."""
        frames, pdfs = shard.plain(chain).frames, model.transitions.pdf[shard.alignment]
        shard.fmllr = {
            name: training_transform(
                model.mixtures, frames[rows], pdfs[rows], shard.fmllr.get(name), self.form
            )
            for name, rows in shard.speakers.items()
        }
        return 0

    def update(
        self, total: int, mixtures: Mixtures, chain: FeatureChain
    ) -> tuple[Mixtures, FeatureChain]:
        return mixtures, chain


def give_own_ica(w_si: Floats, alpha: float, shard: Shard) -> list[str]:
    """Gives each speaker their W_smooth, and returns those with too little speech for one."""
    frames = shard.statics.frames
    shard.w_smooth = {
        name: learn_w_smooth(frames[rows], w_si, alpha) for name, rows in shard.speakers.items()
    }
    return [name for name, matrix in shard.w_smooth.items() if matrix is w_si]
