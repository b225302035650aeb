"""The report's figures of verification."""

import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from pyspk.arrays import Floats
from pyspk.evaluation.blocks import Picture
from pyspk.evaluation.drawing import (
    BLACK,
    BLUE,
    COLOURS,
    GREEN,
    PURPLE,
    RED,
    draw_spectrogram,
    panels,
)
from pyspk.evaluation.results import Results, conditions_of
from pyspk.features.audio import Audio
from pyspk.verification.passphrase import REJECTED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DET_TICKS = (0.1, 0.5, 2, 5, 10, 20, 40, 60)  # %
LEAST_RATE = 4e-4
MOST_DET_POINTS = 400
_deviate = np.vectorize(NormalDist().inv_cdf)


def verification_figures(results: Results) -> Iterator[Picture]:
    conditions, kinds = conditions_of(results.trials)[:2], results.kinds_of_trial
    yield Picture(
        "det",
        "DET curves",
        "Nearer the lower left corner is better. A curve crosses the diagonal at its EER, and a "
        "dot marks a calibrated system's own threshold. Without errors there is no curve.",
        0.5 + 3.7 * len(kinds),
        partial(_draw_det, results, conditions),
    )
    system = results.main_verifier
    own = conditions_of(key for key in results.trials if key[0] == system)[:2]
    yield Picture(
        "scores",
        f"Score distributions: {system}",
        "Each kind of trial has an area of 1. Trials that were rejected outright, and the very "
        "lowest scores, are not drawn.",
        3.4,
        partial(_draw_scores, results, system, own),
    )


def segmentation_figure(
    model: str, takes: Mapping[str, Audio], boundaries: Mapping[str, Mapping[str, Floats]]
) -> Picture:
    """`boundaries` are in seconds, by method and take."""

    def draw(figure: "Figure") -> None:
        grid = figure.subplots(
            len(boundaries), len(takes), sharex="col", sharey=True, squeeze=False
        )
        for row, (method, times) in zip(grid, boundaries.items(), strict=True):
            for axes, (key, audio) in zip(row, takes.items(), strict=True):
                draw_spectrogram(axes, audio)
                axes.vlines(times[key], 0, 4, color=RED, linewidth=0.9)
                axes.set_xlim(
                    max(times[key][0] - 0.1, 0), min(times[key][-1] + 0.1, axes.get_xlim()[1])
                )
            row[0].set_ylabel(f"{method}\nkHz")
        for top, bottom, key in zip(grid[0], grid[-1], takes, strict=True):
            top.set_title(key[-40:])
            bottom.set_xlabel("Seconds")

    caption = (
        f"The takes of {model}, cut by each method: the figure of Kim and Kim (2003), drawn from "
        "this corpus. A state should cover the same sound in every take."
    )
    return Picture("segments", "Blind segmentation", caption, 0.7 + 1.7 * len(boundaries), draw)


def _draw_det(results: Results, conditions: list[str], figure: "Figure") -> None:
    cells = [(condition, kind) for kind in results.kinds_of_trial for condition in conditions]
    titles = [f"{condition}, {kind.replace('_', ' ')}" for condition, kind in cells]
    grid = panels(figure, titles, "False accepts %", "False rejects %", len(conditions))
    systems = sorted({key[0] for key in results.trials}, key=lambda name: (name != "default", name))
    looks = zip(itertools.cycle(COLOURS), itertools.cycle(("-", "--", "-.", ":")))  # for overlaps
    look_of = dict(zip(systems, looks, strict=False))
    ticks, lines = _deviate(np.array(DET_TICKS) / 100), {}
    for (system, *cell), trials in results.trials.items():
        if tuple(cell) not in cells:
            continue
        axes, (colour, dashes) = grid[cells.index((cell[0], cell[1]))], look_of[system]
        misses, accepts = trials.error_rates()
        # Evenly along the drawn curve, so that the file stays small.
        along = np.log((misses + 1e-4) / (accepts + 1e-4))
        kept = np.unique(
            np.searchsorted(along, np.linspace(along[0], along[-1], MOST_DET_POINTS)[:-1])
        )
        (lines[system],) = axes.plot(*_deviates(accepts[kept], misses[kept]), dashes, color=colour)
        if system in results.thresholds:
            figures = results.verification[system, cell[0], cell[1]]
            rates = (figures[f"false_{name}_percent"] / 100 for name in ("accept", "reject"))
            point = np.minimum(_deviates(*rates, least=LEAST_RATE), ticks[-1])
            axes.plot(*point, "o", color=colour, clip_on=False)
    for axes in grid:
        axes.axline((0, 0), slope=1, color="#aaaaaa", linewidth=0.8, linestyle="--")
        axes.set_xticks(ticks, map("{:g}".format, DET_TICKS))
        axes.set_yticks(ticks, map("{:g}".format, DET_TICKS))
        axes.set(xlim=(_deviate(LEAST_RATE), ticks[-1]), ylim=(_deviate(LEAST_RATE), ticks[-1]))
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=5)


def _deviates(*rates: Floats | float, least: float = 1e-6) -> list[Floats]:
    """A rate of 0 or 1 has no place on these axes."""
    return [_deviate(np.clip(rate, least, 1 - least)) for rate in rates]


def _draw_scores(results: Results, system: str, conditions: list[str], figure: "Figure") -> None:
    threshold = results.thresholds.get(system)
    unit = "Log-likelihood" + " ratio" * (threshold is not None)
    grid = panels(figure, conditions, unit, "Density")
    for axes, condition in zip(grid, conditions, strict=True):
        groups: dict[str, Floats] = {}
        for kind in results.kinds_of_trial:
            trials = results.trials[system, condition, kind]
            for name, is_own in (("true", trials.is_target), (kind, ~trials.is_target)):
                if len(scores := trials.scores[is_own & (trials.scores > REJECTED)]):
                    groups[name.replace("_", " ")] = scores
        low = min((np.quantile(scores, 0.01) for scores in groups.values()), default=0)
        high = max((scores.max() for scores in groups.values()), default=0)
        edges = np.linspace(low - 0.1, high + 0.1, 61)
        for (name, scores), colour in zip(groups.items(), (GREEN, RED, BLUE, PURPLE), strict=False):
            density = np.histogram(scores, edges)[0] / len(scores) / (edges[1] - edges[0])
            axes.stairs(density, edges, fill=True, alpha=0.25, color=colour, label=name)
            axes.stairs(density, edges, color=colour)
        if threshold is not None:
            axes.axvline(threshold, color=BLACK, linestyle="--", label=f"threshold {threshold:.2f}")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
