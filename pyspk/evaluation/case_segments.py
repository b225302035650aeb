"""Pictures of the published front end: one recording's segments, and two recordings' DTW path."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints
from pyspk.evaluation.case_drawing import SHIFT, centres, draw_recording, legend_above
from pyspk.evaluation.drawing import BLACK, BLUE, GREEN, ORANGE, RED
from pyspk.features.audio import Audio
from pyspk.features.digital_silence import DigitalSilence
from pyspk.features.endpoints import floor_and_rise
from pyspk.features.lpcc import LpccOptions, compute_lpcc
from pyspk.verification.segmentation import (
    count_segments,
    level_building,
    peaks_of,
    spectral_variation,
    transfer,
)
from pyspk.verification.takes import prepare_take

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PUBLISHED = LpccOptions(sample_frequency=8000)


@dataclass(frozen=True)
class Segmented:
    audio: Audio
    log_energy: Floats  # of every frame
    threshold: float  # the log energy from which a frame is loud
    take: Floats  # the frames between the endpoints
    first: int
    boundaries: Ints  # within the take

    @classmethod
    def of(cls, audio: Audio, utterance: str, threshold: float, count: int | None) -> Self:
        """`utterance` seeds the dither, as it does in steps/make_lpcc.sh."""
        features, silence = compute_lpcc(audio, PUBLISHED, utterance), DigitalSilence.of(PUBLISHED)
        take, first = prepare_take(features, threshold, silence)
        level = float(sum(floor_and_rise(features[silence.between(features[:, 0]), 0], threshold)))
        boundaries = level_building(take, count or count_segments(take))
        return cls(audio, features[:, 0], level, take, first, boundaries)

    def seconds(self, frames: Floats | Ints) -> Floats:
        """From frames of the take to the time of the recording."""
        return (self.first + frames) * SHIFT

    def summary(self) -> str:
        count, (start, end) = len(self.boundaries) - 1, self.seconds(self.boundaries[[0, -1]])
        return f"{count} segment{'s' * (count > 1)} from {start:.2f} to {end:.2f} s"

    def draw(self, figure: "Figure") -> None:
        top, energy, change = figure.subplots(3, sharex=True, height_ratios=[2, 1, 1])
        cuts, variation = self.seconds(self.boundaries), spectral_variation(self.take)
        draw_recording(top, self.audio)
        top.vlines(cuts, 0, 4, ORANGE, linewidth=1.2, label="segment boundaries")

        energy.plot(centres(0, len(self.log_energy)), self.log_energy, color=BLUE)
        energy.axhline(self.threshold, color=RED, linestyle="--", label="threshold")
        energy.axvspan(cuts[0], cuts[-1], color=GREEN, alpha=0.15, label="between the endpoints")
        energy.set(ylabel="log energy")

        times, peaks = centres(self.first, len(variation)), peaks_of(variation)
        change.vlines(cuts, 0, 1, ORANGE, linewidth=0.7, transform=change.get_xaxis_transform())
        change.plot(times, variation, color=BLUE)
        change.plot(times[peaks], variation[peaks], ".", color=BLACK, label=f"peaks: {len(peaks)}")
        change.set(ylabel="spectral variation", xlabel="seconds", ylim=(0, None))
        legend_above(top, energy, change)


@dataclass(frozen=True)
class Warped:
    a: Segmented
    b: Segmented
    cost: float  # by frame of both takes, as enrolment compares them
    path: Ints

    @classmethod
    def of(cls, a: Segmented, b: Segmented) -> Self:
        cost, path = kernels.dtw(a.take, b.take)
        return cls(a, b, cost / (len(a.take) + len(b.take)), path)

    def summary(self) -> str:
        return f"DTW distance {self.cost:.3f}; A has {self.a.summary()}"

    def draw(self, figure: "Figure") -> None:
        a, b = self.a, self.b
        axes = figure.subplot_mosaic("bd;.a", width_ratios=[1, 5], height_ratios=[4, 1])
        middle, below, left = axes["d"], axes["a"], axes["b"]
        along, up = a.seconds(a.boundaries), b.seconds(transfer(a.boundaries, self.path))
        extent = along[0], along[-1], up[0], up[-1]
        distances = np.array([np.linalg.norm(a.take - frame, axis=1) for frame in b.take])
        image = middle.imshow(distances, "Blues_r", aspect="auto", origin="lower", extent=extent)
        figure.colorbar(image, ax=middle, aspect=35, label="distance between the two frames")
        steps = self.path + 0.5
        middle.plot(
            a.seconds(steps[:, 0]), b.seconds(steps[:, 1]), color=ORANGE, lw=3, label="path"
        )
        middle.vlines(along, up[0], up, ORANGE, linewidth=0.6, label="A's boundaries, carried to B")
        middle.hlines(up, along[0], along, ORANGE, linewidth=0.6)
        middle.set(xlim=extent[:2], ylim=extent[2:], xticks=[], yticks=[])
        legend_above(middle)

        draw_recording(below, a.audio)
        below.vlines(along, 0, 4, ORANGE, linewidth=1.2)
        below.set(xlim=extent[:2], xlabel="seconds of A")
        draw_recording(left, b.audio, is_upright=True)
        left.hlines(up, 0, 4, ORANGE, linewidth=1.2)
        left.set(ylim=extent[2:], ylabel="seconds of B")
