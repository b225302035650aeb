"""Reading a data directory's audio, in parts that threads and jobs can take."""

import functools
import io
import itertools
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pyspk.errors import InputError, concerning
from pyspk.features.audio import Audio, Channels, decode_channels, read_channels
from pyspk.features.codecs import MOST_STREAMED_BYTES
from pyspk.kaldi.data_dir import DataDir, Segment
from pyspk.kaldi.pipes import is_pipe, run_pipe, split_offset
from pyspk.kaldi.stream import Reader
from pyspk.kaldi.table import open_archive
from pyspk.parallel import Workers
from pyspk.skipping import Fault

Result = TypeVar("Result")

MAX_UTTERANCES_PER_TASK = 128
MIN_TASKS_PER_WORKER = 25


class RecordingSource(NamedTuple):
    name: str
    entry: str  # of wav.scp: a path, `archive:offset`, or a command that ends with `|`
    segments: Mapping[str, Segment]  # by utterance

    def read(self) -> Channels:
        if is_pipe(self.entry):
            with run_pipe(self.entry, MOST_STREAMED_BYTES) as output:
                return decode_channels(output, f"the output of `{self.entry}`", is_piped=True)
        archive, offset = split_offset(self.entry)
        if archive == self.entry or os.path.exists(self.entry):
            return read_channels(self.entry)
        reader = Reader(open_archive(archive), offset)
        with concerning(self.entry):
            if len(head := reader.peek(8)) < 8 or not head.startswith(b"RIFF"):
                raise InputError("no WAV file starts there")
            content = reader.take(len(head) + struct.unpack("<4xI", head)[0])
        return decode_channels(io.BytesIO(content), self.entry)


def recordings_of(data: DataDir, keys: Iterable[str] | None = None) -> list[RecordingSource]:
    """Those that hold the given utterances, or all, in the order of their first ones."""
    entries, segments = data.table("wav.scp"), data.segments()
    groups: dict[str, dict[str, Segment]] = {}
    for key in sorted(data.utt2spk if keys is None else keys):
        groups.setdefault(segments[key].recording, {})[key] = segments[key]
    return [RecordingSource(name, entries[name], group) for name, group in groups.items()]


def apply_to_audio(
    function: Callable[[str, Audio], Result], channel: int, recordings: Sequence[RecordingSource]
) -> list[tuple[str, Result | Fault]]:
    """A segment's own channel comes before `channel`."""
    results: list[tuple[str, Result | Fault]] = []
    for recording in recordings:
        try:
            channels, chosen = recording.read(), dict[int, Audio]()
        except InputError as error:
            for key in recording.segments:
                origin = "" if key == recording.name else f"{recording.name}: "
                results.append((key, Fault(f"{origin}{error}")))
            continue
        for key, segment in recording.segments.items():
            wanted = channel if segment.channel is None else segment.channel
            try:
                if wanted not in chosen:
                    chosen[wanted] = channels.audio(wanted)
                results.append((key, function(key, chosen[wanted].cut(segment))))
            except InputError as error:
                results.append((key, Fault(str(error))))
    return results


def audio_tasks(
    recordings: Sequence[RecordingSource], workers: Workers
) -> list[Sequence[RecordingSource]]:
    """Parts that are worth sending to a worker."""
    utterances = sum(len(recording.segments) for recording in recordings)
    size = 1 + len(recordings) // (MIN_TASKS_PER_WORKER * workers.count)
    size = min(size, max(1, MAX_UTTERANCES_PER_TASK * len(recordings) // utterances))
    return [recordings[first : first + size] for first in range(0, len(recordings), size)]


def map_audio(
    function: Callable[[str, Audio], Result],
    recordings: Sequence[RecordingSource],
    label: str,
    workers: Workers,
) -> Iterator[tuple[str, Result | Fault]]:
    """Applies `function` to each utterance's id and audio. Each recording is read once."""
    work, tasks = functools.partial(apply_to_audio, function, -1), audio_tasks(recordings, workers)
    return itertools.chain.from_iterable(workers.map(work, tasks, label))
