"""Joining each frame with its neighbours, as Kaldi's splice-feats does, and projecting them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Utterances
from pyspk.errors import InputError
from pyspk.features.options import parse_options

MAX_CONTEXT = 50
FRAMES_AT_ONCE = 2048  # spliced frames are large, so they are never all in memory


@dataclass(frozen=True)
class Splice:
    left: int = 4
    right: int = 4

    @classmethod
    def parse(cls, text: str) -> Self:
        given = parse_options(text, left_context=int, right_context=int)
        sides = given.get("left_context", cls.left), given.get("right_context", cls.right)
        if not 0 <= min(sides) <= max(sides) <= MAX_CONTEXT:
            raise InputError(f"a context is from 0 to {MAX_CONTEXT} frames")
        return cls(*sides)

    @property
    def width(self) -> int:
        return self.left + 1 + self.right

    def kaldi_options(self) -> str:
        return f"--left-context={self.left} --right-context={self.right}"

    def blocks(self, utterances: Utterances) -> Iterator[tuple[slice, Floats]]:
        """Rows of `utterances.frames`, and their spliced form. Edge frames are repeated."""
        offsets, steps = utterances.offsets, np.arange(-self.left, self.right + 1)
        for start in range(0, offsets[-1], FRAMES_AT_ONCE):
            rows = np.arange(start, min(start + FRAMES_AT_ONCE, offsets[-1]))[:, None]
            following = np.searchsorted(offsets, rows, side="right")
            sources = np.clip(rows + steps, offsets[following - 1], offsets[following] - 1)
            spliced = utterances.frames.take(sources, axis=0).reshape(len(rows), -1)
            yield slice(start, start + len(rows)), spliced


@dataclass(frozen=True)
class Projection:
    splice: Splice
    matrix: Floats  # (output dim, splice.width * input dim); a further column is a bias

    def apply(self, utterances: Utterances) -> Utterances:
        matrix, splice = np.ascontiguousarray(self.matrix.T, np.float32), self.splice
        frames, offsets = utterances.frames, utterances.offsets
        return utterances.with_frames(
            kernels.project_spliced(frames, offsets, splice.left, splice.width, matrix)
        )
