"""All that adaptation knows of a speaker, and how it changes the features and the model."""

from dataclasses import dataclass, replace

import numpy as np

from pyspk.acoustic.affine import square, transformed
from pyspk.acoustic.model_dir import ModelDir
from pyspk.adaptation.mllr import regressed_means
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.features.chain import FeatureChain
from pyspk.kaldi.model import AcousticModel


@dataclass(frozen=True)
class Speaker:
    """Each part is optional. They apply in this order; with none, the speaker is unadapted."""

    w_smooth: Floats | None = None  # in place of W_SI; for a model without one, W_SI⁻¹ W_smooth
    feature_transform: Floats | None = None  # fMLLR, (D, D + 1)
    classes: Ints | None = None  # of each pdf, for the next two
    mean_transforms: Floats | None = None  # MLLR, (classes, D, D + 1)
    variance_scales: Floats | None = None  # (classes, D)
    mean_offsets: Floats | None = None  # MAP, (Gaussians, D)
    # After speaker-adaptive training, final.mdl suits only a speaker who is well known. These are
    # the shares of the way from its means and its variances to those of final.alimdl.
    backoff: tuple[float, float] = (0.0, 0.0)

    @property
    def changes_model(self) -> bool:
        parts = (self.mean_transforms, self.variance_scales, self.mean_offsets)
        return any(part is not None for part in parts) or any(self.backoff)

    def features(self, chain: FeatureChain, statics: Utterances) -> Utterances:
        return self.transform(chain.finish(statics, self.w_smooth))

    def transform(self, features: Utterances) -> Utterances:
        """The part that follows the feature chain."""
        if self.feature_transform is None:
            return features
        return features.with_frames(transformed(features.frames, self.feature_transform))

    def kaldi_transform(self, chain: FeatureChain) -> Floats:
        """D x (D + 1): all that changes this speaker's features, to be applied after the chain."""
        ica = chain.kaldi_transform(self.w_smooth)
        return ica if self.feature_transform is None else self.feature_transform @ square(ica)

    def own_model_dir(self, model_dir: ModelDir) -> ModelDir:
        """A plain model that has every part in it, those for the features in its final.mat."""
        moves_features = self.w_smooth is not None or self.feature_transform is not None
        chain = model_dir.chain
        chain = chain.folded(self.kaldi_transform(chain) if moves_features else None)
        return ModelDir(self.model(model_dir), model_dir.tree, chain, model_dir.phones)

    def model(self, model_dir: ModelDir) -> AcousticModel:
        base = model_dir.base(self.feature_transform is not None, self.w_smooth is not None)
        if not self.changes_model:
            return base
        mixtures, twin = base.mixtures, model_dir.unadapted.mixtures
        means: Floats = mixtures.means + self.backoff[0] * (twin.means - mixtures.means)
        variances = mixtures.variances + self.backoff[1] * (twin.variances - mixtures.variances)
        if self.classes is not None and self.mean_transforms is not None:
            means = regressed_means(
                replace(mixtures, means=means), self.classes, self.mean_transforms
            )
        if self.classes is not None and self.variance_scales is not None:
            variances = variances * np.take(self.variance_scales, self.classes[mixtures.pdfs], 0)
        if self.mean_offsets is not None:
            means = means + self.mean_offsets
        return replace(base, mixtures=replace(mixtures, means=means, variances=variances))
