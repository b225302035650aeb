"""The report's figures of recognition."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pyspk.evaluation.blocks import Picture
from pyspk.evaluation.drawing import BLACK, BLUE, GREEN, ORANGE, PURPLE, RED, SKY, panels
from pyspk.evaluation.results import Results, conditions_of, is_published

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SPEAKERS = 40
# The paper's four transforms: each one's label, colour and marker.
TRANSFORMS = {
    "mfcc": ("MFCC", BLACK, "o"),
    "ica_si": ("W_SI (ica_si)", SKY, "s"),
    "ica_sd": ("W_SD (ica_sd)", ORANGE, "^"),
    "ica_smooth": ("W_smooth (ica_smooth)", GREEN, "D"),
}


def recognition_figures(results: Results) -> Iterator[Picture]:
    systems = {system for system, _, _ in results.recognition}
    form = next((form for form in ("full", "diag") if f"mfcc_{form}" in systems), "")
    drawn = [cell for cell in results.recognition if form or not is_published(cell[0])]
    if len({words for _, _, words in drawn}) > 1:
        yield Picture(
            "wer_by_words",
            "Error against adaptation words",
            "Each speaker adapts on so many transcribed words."
            + f" The published systems have {form} MLLR." * bool(form),
            3.6,
            partial(_draw_by_words, results, form),
        )
    if not form:
        return
    of_paper = [cell for cell in results.recognition if cell[0] == f"mfcc_{form}"]
    words, conditions = max(cell[2] for cell in of_paper), conditions_of(of_paper)
    if words and any(system.startswith("ica_alpha") for system in systems):
        yield Picture(
            "wer_by_alpha",
            "Error against alpha",
            f"One alpha for all speakers, with {form} MLLR: 0 is W_SI and 1 is W_SD. Dotted lines "
            "are MFCC with as many words.",
            3.4,
            partial(_draw_by_alpha, results, form, conditions),
        )
    if speakers := results.by_speaker[of_paper[0]]:
        yield Picture(
            "wer_by_speaker",
            "Error by speaker for each transform",
            f"After {words} adaptation words, with {form} MLLR: the figure of Park and Kim (2002), "
            "drawn from this corpus."
            + f" These are the {MOST_SPEAKERS} hardest."
            * (len(speakers) > MOST_SPEAKERS),
            0.9 + 2.3 * len(conditions),
            partial(_draw_by_speaker, results, form, conditions, words),
        )


def convergence_figure(traces: Mapping[str, Sequence[Sequence[float]]]) -> Picture:
    def draw(figure: "Figure") -> None:
        (axes,) = panels(figure, [""], "Iteration", "Gradient")
        for name, trace in traces.items():
            axes.semilogy(*zip(*trace, strict=True), ".-", markersize=3, label=name)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.legend()

    caption = (
        "The largest entry of the relative gradient while W_SI is learned: 0 at a fixed point."
    )
    return Picture("infomax", "Infomax convergence", caption, 3.0, draw)


def _draw_by_words(results: Results, form: str, figure: "Figure") -> None:
    others = sorted({cell[0] for cell in results.recognition if not is_published(cell[0])})
    looks = zip(itertools.cycle((BLUE, PURPLE, RED, ORANGE)), itertools.cycle("ovxP*"))
    styles = {system: (system, *look) for system, look in zip(others, looks, strict=False)}
    styles |= {f"{name}_{form}": style for name, style in TRANSFORMS.items() if name != "ica_sd"}
    cells = [cell for cell in results.recognition if cell[0] in styles]
    conditions, amounts = conditions_of(cells)[:2], sorted({cell[2] for cell in cells})
    grid = panels(figure, conditions, "Adaptation words", "WER %")
    for axes, condition in zip(grid, conditions, strict=True):
        for system, (label, colour, marker) in styles.items():
            if own := [n for n in amounts if (system, condition, n) in results.recognition]:
                rates = [results.recognition[system, condition, n].percent for n in own]
                places = list(map(amounts.index, own))
                axes.plot(places, rates, color=colour, marker=marker, label=label, clip_on=False)
        axes.set_xticks(range(len(amounts)), map(str, amounts))
        axes.set_ylim(bottom=0)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)


def _draw_by_alpha(results: Results, form: str, conditions: list[str], figure: "Figure") -> None:
    alphas = {f"ica_si_{form}": 0.0, f"ica_sd_{form}": 1.0}
    for system, _, _ in results.recognition:
        if match := re.fullmatch(rf"ica_alpha(\d\.?\d*)_{form}", system):
            alphas[system] = float(match[1])
    grid = panels(figure, conditions, "Alpha", "WER %")
    amounts = sorted({words for system, _, words in results.recognition if system in alphas} - {0})
    for axes, condition in zip(grid, conditions, strict=True):
        for words in amounts:
            points = sorted(
                (alpha, errors.percent)
                for system, alpha in alphas.items()
                if (errors := results.recognition.get((system, condition, words)))
            )
            (line,) = axes.plot(*np.reshape(points, (-1, 2)).T, "o-", label=f"{words} words")
            if baseline := results.recognition.get((f"mfcc_{form}", condition, words)):
                axes.axhline(baseline.percent, color=line.get_color(), linestyle=":")
        axes.set_xticks(sorted(alphas.values()))
        axes.set_ylim(bottom=0)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)


def _draw_by_speaker(
    results: Results, form: str, conditions: list[str], words: int, figure: "Figure"
) -> None:
    baseline = results.by_speaker[f"mfcc_{form}", conditions[0], words]
    speakers = sorted(sorted(baseline, key=lambda name: -baseline[name].percent)[:MOST_SPEAKERS])
    grid, places = panels(figure, conditions, "", "WER %", columns=1), np.arange(len(speakers))
    for axes, condition in zip(grid, conditions, strict=True):
        for number, (name, (label, colour, _)) in enumerate(TRANSFORMS.items()):
            if errors := results.by_speaker.get((f"{name}_{form}", condition, words)):
                rates = [errors[speaker].percent for speaker in speakers]
                axes.bar(places + 0.2 * number - 0.3, rates, 0.2, color=colour, label=label)
        axes.set_xticks(places, [name[:16] for name in speakers], rotation=90 * (len(places) > 8))
        axes.set(xlim=(-0.6, len(places) - 0.4), ylim=(0, max(axes.get_ylim()[1], 1)))
        axes.grid(False, axis="x")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
