"""What all pictures share: their style, their files, and the spectrogram."""

import io
import logging
import re
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pyspk.features.audio import Audio

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

Drawing = Callable[["Figure"], object]

FORMATS = ("png", "svg", "pdf")
WIDTH = 9.5  # inches
# Okabe and Ito's, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK = COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000",
)  # fmt: skip
SPECTROGRAM_RATE, SPECTROGRAM_RANGE = 8000, 65  # Hz, and dB
_STYLE = {
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.hspace": 0.07,
    "figure.constrained_layout.wspace": 0.05,
    "font.size": 9.5,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.fonttype": "none",  # so that the viewer's own fonts draw any script
    "svg.hashsalt": "pyspk",  # equal pictures are then equal files
    "text.parse_math": False,  # a $ in an id stays text
}
_NO_GLYPH = "Glyph .* missing|Matplotlib currently does not support"
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def picture(draw: Drawing, height: float, form: str = "svg") -> bytes:
    """The file of what `draw` puts on an empty figure, whatever the user's matplotlibrc says."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with (
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(record=True) as said,
    ):
        warnings.filterwarnings("always", _NO_GLYPH)
        draw(figure := Figure((WIDTH, height), layout="constrained"))
        figure.savefig(file := io.BytesIO(), format=form, metadata=_NO_DATE.get(form))
    if form != "svg" and any(re.match(_NO_GLYPH, str(each.message)) for each in said):
        log.warning("matplotlib's font lacks some letters of the names; an .svg would show them")
    return file.getvalue()


def panels(
    figure: "Figure", titles: Sequence[str], x_label: str, y_label: str, columns: int = 0
) -> list["Axes"]:
    """Charts side by side, or in rows of `columns`."""
    columns = columns or len(titles)
    grid = list(figure.subplots(len(titles) // columns, columns, squeeze=False).flat)
    for axes, title in zip(grid, titles, strict=True):
        axes.set(title=title, xlabel=x_label, ylabel=y_label, axisbelow=True)
        axes.grid()
    return grid


def draw_spectrogram(axes: "Axes", audio: Audio) -> None:
    """Seconds along, and kHz up. Digital silence leaves it blank."""
    finite = Audio(np.nan_to_num(audio.samples, posinf=0, neginf=0), audio.rate)
    samples, window = finite.resampled(SPECTROGRAM_RATE).samples, np.hanning(160)
    if len(samples) < len(window) or not samples.any():
        return
    hop = max(32, len(samples) // 2000)
    emphasised = np.pad(samples[1:] - 0.97 * samples[:-1], len(window) // 2)
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, len(window))[::hop]
    levels = 20 * np.log10(abs(np.fft.rfft(frames * window, 256)) + 1e-6)
    extent = 0, len(samples) / SPECTROGRAM_RATE, 0, SPECTROGRAM_RATE / 2000
    least = levels.max() - SPECTROGRAM_RANGE
    axes.imshow(levels.T, "gray_r", aspect="auto", origin="lower", extent=extent, vmin=least)
