"""Mel-frequency cepstra, as Kaldi's compute-mfcc-feats computes them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats, Ints
from pyspk.features.audio import Audio
from pyspk.features.framing import LOG_FLOOR, energy_floor, to_be_framed
from pyspk.features.options import FrameOptions


@dataclass(frozen=True)
class MfccOptions(FrameOptions):
    kind = "mfcc"
    fixed: ClassVar[Mapping[str, object]] = {
        "round_to_power_of_two": True,
        "htk_compat": False,  # every step takes column 0 for the energy
        "subtract_mean": False,
        "min_duration": 0.0,
        "output_format": "kaldi",
        "debug_mel": False,
    }

    num_mel_bins: int = 23
    low_freq: float = 20.0
    high_freq: float = 0.0  # if not positive, an offset from the Nyquist frequency
    num_ceps: int = 13
    cepstral_lifter: float = 22.0
    use_energy: bool = True
    vtln_warp: float = 1.0
    vtln_low: float = 100.0
    vtln_high: float = -500.0  # if negative, an offset from the Nyquist frequency

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.num_ceps <= self.num_mel_bins, "--num-ceps is 1 to --num-mel-bins")
        self.require(
            0 <= self.low_freq < self.top_frequency <= self.sample_frequency / 2,
            "--low-freq and --high-freq must rise, and lie between 0 and the Nyquist frequency",
        )
        self.require(
            self.vtln_warp == 1
            or (self.vtln_warp > 0 and bool((np.diff(_warp_knots(self)) > 0).all())),
            "--vtln-warp must keep --vtln-low and --vtln-high between --low-freq and --high-freq",
        )
        self.require(
            self.num_mel_bins < self.fft_length and bool(_mel_filters(self).any(axis=1).all()),
            "--num-mel-bins is so large that some bins are empty",
        )

    @property
    def top_frequency(self) -> float:
        return self.high_freq + (self.sample_frequency / 2 if self.high_freq <= 0 else 0)

    @property
    def fft_length(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()


def compute_mfcc(audio: Audio, options: MfccOptions, utterance: str = "") -> Floats:
    """(frames, num_ceps). Column 0 is log energy, or C0 without `use_energy`."""
    return kernels.mel_features(*to_be_framed(audio, options, utterance), *_analysis(options))


def mel_energies(audio: Audio, options: MfccOptions) -> Floats:
    bank, floors, mixing = _analysis(options)
    return kernels.mel_features(*to_be_framed(audio, options, ""), bank, floors, mixing[:0])


def _mel(frequency: Floats | float) -> Floats:
    return 1127 * np.log1p(np.asarray(frequency) / 700)


def _hertz(mel: Floats) -> Floats:
    return 700 * np.expm1(mel / 1127)


def _warp_knots(options: MfccOptions) -> Floats:
    """Four frequencies, above what VTLN makes of them. It is linear in between."""
    warp, high = options.vtln_warp, options.vtln_high
    high += options.sample_frequency / 2 if high < 0 else 0
    inner = options.vtln_low * max(1, warp), high * min(1, warp)
    knots = np.array([options.low_freq, *inner, options.top_frequency])
    return np.array([knots, knots / [1, warp, warp, 1]])


def _mel_corners(options: MfccOptions) -> Floats:
    ends = _mel(options.low_freq), _mel(options.top_frequency)
    corners = np.linspace(*ends, options.num_mel_bins + 2)
    if options.vtln_warp == 1:
        return corners
    plain, warped = _warp_knots(options)
    return _mel(np.interp(_hertz(corners), plain, warped))


def band_centres(options: MfccOptions) -> Floats:
    """In Hz."""
    return _hertz(_mel_corners(options)[1:-1])


def _mel_filters(options: MfccOptions) -> Floats:
    """(mel bins, FFT bins): triangles that are linear in mel."""
    bins = _mel(np.fft.rfftfreq(options.fft_length, 1 / options.sample_frequency)[:-1])
    corners = _mel_corners(options)
    triangles = [np.interp(bins, corners[i : i + 3], [0, 1, 0]) for i in range(len(corners) - 2)]
    return np.array(triangles, np.float32)


@functools.cache
def _analysis(options: MfccOptions) -> tuple[tuple[Ints, Floats, Floats, Ints], Floats, Floats]:
    """The kernel's bank, floors and mixing matrix."""
    filters, size = _mel_filters(options), options.fft_length
    extents = np.array([np.flatnonzero(row)[[0, -1]] + (0, 1) for row in filters], np.uint32)
    turns = np.exp(-2j * np.pi * np.arange(size // 2) / size).astype(np.complex64)
    points = np.arange(size // 2).reshape((2,) * (size.bit_length() - 2)).T.ravel()  # bit-reversed
    places = (2 * points[:, None] + (0, 1)).ravel().astype(np.uint32)
    floors = np.array([*[LOG_FLOOR] * len(filters), energy_floor(options)], np.float32)
    mixing = np.ascontiguousarray(np.pad(liftered_dct(options).T, ((0, 0), (0, 1))))
    if options.use_energy:
        mixing[0] = np.arange(len(floors)) == len(filters)
    return (places, turns.view(np.float32).reshape(-1, 2), filters, extents), floors, mixing


@functools.cache
def liftered_dct(options: MfccOptions) -> Floats:
    """(mel bins, cepstra)."""
    size, orders = options.num_mel_bins, np.arange(options.num_ceps)
    basis = np.sqrt(2 / size) * np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, orders))
    basis[:, 0] = np.sqrt(1 / size)
    if lifter := options.cepstral_lifter:
        basis *= 1 + lifter / 2 * np.sin(np.pi * orders / lifter)
    return basis.astype(np.float32)
