"""What the pictures of single cases share."""

import textwrap
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pyspk.arrays import Floats
from pyspk.evaluation.drawing import draw_spectrogram, picture
from pyspk.features.audio import Audio

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHIFT = 0.01  # seconds between frames, in both front ends
HEIGHT = 8.0  # inches
TITLE_COLUMNS = 105


class Case(Protocol):
    def summary(self) -> str: ...

    def draw(self, figure: "Figure") -> None: ...


def picture_of(case: Case, subject: str, form: str) -> bytes:
    # A file's name may hold control characters, which SVG forbids, or bytes that are not text.
    subject = "".join(each if each.isprintable() else "?" for each in subject)
    lines = [*textwrap.wrap(subject, TITLE_COLUMNS, max_lines=3)]
    lines += textwrap.wrap(case.summary(), TITLE_COLUMNS)

    def draw(figure: "Figure") -> None:
        figure.suptitle("\n".join(lines), x=0.01, horizontalalignment="left", fontsize=11)
        case.draw(figure)

    return picture(draw, HEIGHT, form)


def centres(first: int, count: int) -> Floats:
    """In seconds, for frames that each fill one shift, as in a `segments` file."""
    return (first + 0.5 + np.arange(count)) * SHIFT


def draw_recording(axes: "Axes", audio: Audio, is_upright: bool = False) -> None:
    """Its spectrogram, with time along or upright."""
    draw_spectrogram(axes, audio)
    seconds = max(len(audio.samples) / audio.rate, SHIFT)
    if not is_upright:
        axes.set(xlim=(0, seconds), ylim=(0, 4), ylabel="kHz")
        return
    for image in axes.images:
        image.set(data=np.asarray(image.get_array()).T, extent=(0, 4, 0, seconds))
    axes.set(xlim=(4, 0), xlabel="kHz")


def legend_above(*all_axes: "Axes") -> None:
    """There it hides no data."""
    for axes in all_axes:
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0, borderpad=0.2
        )
