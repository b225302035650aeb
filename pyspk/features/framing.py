"""From audio to windowed frames and their log energy: the start of every front end."""

import functools

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.audio import Audio
from pyspk.features.noise import generator_for
from pyspk.features.options import FrameOptions

LOG_FLOOR = np.finfo(np.float32).eps


def windowed_frames(
    audio: Audio, options: FrameOptions, padded_length: int, utterance: str
) -> tuple[Floats, Floats]:
    """(frames, padded_length) and each frame's log energy. `utterance` seeds the dither."""
    audio.require_finite()
    samples = _at_the_right_rate(audio, options).astype(np.float32, copy=False)
    if options.dither:
        noise = generator_for(utterance, "dither").standard_normal(len(samples), np.float32)
        samples = samples + np.float32(options.dither) * noise
    if not options.snip_edges:
        samples = _reflect_edges(samples, options)
    if len(samples) < options.window_samples:
        raise InputError(f"lasts {1000 * len(audio.samples) / audio.rate:g} ms: less than a frame")
    frames, energy = kernels.cut_frames(
        np.ascontiguousarray(samples),
        _window(options.window_type, options.window_samples, options.blackman_coeff),
        options.shift_samples,
        padded_length,
        options.remove_dc_offset,
        float(options.preemphasis_coefficient),
    )
    if not options.raw_energy:
        energy = np.einsum("tn,tn->t", frames, frames)
    return frames, np.log(np.maximum(energy, max(float(LOG_FLOOR), options.energy_floor)))


def _at_the_right_rate(audio: Audio, options: FrameOptions) -> Floats:
    rate = options.sample_frequency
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


@functools.cache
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
