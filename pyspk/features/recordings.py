"""The forms in which the Python interfaces take a recording."""

import io
import math
import os
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyspk.errors import InputError
from pyspk.features.audio import Audio, decode_channels, read_channels
from pyspk.features.audio_file import require_within_limits

# A file, the content of one, or samples with their rate.
Recording = str | os.PathLike[str] | bytes | tuple[NDArray[Any], int]
MAX_CHANNELS = 8


def load(recording: Recording, max_seconds: float = math.inf) -> Audio:
    if isinstance(recording, str | os.PathLike):
        return read_channels(os.fspath(recording), max_seconds).audio()
    if isinstance(recording, bytes | bytearray | memoryview):
        return decode_channels(io.BytesIO(recording), "the bytes", max_seconds).audio()
    if not (
        isinstance(recording, tuple) and len(recording) == 2 and isinstance(recording[1], Real)
    ):
        raise InputError("a recording is a path, the bytes of a file, or a pair (samples, rate)")
    if isinstance(recording[0], bytes | str):
        raise InputError("samples must be an array of numbers; np.frombuffer makes one of raw PCM")
    samples, rate = np.asarray(recording[0]), recording[1]
    if not (rate > 0 and float(rate).is_integer()):
        raise InputError(f"the sample rate is {rate}, not a whole number of Hz")
    has_channels = samples.ndim == 2 and 0 < min(samples.shape) <= MAX_CHANNELS
    if not (has_channels or samples.ndim == 1):
        raise InputError(f"samples have the shape {samples.shape}, which is not that of audio")
    if has_channels and samples.shape[0] <= samples.shape[1]:
        samples = samples.T
    samples = samples[: int(min(len(samples), (max_seconds + 1) * rate))]
    require_within_limits("the recording", len(samples), math.prod(samples.shape[1:]), int(rate))
    samples = samples.astype(np.float32, copy=False)
    return Audio(samples.mean(axis=1) if has_channels else samples, int(rate))


def name_of(recording: Recording, position: int) -> str:
    """For messages. The position keeps a file apart from a second mention of itself."""
    is_path = isinstance(recording, str | os.PathLike)
    return f"take {position} ({recording!s})" if is_path else f"take {position}"
