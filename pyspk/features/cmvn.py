"""Cepstral mean and variance normalisation, with Kaldi's layout of statistics."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Utterances
from pyspk.errors import InputError
from pyspk.features.options import parse_options

VARIANCE_FLOOR = 1e-10


@dataclass(frozen=True)
class Normalisation:
    """Whose statistics to use, and the options of Kaldi's apply-cmvn."""

    scope: str = "speaker"  # or "utterance"
    norm_means: bool = True
    norm_vars: bool = False
    skip_dims: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        given = parse_options(text, norm_means=bool, norm_vars=bool, skip_dims=str)
        skipped = given.pop("skip_dims", "").replace(":", " ").split()
        if not all(word.isdecimal() for word in skipped):
            raise InputError("--skip-dims takes column numbers, as in 0:12")
        options = cls(skip_dims=tuple(map(int, skipped)), **given)
        if options.norm_vars and not options.norm_means:
            raise InputError("--norm-vars=true needs --norm-means=true")
        return options

    def is_by(self, scope: str) -> bool:
        return self.norm_means and self.scope == scope

    def kaldi_options(self) -> str:
        options = f"--norm-means={self.norm_means} --norm-vars={self.norm_vars}".lower()
        skipped = ":".join(map(str, self.skip_dims))
        return f"{options} --skip-dims={skipped}" if skipped else options


def cmvn_statistics(utterances: Utterances) -> Floats:
    """For each, 2 x (D + 1): the sums and the count, above the sums of squares and a zero."""
    return kernels.cmvn_moments(utterances.frames, utterances.offsets)


def apply_cmvn(utterances: Utterances, statistics: Floats, options: Normalisation) -> Utterances:
    """Normalises utterance i by `statistics[i]`."""
    means, deviations = _moments(statistics, options)
    frames = utterances.frames - np.repeat(means, utterances.lengths, axis=0)
    if options.norm_vars:
        frames /= np.repeat(deviations, utterances.lengths, axis=0)
    return utterances.with_frames(frames)


def undo_cmvn(utterances: Utterances, statistics: Floats, options: Normalisation) -> Utterances:
    means, deviations = (np.repeat(m, utterances.lengths, 0) for m in _moments(statistics, options))
    return utterances.with_frames(
        utterances.frames * (deviations if options.norm_vars else 1) + means
    )


def _moments(statistics: Floats, options: Normalisation) -> tuple[Floats, Floats]:
    skipped, dim = list(options.skip_dims), statistics.shape[2] - 1
    if max(skipped, default=0) >= dim:
        raise InputError(f"--skip-dims names a column beyond the {dim} that there are")
    counts = statistics[:, 0, -1:]
    means = statistics[:, 0, :-1] / counts
    variances = np.maximum(statistics[:, 1, :-1] / counts - means**2, VARIANCE_FLOOR)
    means[:, skipped], variances[:, skipped] = 0.0, 1.0
    return means.astype(np.float32), np.sqrt(variances, dtype=np.float32)
