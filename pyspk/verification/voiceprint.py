"""Voiceprints: takes of one phrase, warped together and cut into states by level building."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints
from pyspk.errors import InputError
from pyspk.verification.design import Design
from pyspk.verification.segmentation import count_segments, level_building
from pyspk.verification.speech import Speech, bass_of

WARPING_PASSES = 2


@dataclass(frozen=True)
class Voiceprint:
    spectra: Floats  # (takes, states, bands), above the floor
    slopes: Floats  # (states, bands), of energy over time
    durations: Floats  # (states,), in frames
    floor: Floats  # (bands,)
    average: Floats  # (bands,), of the loudest frames

    @property
    def num_takes(self) -> int:
        return len(self.spectra)

    @functools.cached_property
    def kernel_form(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.spectra, self.slopes, self.durations, self.floor

    @functools.cached_property
    def bass(self) -> float:
        return bass_of(self.average)

    @classmethod
    def build(cls, takes: Sequence[Speech], design: Design) -> Self:
        floor = np.max([take.floor for take in takes], axis=0)
        frames = [kernels.floored_frames(take.spectra, floor) for take in takes]
        lengths = [take.span.stop - take.span.start for take in takes]
        reference = int(np.argsort(lengths)[len(takes) // 2])
        warped = frames[reference][takes[reference].span][None]
        for _ in range(WARPING_PASSES if len(takes) > 1 else 0):
            template = _with_background(warped.mean(axis=0), floor)
            warped = np.array([_warp(own, template, design) for own in frames])

        cepstra = kernels.project(warped.mean(axis=0), design.wide.for_alignment)
        count = count_segments(cepstra[:, : design.alignment_cepstra])
        if design.frames_per_state:
            count = max(1, round(len(cepstra) / design.frames_per_state))
        boundaries = (
            level_building(cepstra, count) if count < len(cepstra) else np.arange(count + 1)
        )
        durations = np.diff(boundaries).astype(np.float32)
        means = np.add.reduceat(warped, boundaries[:-1], axis=1) / durations[:, None]
        average = np.exp(np.mean([np.log(take.average) for take in takes], axis=0))
        return cls(*_as_energies(means, floor), durations, floor, average)

    def extended(self, take: Speech, design: Design) -> Self:
        """With one more take, which is laid on the existing states."""
        floor = np.maximum(self.floor, take.floor)
        states, logs = kernels.floored_states(self.spectra, self.slopes, floor)
        frames = kernels.floored_frames(take.spectra, floor)
        means = np.repeat(states[None, :-1], self.num_takes + 1, axis=0)
        means[:-1, :, : design.bands] = logs.reshape(self.spectra.shape)
        means[-1] = _warp(frames, states, design)
        average = self.average * (take.average / self.average) ** (1 / len(means))
        return type(self)(*_as_energies(means, floor), self.durations, floor, average)

    def boundaries(self, take: Speech, design: Design) -> Ints:
        """The frames of the take's recording at which the states start, and the end of the last."""
        floor = np.maximum(self.floor, take.floor)
        states, _ = kernels.floored_states(self.spectra, self.slopes, floor)
        frames = kernels.floored_frames(take.spectra, floor)
        path, _ = kernels.find_phrase(frames, states, design.wide.search)
        first = take.first_frame + int(np.argmax(path >= 0))
        return first + np.searchsorted(path[path >= 0], np.arange(len(states)))

    def as_matrix(self) -> Floats:
        """The floor, the average, then each state: its duration, slopes and takes' spectra."""
        states = np.column_stack([self.durations, self.slopes, *self.spectra])
        matrix = np.zeros((2 + len(states), states.shape[1]), np.float32)
        matrix[:2, : len(self.floor)], matrix[2:] = (self.floor, self.average), states
        return matrix

    @classmethod
    def from_matrix(cls, matrix: Floats, design: Design) -> Self:
        bands = design.bands
        fits = matrix.ndim == 2 and len(matrix) > 2 and matrix.shape[1] % bands == 1
        fits = fits and matrix.shape[1] > 2 * bands and bool(np.isfinite(matrix).all())
        # Scoring takes logarithms of the floor, the average and the total duration.
        if not (fits and matrix[:2, :bands].min() > 0 and matrix[2:, 0].min() > 0):
            raise InputError("the voiceprint is damaged")
        columns = matrix[2:, 1:].reshape(len(matrix) - 2, -1, bands).transpose(1, 0, 2)
        parts = (columns[1:], columns[0], matrix[2:, 0], *matrix[:2, :bands])
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))


def _with_background(states: Floats, floor: Floats) -> Floats:
    """Adds a last state that is the floor itself, as the search expects."""
    result = np.zeros((len(states) + 1, states.shape[1]), np.float32)
    result[:-1], result[-1, : len(floor)] = states, np.log(floor)
    return result


def _warp(frames: Floats, states: Floats, design: Design) -> Floats:
    """The mean of the frames that fall on each state, or of its neighbours if it is skipped."""
    path, _ = kernels.find_phrase(frames, states, design.wide.search)
    inside, each = np.flatnonzero(path >= 0), np.arange(len(states) - 1)
    if not len(inside):  # too short for any path: stretch it evenly
        return frames[each * len(frames) // len(each)]
    visited, starts, counts = np.unique(path[inside], return_index=True, return_counts=True)
    means = np.add.reduceat(frames[inside], starts) / counts[:, None].astype(np.float32)
    below, above = np.searchsorted(visited, each, "right") - 1, np.searchsorted(visited, each)
    return (means[np.maximum(below, 0)] + means[np.minimum(above, len(means) - 1)]) / 2


def _as_energies(means: Floats, floor: Floats) -> tuple[Floats, Floats]:
    energies = np.exp(means[:, :, : len(floor)])
    slopes = means[:, :, len(floor) :].mean(axis=0) * energies.mean(axis=0)
    return energies - floor, slopes
