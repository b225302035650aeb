"""Array types shared by all packages."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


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

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Floats:
        return self.frames[self.offsets[index] : self.offsets[index + 1]]

    def items(self) -> Iterator[tuple[str, Floats]]:
        return ((key, self[index]) for index, key in enumerate(self.keys))

    @property
    def dim(self) -> int:
        return self.frames.shape[1]

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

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

    def span(self, first: int, end: int) -> Self:
        """Consecutive utterances, without a copy."""
        offsets = self.offsets[first : end + 1]
        return type(self)(
            self.keys[first:end], self.frames[offsets[0] : offsets[-1]], offsets - offsets[0]
        )

    def split(self, by_frame: Ints) -> list[tuple[str, Ints]]:
        """Each utterance's part of an array that has an entry for every frame."""
        return list(zip(self.keys, np.split(by_frame, self.offsets[1:-1]), strict=True))

    def with_frames(self, frames: Floats) -> Self:
        return type(self)(self.keys, np.ascontiguousarray(frames, np.float32), self.offsets)
