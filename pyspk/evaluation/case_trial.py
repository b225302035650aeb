"""A trial of the default verifier, frame by frame, and the reason for its verdict."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pyspk.arrays import Floats
from pyspk.evaluation.case_drawing import SHIFT, centres, draw_recording, legend_above
from pyspk.evaluation.drawing import BLACK, BLUE, GREEN, ORANGE, RED, SKY
from pyspk.features.audio import Audio
from pyspk.features.mfcc import band_centres
from pyspk.verification.background import DOUBTFUL_SHORTFALL, PART, VOICE, Background
from pyspk.verification.comparison import lacks_low_bands, trace
from pyspk.verification.design import LEAST_RELATIVE_LENGTH, MAX_LEFTOVER
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.speech import UnusableAudio, analyse
from pyspk.verification.voiceprint import Voiceprint

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# For each of RIVALS: the name of its ratio, and the rival in plain words.
RATIOS = ("voice", "phrase", "whole phrase")
RIVAL_WORDS = ("another voice", "another phrase", "only a part of the phrase")
USUAL_DISTANCE = 6.0  # the axis reaches at least so far, so that pictures can be compared


@dataclass(frozen=True)
class Unheard:
    """A recording that is rejected before any comparison."""

    audio: Audio
    problem: UnusableAudio

    def summary(self) -> str:
        return f"rejected: the recording {self.problem}"

    def draw(self, figure: "Figure") -> None:
        top, wave = figure.subplots(2, sharex=True)
        draw_recording(top, self.audio)
        samples, step = self.audio.samples, 1 + len(self.audio.samples) // 2000
        starts = np.arange(0, len(samples), step)
        low, high = (extreme.reduceat(samples, starts) for extreme in (np.minimum, np.maximum))
        wave.fill_between(starts / self.audio.rate, low, high, color=BLUE)
        wave.set(xlabel="seconds", ylabel="samples, on the 16-bit scale")


class Heard:
    def __init__(
        self, audio: Audio, voiceprint: Voiceprint, background: Background, threshold: float
    ) -> None:
        self.audio, self.voiceprint, self.threshold = audio, voiceprint, threshold
        self.design, calibration = background.design, background.calibration
        self.speech = speech = analyse(audio, self.design)
        self.score = background.score(voiceprint, speech)
        # On the scale of the score, so that the same threshold holds for them.
        self.ratios = calibration.scale * background.ratios(voiceprint, speech) + calibration.offset
        self.found, self.frames, self.path, self.distances = trace(voiceprint, speech, self.design)

    def summary(self) -> str:
        length = f"the speech that matches has {math.exp(self.found.pace):.0%} of the usual length"
        if self.score == REJECTED:
            if (self.path < 0).all():
                return "rejected: the recording is too short to hold the phrase"
            if self.found.pace < math.log(LEAST_RELATIVE_LENGTH):
                return f"rejected: {length}, too little to compare"
            return f"rejected: over {MAX_LEFTOVER:.0%} of the speech lies outside the phrase"
        figures = f"(score {self.score:.2f}, threshold {self.threshold:.2f})"
        least, second, _ = np.argsort(self.ratios).tolist()
        if self.score > self.threshold:
            return f"accepted {figures}: the nearest rival was {RIVAL_WORDS[least]}"
        reason = f"it may be {RIVAL_WORDS[least]}"
        if self.ratios[least] > self.threshold:
            reason = (
                f"each ratio passes, but too narrowly; the nearest rival is {RIVAL_WORDS[least]}"
            )
        elif self.ratios[second] <= self.threshold:
            reason += f", or else {RIVAL_WORDS[second]}"
        if self.ratios[PART] <= self.threshold and -self.found.pace > DOUBTFUL_SHORTFALL:
            reason += f"; {length}"
        if least == VOICE and self.voiceprint.num_takes == 1:
            reason += "; a voiceprint of one take needs a closer match"
        return f"rejected {figures}: {reason}"

    def draw(self, figure: "Figure") -> None:
        top, heard, expected, distance, ratios = figure.subplots(5, height_ratios=[6, 5, 5, 5, 4])
        first, length = self.speech.first_frame, len(self.path)
        laid = np.where(self.path[:, None] >= 0, self.found.states[self.path], np.nan)
        start, title = first, "The voiceprint, laid along it"
        if self.score == REJECTED:  # its own length is then what explains the verdict
            laid = np.repeat(self.found.states[:-1], self.voiceprint.durations.astype(int), axis=0)
            start += int(np.argmax(self.path >= 0))
            title = "The voiceprint, at its own length"
        if lacks_low_bands(self.voiceprint, self.speech):
            title += " (one of the two lacks bass, so only the telephone band is compared)"

        self._draw_recording(top, centres(first, length))
        self._draw_bands(heard, self.frames, first, "The same, as the verifier hears it")
        self._draw_bands(expected, laid, start, title)
        self._draw_distances(distance, centres(first, length))
        self._draw_ratios(ratios)
        for axes in (top, heard, expected, distance):
            axes.set_xlim(SHIFT * first, SHIFT * max(first + length, start + len(laid)))
            axes.tick_params(labelbottom=axes is distance)

    def _draw_recording(self, axes: "Axes", times: Floats) -> None:
        draw_recording(axes, self.audio)
        for height, where, colour, label in (
            (4.1, self.speech.is_speech > 0, GREEN, "speech"),
            (4.5, self.path >= 0, ORANGE, "matched to the phrase"),
        ):
            axes.fill_between(times, height, height + 0.25, where, color=colour, label=label)
        axes.set(ylim=(0, 4.8), yticks=range(5))
        axes.set_title("The recording", loc="left")
        legend_above(axes)

    def _draw_bands(self, axes: "Axes", frames: Floats, first: int, title: str) -> None:
        """Both pictures have the voiceprint's scale, so equal greys are equal energies."""
        bands, states = self.design.bands, self.found.states[:, : self.design.bands]
        extent = first * SHIFT, (first + len(frames)) * SHIFT, -0.5, bands - 0.5
        image = axes.imshow(
            frames.T[:bands], "gray_r", aspect="auto", origin="lower", extent=extent
        )
        image.set_clim(states.min(), states.max())
        ticks = np.interp(
            [500, 1000, 2000, 3000], band_centres(self.design.front_end), range(bands)
        )
        axes.set(yticks=ticks, yticklabels=["0.5", "1", "2", "3"], ylabel="kHz (mel)")
        axes.set_title(title, loc="left")

    def _draw_distances(self, axes: "Axes", times: Floats) -> None:
        times, distances = times[self.path >= 0], self.distances[self.path >= 0]
        most = max(USUAL_DISTANCE, 1.05 * distances.max(initial=0))
        axes.plot(times, distances, color=BLACK, label="distance")
        if len(weights := self.found.weights):
            heights = most * weights / weights.max()
            axes.fill_between(times, heights, color=SKY, alpha=0.3, lw=0, label="weight")
            scale = axes.secondary_yaxis("right")
            scale.set(ylabel="weight", yticks=[0, most], yticklabels=["0", "most"])
        axes.set(ylim=(0, most), ylabel="distance", xlabel="seconds")
        axes.grid(axis="y")
        axes.set_title("Each frame against the voiceprint", loc="left")
        legend_above(axes)

    def _draw_ratios(self, axes: "Axes") -> None:
        if self.score == REJECTED:
            axes.set_axis_off()
            axes.text(0.5, 0.5, "No ratios: the lengths are too unlike to compare.", ha="center")
            return
        values = np.append(self.ratios, self.score)
        colours = [BLUE if value > self.threshold else RED for value in values]
        bars = axes.barh(
            [*RATIOS, "score"], values - self.threshold, left=self.threshold, color=colours
        )
        axes.bar_label(bars, [f"{value:.2f}" for value in values], padding=3)
        axes.axvline(self.threshold, color=BLACK, label=f"threshold {self.threshold:.2f}")
        reach = 1.2 * max(abs(values - self.threshold).max(), 5)
        axes.set(xlim=(self.threshold - reach, self.threshold + reach), ylim=(3.6, -0.6))
        axes.set_title("Log-likelihood ratios: all must lie right of the threshold", loc="left")
        legend_above(axes)


def examine(
    audio: Audio, voiceprint: Voiceprint, background: Background, false_accept_rate: float
) -> Heard | Unheard:
    threshold = background.calibration.threshold(false_accept_rate)
    try:
        return Heard(audio, voiceprint, background, threshold)
    except UnusableAudio as problem:
        return Unheard(audio, problem)
