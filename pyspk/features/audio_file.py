"""An audio file that is being decoded: the limits on it, and the words for its faults."""

import os
import shlex
from dataclasses import dataclass
from typing import BinaryIO

from pyspk.errors import InputError

MAX_HOURS = 6
MAX_SAMPLES = 2**31  # over all channels
MAX_RATE = 384_000


def require_within_limits(name: str, length: float, channels: int, rate: int) -> None:
    """`length` is in samples of one channel."""
    if rate > MAX_RATE:
        raise InputError(
            f"{name} is sampled at {rate} Hz, and the limit is {MAX_RATE} Hz; resample it"
        )
    if length > MAX_HOURS * 3600 * rate:
        raise InputError(
            f"{name} lasts more than {MAX_HOURS} hours, which is the limit; "
            "split it into shorter files"
        )
    if length * channels > MAX_SAMPLES:
        raise InputError(
            f"{name} has more than {MAX_SAMPLES} samples over all channels, which is the limit; "
            "split it into shorter files, resample it, or keep one channel"
        )


@dataclass(frozen=True)
class AudioFile:
    file: BinaryIO
    name: str
    size: int
    head: bytes  # after any ID3 tags
    max_seconds: float
    is_piped: bool

    def at(self, offset: int, count: int) -> bytes:
        self.file.seek(min(offset, self.size))
        return self.file.read(count)

    def wanted(self, length: float, channels: int, rate: int) -> int:
        """How much of that length to read. The limits apply to this part only."""
        wanted = min(length, (self.max_seconds + 1) * rate)
        require_within_limits(self.name, wanted, channels, rate)
        return round(wanted)

    def cut_short(self, found: int, declared: int, unit: str) -> InputError:
        return InputError(f"{self.name} is cut short: it has {found} of its {declared} {unit}")

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.name} is cut short or damaged: {cause}")

    def undecodable(self, cause: str) -> InputError:
        """With the pipe that converts it."""
        path = getattr(self.file, "name", None)
        if not isinstance(path, str):
            path = "-" if self.is_piped else "FILE"
        elif path.startswith("-") or ":" in path:  # would pass for an option or a protocol
            path = os.path.join(".", path)
        form, note = "", ""
        if path.lower().endswith((".raw", ".pcm")):
            form, note = "-f s16le -ar 16000 -ac 1 ", ", given its true encoding, rate and channels"
        command = f"ffmpeg -v error {form}-i {shlex.quote(path)} -f wav - |"
        if self.head.startswith(b"NIST_1A") and b"shorten" in self.head[:1024]:
            cause = "it is SPHERE compressed with shorten"
            if path != "-":  # sph2pipe reads only files
                command = f"sph2pipe -f wav -p {shlex.quote(path)} |"
        place = "added to the command" if path == "-" else "in wav.scp"
        return InputError(
            f"cannot decode {self.name}: {cause}. Convert it to WAV; "
            f"{place}, this does that{note}: {command}"
        )
