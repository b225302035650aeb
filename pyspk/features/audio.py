"""Reading, resampling and writing audio. Samples are float32 at the scale of 16-bit integers."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, TypeVar

import numpy as np
import soundfile
import soxr

from pyspk.arrays import Floats
from pyspk.errors import InputError, concerning
from pyspk.features.codecs import decode
from pyspk.kaldi.data_dir import DataDir, Segment, group_by_value
from pyspk.kaldi.pipes import is_pipe, run_pipe
from pyspk.output import depend_on
from pyspk.parallel import progress, thread_map

Result = TypeVar("Result")

FULL_SCALE = 32768.0
MAX_OVERSHOOT = 0.5  # seconds that a segment may end past its recording, as in Kaldi
MAX_RECORDINGS_PER_TASK = 32
MIN_TASKS_PER_THREAD = 50


@dataclass(frozen=True)
class Audio:
    samples: Floats
    rate: int

    def resampled(self, rate: int) -> "Audio":
        if rate == self.rate:
            return self
        return Audio(soxr.resample(self.samples, self.rate, rate, quality="HQ"), rate)

    def require_finite(self) -> None:
        if not np.isfinite(self.samples).all():
            raise InputError("holds samples that are NaN or infinite")

    def downsampled(self, rate: int) -> "Audio":
        if self.rate < rate:
            raise InputError(f"sampled at {self.rate} Hz, below the {rate} Hz that is needed")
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


def read_audio(path: str, channel: int = -1, max_seconds: float = math.inf) -> Audio:
    """Channel -1 is the mean of all channels. Reading stops soon after `max_seconds`."""
    depend_on(path)
    try:
        # Opened here because libsndfile reports a missing file only as "System error".
        with open(path, "rb", buffering=0) as file:
            return decode_audio(file, path, channel, max_seconds)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def decode_audio(
    file: BinaryIO,
    name: str,
    channel: int = -1,
    max_seconds: float = math.inf,
    is_piped: bool = False,
) -> Audio:
    channels, rate = decode(file, name, max_seconds, is_piped)
    if channel >= channels.shape[1]:
        raise InputError(f"{name} has no channel {channel}; they count from 0")
    mixes = channel < 0 and channels.shape[1] > 1
    return Audio((channels.mean(axis=1) if mixes else channels[:, channel]) * FULL_SCALE, rate)


def read_wav_entry(entry: str, channel: int = -1) -> Audio:
    """Reads the value of a wav.scp line: a path, or a command that ends with `|`."""
    if is_pipe(entry):
        return decode_audio(
            io.BytesIO(run_pipe(entry)), f"the output of `{entry}`", channel, is_piped=True
        )
    return read_audio(entry, channel)


def encode_wav(audio: Audio) -> bytes:
    """16-bit PCM, the only kind that Kaldi reads. Audio too loud for it is scaled, not clipped."""
    peak = float(np.abs(audio.samples).max(initial=FULL_SCALE - 1))
    samples = np.rint(audio.samples * ((FULL_SCALE - 1) / peak)).astype(np.int16)
    file = io.BytesIO()
    soundfile.write(file, samples, audio.rate, format="WAV", subtype="PCM_16")
    return file.getvalue()


def map_audio(
    function: Callable[[str, Audio], Result],
    data: DataDir,
    label: str,
    threads: int = 1,
    channel: int = -1,
) -> Iterator[tuple[str, Result]]:
    """Applies `function` to each utterance's id and audio. Each recording is read once."""
    entries, segments = data.table("wav.scp"), data.segments()
    recordings = group_by_value({key: segment.recording for key, segment in segments.items()})

    def process(utterances: list[str]) -> list[tuple[str, Result]]:
        recording = segments[utterances[0]].recording
        with concerning(recording):
            audio = read_wav_entry(entries[recording], channel)
        results = []
        for utterance in utterances:
            with concerning(utterance):
                results.append((utterance, function(utterance, audio.cut(segments[utterance]))))
        return results

    # Threads that take one short file at a time mostly wait for each other.
    groups = sorted(recordings.values())
    size = min(MAX_RECORDINGS_PER_TASK, 1 + len(groups) // (MIN_TASKS_PER_THREAD * threads))
    tasks = [groups[first : first + size] for first in range(0, len(groups), size)]
    done = thread_map(
        lambda task: [entry for group in task for entry in process(group)], tasks, threads
    )
    for results in progress(done, label, len(tasks)):
        yield from results
