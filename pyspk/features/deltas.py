"""Delta features, as Kaldi's add-deltas computes them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Utterances
from pyspk.errors import InputError
from pyspk.features.options import parse_options
from pyspk.features.splicing import MAX_CONTEXT, Projection, Splice


@dataclass(frozen=True)
class Deltas:
    order: int = 2
    window: int = 2

    @classmethod
    def parse(cls, text: str) -> Self:
        given = parse_options(text, delta_order=int, delta_window=int)
        order, window = given.get("delta_order", cls.order), given.get("delta_window", cls.window)
        if order < 0 or window < 1 or max(order, 1) * window > MAX_CONTEXT:
            raise InputError(
                "--delta-order is 0 or more, --delta-window 1 or more, "
                f"and their product at most {MAX_CONTEXT}"
            )
        return cls(order, window)

    def kaldi_options(self) -> str:
        return f"--delta-order={self.order} --delta-window={self.window}"

    @property
    def filters(self) -> Floats:
        """(order + 1, taps). Each is the one before it convolved with the regression slope."""
        slope = np.arange(-self.window, self.window + 1.0)
        slope /= np.sum(slope**2)
        filters = [np.ones(1)]
        for _ in range(self.order):
            filters.append(np.convolve(filters[-1], slope))
        return np.array([np.pad(f, self.window * (self.order - k)) for k, f in enumerate(filters)])

    def apply(self, utterances: Utterances) -> Utterances:
        filters = self.filters.astype(np.float32)
        return utterances.with_frames(
            kernels.add_deltas(utterances.frames, utterances.offsets, filters)
        )

    def as_projection(self, dim: int) -> Projection:
        reach = self.order * self.window
        return Projection(Splice(reach, reach), np.kron(self.filters, np.eye(dim)))
