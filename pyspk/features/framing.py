"""From audio to what the framing kernels take: the start of every front end."""

import functools
import zlib

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.audio import Audio
from pyspk.features.options import FrameOptions

LOG_FLOOR = float(np.finfo(np.float32).eps)

Framing = tuple[Floats, int, bool, float, bool]


def to_be_framed(
    audio: Audio, options: FrameOptions, utterance: str
) -> tuple[Floats, Framing, float, int]:
    """The samples, their framing, the dither, and its seed, which comes from `utterance`."""
    audio.require_finite()
    samples, framing = _at_the_right_rate(audio, options), _framing(options)
    if not options.snip_edges:
        samples = _reflect_edges(samples, options)
    if len(samples) < len(framing[0]):
        raise InputError(f"lasts {1000 * len(audio.samples) / audio.rate:g} ms: less than a frame")
    seed = zlib.crc32(utterance.encode())
    return np.ascontiguousarray(samples, np.float32), framing, float(options.dither), seed


def energy_floor(options: FrameOptions) -> float:
    return max(LOG_FLOOR, options.energy_floor)


@functools.cache
def _framing(options: FrameOptions) -> Framing:
    window = _window(options.window_type, options.window_samples, options.blackman_coeff)
    emphasis = float(options.preemphasis_coefficient)
    return window, options.shift_samples, options.remove_dc_offset, emphasis, options.raw_energy


def _at_the_right_rate(audio: Audio, options: FrameOptions) -> Floats:
    rate = options.sample_frequency
    if audio.rate == rate:
        return audio.samples
    if audio.rate > rate and not options.allow_downsample:
        raise InputError(f"sampled at {audio.rate} Hz, not {rate}, and --allow-downsample is false")
    return (audio.resampled(rate) if options.allow_upsample else audio.downsampled(rate)).samples


def _reflect_edges(samples: Floats, options: FrameOptions) -> Floats:
    """Pads so that frame t is centred on the middle of the t-th shift."""
    length, shift = options.window_samples, options.shift_samples
    num_frames = (len(samples) + shift // 2) // shift
    if num_frames == 0:
        return samples[:0]
    first = length + shift // 2 - length // 2
    return np.pad(samples, length, "symmetric")[first : first + (num_frames - 1) * shift + length]


def _window(kind: str, length: int, blackman: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, length)
    shapes = {
        "povey": np.hanning(length) ** 0.85,
        "hamming": np.hamming(length),
        "hanning": np.hanning(length),
        "rectangular": np.ones(length),
        "sine": np.sin(angles / 2),
        "blackman": blackman - np.cos(angles) / 2 + (0.5 - blackman) * np.cos(2 * angles),
    }
    return shapes[kind].astype(np.float32)
