"""Reading a data directory's features, whole or in parts that threads and jobs can take."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.arrays import Floats, Utterances, offsets_of
from pyspk.errors import InputError, concerning
from pyspk.features.cmvn import Normalisation, apply_cmvn, cmvn_statistics, undo_cmvn
from pyspk.features.provenance import Description, require_match
from pyspk.kaldi.batches import read_located
from pyspk.kaldi.data_dir import DataDir, group_by_value
from pyspk.kaldi.data_tools import split_evenly, spread
from pyspk.kaldi.stream import parse_number
from pyspk.kaldi.table import read_locations
from pyspk.kaldi.text import read_text

DEFAULT_FRAME_SHIFT = 0.01
LEAST_SHARDS = 32  # if there are so many speakers
FRAMES_PER_SHARD = 40_000
MOST_FRAMES_AT_ONCE = 200_000  # of one speaker: half an hour
SAMPLED_LENGTHS = 20
LARGEST_FEATURE = 1e12  # sums of squares must fit in float32


@dataclass(frozen=True)
class FeatureSource:
    """Where some utterances' features are, and how to normalise them. They come by speaker."""

    origin: Path
    utt2spk: Mapping[str, str]
    locations: Mapping[str, str]
    dim: int
    usual_length: float  # in frames, from a sample
    normalisation: Normalisation = field(default_factory=lambda: Normalisation(norm_means=False))
    cmvn: Mapping[str, str] = field(default_factory=dict)  # by speaker, where it is needed

    @classmethod
    def open(cls, data: DataDir) -> Self:
        locations = data.table("feats.scp")
        sample = {key: locations[key] for key in spread(list(locations), SAMPLED_LENGTHS)}
        shapes = [matrix.shape for _, matrix in read_locations(sample, sizes_only=True)]
        length = max(np.mean([shape[0] for shape in shapes]), 1)
        return cls(data.path, data.utt2spk, locations, shapes[0][-1], float(length))

    @classmethod
    def for_model(cls, data: DataDir, expected: Description | None, dim: int) -> Self:
        """For a model that was made from `dim` dimensions with that description, if it is known."""
        if expected is not None:
            require_match(data, expected)
        source = cls.open(data)
        if source.dim != dim:
            raise InputError(f"{data.path}: the features have {source.dim} dimensions, not {dim}")
        return source

    def normalised(self, data: DataDir, options: Normalisation) -> Self:
        cmvn = data.table("cmvn.scp") if options.is_by("speaker") else {}
        return replace(self, normalisation=options, cmvn=cmvn)

    @functools.cached_property
    def spk2utt(self) -> dict[str, list[str]]:
        return group_by_value(self.utt2spk)

    @property
    def keys(self) -> list[str]:
        return [key for keys in self.spk2utt.values() for key in keys]

    def subset(self, keys: Iterable[str]) -> Self:
        utt2spk = {key: self.utt2spk[key] for key in keys}
        locations = {key: self.locations[key] for key in utt2spk}
        cmvn = {name: self.cmvn[name] for name in utt2spk.values() if name in self.cmvn}
        return replace(self, utt2spk=utt2spk, locations=locations, cmvn=cmvn)

    def speakers(self) -> list[Self]:
        return [self.subset(keys) for keys in self.spk2utt.values()]

    @property
    def frames(self) -> float:
        """Roughly how many."""
        return len(self.utt2spk) * self.usual_length

    def sample(self, frames: float) -> Self:
        """Evenly spaced utterances with about so many frames, or all."""
        return self.subset(spread(self.keys, math.ceil(frames / self.usual_length)))

    def pieces(self) -> list[Self]:
        """Each speaker, in several parts if they have more speech than should be held at once."""
        return [self.subset(keys) for keys in self._pieces()]

    def shards(self) -> list[Self]:
        """Of whole pieces. They depend on the data alone, so rounding does not vary with --nj."""
        wanted = max(LEAST_SHARDS, math.ceil(self.frames / FRAMES_PER_SHARD))
        groups = self._pieces()
        return [self.subset(keys) for keys in split_evenly(groups, min(wanted, len(groups)))]

    def _pieces(self) -> list[list[str]]:
        pieces = []
        for keys in self.spk2utt.values():
            count = min(math.ceil(len(keys) * self.usual_length / MOST_FRAMES_AT_ONCE), len(keys))
            pieces += [
                keys[len(keys) * n // count : len(keys) * (n + 1) // count] for n in range(count)
            ]
        return pieces

    def batches(self) -> Iterator[Utterances]:
        """The matrices as they are stored, a few at a time."""
        with concerning(self.origin):
            for batch in read_located({key: self.locations[key] for key in self.keys}):
                if batch.dim != self.dim:
                    raise InputError(
                        f"{batch.keys[0]} has {batch.dim} dimensions, others {self.dim}"
                    )
                if not _in_range(batch.frames):
                    key = next(key for key, matrix in batch.items() if not _in_range(matrix))
                    raise InputError(
                        f"the features of {key} hold NaN or infinity, "
                        f"or a number beyond {LARGEST_FEATURE:g}"
                    )
                yield batch

    def iterate(self) -> Iterator[tuple[str, Floats]]:
        return (entry for batch in self.batches() for entry in batch.items())

    def read(self) -> Utterances:
        """The normalised features."""
        stored, options = Utterances.join(list(self.batches())), self.normalisation
        return (
            apply_cmvn(stored, self._statistics(stored), options) if options.norm_means else stored
        )

    def unnormalised(self, features: Utterances) -> Utterances:
        """Gives changed features the mean and the scale that `read` took from them."""
        if not self.normalisation.norm_means:
            return features
        statistics = self._statistics(Utterances.join(list(self.batches())))
        return undo_cmvn(features, statistics, self.normalisation)

    def speaker_rows(self, features: Utterances) -> dict[str, slice]:
        """Each speaker's part of the frames that `read` gives."""
        edges = features.offsets[offsets_of(list(map(len, self.spk2utt.values())))]
        return {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(self.spk2utt)}

    def _statistics(self, stored: Utterances) -> Floats:
        """For each utterance."""
        if self.normalisation.scope == "utterance":
            return cmvn_statistics(stored)
        by_speaker = dict(self._speaker_statistics())
        return np.array([by_speaker[self.utt2spk[key]] for key in stored.keys], np.float64)

    def _speaker_statistics(self) -> Iterator[tuple[str, Floats]]:
        for speaker, matrix in read_locations(self.cmvn):
            is_sound = matrix.shape == (2, self.dim + 1) and np.isfinite(matrix).all()
            if not is_sound or matrix[0, -1] < 1:
                raise InputError(
                    f"{self.origin}/cmvn.scp: the statistics of {speaker} do not fit the features; "
                    "run steps/compute_cmvn_stats.sh again"
                )
            yield speaker, matrix


def _in_range(frames: Floats) -> bool:
    """A dot product is the fastest way to look at every value, and nearly always settles it."""
    limit = LARGEST_FEATURE
    return bool(np.vdot(frames, frames) <= limit**2 or abs(frames).max() <= limit)


def read_frame_shift(data: DataDir) -> float:
    if not data.has("frame_shift"):
        return DEFAULT_FRAME_SHIFT
    return parse_number(float, read_text(data.path / "frame_shift"))
