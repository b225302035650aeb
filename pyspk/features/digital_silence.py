"""Stretches of zeros around a recording, as its features show them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyspk.arrays import Floats
from pyspk.features.audio import Audio
from pyspk.features.lpcc import LpccOptions, compute_lpcc
from pyspk.features.mfcc import MfccOptions, compute_mfcc
from pyspk.features.pauses import OVERLAPPING_FRAMES
from pyspk.features.provenance import Description, processing_of


@dataclass(frozen=True)
class DigitalSilence:
    """Column 0 of frames of zeros, under Kaldi's dither. By default nothing is taken for it."""

    mean: float = -np.inf
    deviation: float = 0.0

    @classmethod
    def of(cls, options: MfccOptions | LpccOptions) -> Self:
        zeros = Audio(np.zeros(options.sample_frequency, np.float32), options.sample_frequency)
        if isinstance(options, MfccOptions):
            levels = compute_mfcc(zeros, replace(options, dither=1.0))[:, 0]
        else:
            levels = compute_lpcc(zeros, replace(options, dither=1.0))[:, 0]
        return cls(levels.mean(), levels.std())

    @classmethod
    def described(cls, description: Description) -> Self:
        """It is known only for our own features, before any step has changed their level."""
        for kind in (MfccOptions, LpccOptions):
            if description.get("kind") == kind.kind and not processing_of(description):
                return cls.of(kind.described(description))
        return cls()

    @property
    def ceiling(self) -> float:
        return float(self.mean + 4 * self.deviation)

    def between(self, levels: Floats) -> slice:
        """The frames that remain without it at either end; all, if too few would."""
        first, end = self._leading(levels), len(levels) - self._leading(levels[::-1])
        return slice(first, end) if first < end else slice(0, len(levels))

    def _leading(self, levels: Floats) -> int:
        if levels[0] >= self.ceiling:
            return 0
        count = int(np.argmax(levels >= self.ceiling))
        # The faintest real noise also stays under the ceiling, but its median is higher.
        is_digital = count and np.median(levels[:count]) < self.mean + 1.5 * self.deviation
        return count + OVERLAPPING_FRAMES if is_digital else 0
