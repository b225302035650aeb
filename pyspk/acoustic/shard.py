"""The part of the training data that one thread or job works on at a time."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyspk.acoustic.affine import transformed
from pyspk.acoustic.search import TranscriptGraphs
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.errors import InputError
from pyspk.features.chain import FeatureChain
from pyspk.features.source import FeatureSource
from pyspk.kaldi.lang import Transcript


class Shard:
    """Some speakers' speech, and what training has found out about it so far."""

    def __init__(
        self,
        source: FeatureSource,
        transcripts: Mapping[str, Transcript],
        alignments: Mapping[str, Ints] | None = None,
    ) -> None:
        self.source = source
        self.transcripts = [transcripts[key] for key in source.keys]
        self.graphs: TranscriptGraphs | None = None  # once there is a tree
        self.w_smooth: Mapping[str, Floats] = {}  # by speaker, like the next; all have one or none
        self.fmllr: Mapping[str, Floats] = {}
        given = [alignments[key] for key in source.keys] if alignments else []
        self.alignment: Ints = np.concatenate([np.zeros(0, np.int32), *given])
        self._given_lengths = list(map(len, given))
        self._computed: dict[str, tuple[Sequence[object], Utterances]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_computed": {}}  # a job reads the features again

    @property
    def statics(self) -> Utterances:
        return self._cached("statics", (), self._read)

    @property
    def speakers(self) -> dict[str, slice]:
        """The rows of each."""
        return self.source.speaker_rows(self.statics)

    def plain(self, chain: FeatureChain) -> Utterances:
        """The features without any speaker's transform."""
        return self._cached("plain", [chain], lambda: chain.finish(self.statics))

    def seen(self, chain: FeatureChain) -> Utterances:
        """The features as the model sees them."""
        return self._cached("seen", [chain, self.w_smooth, self.fmllr], lambda: self._adapt(chain))

    def _read(self) -> Utterances:
        statics = self.source.read()
        for key, frames, aligned in zip(
            statics.keys, statics.lengths, self._given_lengths, strict=False
        ):
            if frames != aligned:
                raise InputError(
                    f"{self.source.origin}: {key} has {frames} frames, but {aligned} aligned"
                )
        return statics

    def _adapt(self, chain: FeatureChain) -> Utterances:
        if self.w_smooth:
            unmixed = [
                self.statics.frames[rows] @ self.w_smooth[name].T
                for name, rows in self.speakers.items()
            ]
            return replace(chain, w_si=None).finish(
                self.statics.with_frames(np.concatenate(unmixed))
            )
        plain = self.plain(chain)
        if not self.fmllr:
            return plain
        parts = [
            transformed(plain.frames[rows], self.fmllr[name])
            for name, rows in self.speakers.items()
        ]
        return plain.with_frames(np.concatenate(parts))

    def _cached(
        self, name: str, basis: Sequence[object], compute: Callable[[], Utterances]
    ) -> Utterances:
        if name not in self._computed or not all(map(operator.is_, basis, self._computed[name][0])):
            self._computed[name] = basis, compute()
        return self._computed[name][1]
