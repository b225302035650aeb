"""Array types shared by all packages."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def is_finite(values: Floats) -> bool:
    """A dot product is the fastest way to look at every value, but can overflow by itself."""
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())


def offsets_of(lengths: Sequence[int] | Ints) -> Ints:
    """Where each of some consecutive runs starts, followed by the end of the last."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def concatenated_ranges(starts: Ints, lengths: Ints) -> Ints:
    """`range(start, start + length)` for each pair, joined into one array."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


class Additive:
    """A dataclass of statistics, which add up field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Utterances:
    """Feature matrices stacked into one, so that a kernel takes many in a call."""

    keys: Sequence[str]
    frames: Floats  # (total frames, dim), float32
    offsets: Ints  # utterance i is frames[offsets[i] : offsets[i + 1]]

    @classmethod
    def stack(cls, matrices: dict[str, Floats]) -> Self:
        frames = np.concatenate(list(matrices.values()), dtype=np.float32)
        lengths = [len(matrix) for matrix in matrices.values()]
        return cls(list(matrices), np.ascontiguousarray(frames), offsets_of(lengths))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        offsets = offsets_of(np.concatenate([part.lengths for part in parts]))
        keys = [key for part in parts for key in part.keys]
        return cls(keys, np.concatenate([part.frames for part in parts]), offsets)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Floats:
        return self.frames[self.offsets[index] : self.offsets[index + 1]]

    def items(self) -> Iterator[tuple[str, Floats]]:
        return iter(self.split(self.frames))

    @property
    def dim(self) -> int:
        return self.frames.shape[1]

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def rows(self, indices: Sequence[int] | Ints) -> Ints:
        """The rows of `frames` that belong to the given utterances."""
        chosen = np.asarray(indices, np.int64)
        starts = self.offsets[chosen]
        return concatenated_ranges(starts, self.offsets[chosen + 1] - starts)

    def select(self, indices: Sequence[int] | Ints) -> Self:
        chosen = np.asarray(indices, np.int64)
        offsets = offsets_of(self.offsets[chosen + 1] - self.offsets[chosen])
        frames = self.frames.take(self.rows(chosen), axis=0)
        return type(self)([self.keys[index] for index in chosen], frames, offsets)

    def split(self, by_frame: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
        """Each utterance's part of an array that has an entry for every frame."""
        spans = zip(self.keys, itertools.pairwise(self.offsets.tolist()), strict=True)
        return [(key, by_frame[first:end]) for key, (first, end) in spans]

    def with_frames(self, frames: Floats) -> Self:
        return type(self)(self.keys, np.ascontiguousarray(frames, np.float32), self.offsets)
