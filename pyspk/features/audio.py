"""Reading, resampling and writing audio. Samples are float32 at the scale of 16-bit integers."""

import io
import math
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from pyspk.arrays import Floats, is_finite
from pyspk.errors import InputError
from pyspk.features.codecs import decode
from pyspk.kaldi.data_dir import Segment
from pyspk.output import depend_on

FULL_SCALE = 32768.0
MAX_OVERSHOOT = 0.5  # seconds that a segment may end past its recording, as in Kaldi


@dataclass(frozen=True)
class Audio:
    samples: Floats
    rate: int

    def resampled(self, rate: int) -> "Audio":
        if rate == self.rate:
            return self
        import soxr

        return Audio(soxr.resample(self.samples, self.rate, rate, quality="HQ"), rate)

    def require_finite(self) -> None:
        if not is_finite(self.samples):
            raise InputError("holds samples that are NaN or infinite")

    def require_rate(self, rate: int) -> None:
        if self.rate < rate:
            raise InputError(f"sampled at {self.rate} Hz, below the {rate} Hz that is needed")

    def downsampled(self, rate: int) -> "Audio":
        self.require_rate(rate)
        return self.resampled(rate)

    def cut(self, segment: Segment) -> "Audio":
        if segment.start == 0 and segment.end is None:
            return self
        duration = len(self.samples) / self.rate
        end = duration if segment.end is None else segment.end
        if segment.start >= duration or end > duration + MAX_OVERSHOOT:
            raise InputError(
                f"the segment from {segment.start:g} to {end:g} s lies outside "
                f"{segment.recording}, which lasts {duration:g} s"
            )
        first, last = (int(time * self.rate + 0.5) for time in (segment.start, end))
        return Audio(self.samples[first:last], self.rate)


@dataclass(frozen=True)
class Channels:
    name: str
    samples: Floats  # (samples, channels), between -1 and 1
    rate: int

    def audio(self, channel: int = -1) -> Audio:
        """Channel -1 is the mean of all."""
        if channel >= (count := self.samples.shape[1]):
            raise InputError(f"{self.name} has no channel {channel}; they count from 0")
        chosen = (
            self.samples.mean(axis=1) if channel < 0 and count > 1 else self.samples[:, channel]
        )
        return Audio(chosen * FULL_SCALE, self.rate)


def read_channels(path: str, max_seconds: float = math.inf) -> Channels:
    """Reading stops soon after `max_seconds`."""
    if "\0" in path:
        raise InputError(f"cannot read {path!r}: a file name cannot hold a NUL character")
    depend_on(path)
    try:
        # Opened here because libsndfile reports a missing file only as "System error".
        with open(path, "rb", buffering=0) as file:
            return decode_channels(file, path, max_seconds)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def decode_channels(
    file: BinaryIO, name: str, max_seconds: float = math.inf, is_piped: bool = False
) -> Channels:
    return Channels(name, *decode(file, name, max_seconds, is_piped))


def read_audio(path: str) -> Audio:
    return read_channels(path).audio()


def encode_wav(audio: Audio) -> bytes:
    """16-bit PCM, the only kind that Kaldi reads. Audio too loud for it is scaled, not clipped."""
    import soundfile

    peak = float(np.abs(audio.samples).max(initial=FULL_SCALE - 1))
    samples = np.rint(audio.samples * ((FULL_SCALE - 1) / peak)).astype(np.int16)
    file = io.BytesIO()
    soundfile.write(file, samples, audio.rate, format="WAV", subtype="PCM_16")
    return file.getvalue()
