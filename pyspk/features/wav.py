"""WAV headers: short files read without a library, and lengths that a pipe could not know."""

import logging
import re
import struct

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.audio_file import MAX_RATE, AudioFile

log = logging.getLogger(__name__)

MOST_STRAY_BYTES = 1024  # after a WAV file's declared end; more are audio that it did not count
LEAST_DERIVED_SIZE = 2**26  # sox scales a placeholder size when it resamples
_WAV_HEADER = struct.Struct("<4s4x8sIHHI6xH")
_TO_UNIT = np.float32(2**-15)


def read_plain_wav(content: bytes) -> tuple[Floats, int] | None:
    """If it is a whole 16-bit WAV file. libsndfile takes longer to open one than its MFCCs take."""
    if len(content) < _WAV_HEADER.size:
        return None
    riff, wave, format_size, code, channels, rate, bits = _WAV_HEADER.unpack_from(content)
    is_16_bit = (riff, wave, code, bits) == (b"RIFF", b"WAVEfmt ", 1, 16)
    if not (is_16_bit and channels in (1, 2) and 1000 <= rate <= MAX_RATE):
        return None
    start = 20 + format_size + 8
    while start <= len(content):
        kind, size = struct.unpack_from("<4sI", content, start - 8)
        if kind == b"data":
            rest = len(content) - start - size
            if rest < 0 or size % (2 * channels) or (rest and not _is_chunk(content[-rest:], rest)):
                return None
            samples = np.frombuffer(content, "<i2", size // 2, start).astype(np.float32)
            samples *= _TO_UNIT
            return samples.reshape(-1, channels), rate
        start += size + size % 2 + 8
    return None


def _is_chunk(content: bytes, room: int, order: str = "<") -> bool:
    """Whether a WAV file's metadata starts here. A second file is not that."""
    match = re.match(rb"(?!RIFF)[\w ]{4}(....)", content, re.DOTALL)
    return match is not None and 8 + struct.unpack(f"{order}I", match[1])[0] <= room


def is_placeholder(size: int) -> bool:
    """Tools that stream cannot know the size, and write one near the largest int or unsigned."""
    return 0x7F000000 <= size <= 0x80010000 or 0xFFFF0000 <= size <= 0xFFFFFFFF


def has_uncounted_audio(wav: AudioFile, start: int) -> bool:
    """Whether audio goes on past the size in a WAV header. Raises if it ends before that."""
    order, long_size = ">" if wav.head.startswith(b"RIFX") else "<", None
    start += 12
    while len(header := wav.at(start, 24)) >= 8 and header[0]:
        kind, size = struct.unpack_from(f"{order}4sI", header)
        start += 8
        if kind == b"data":
            break
        if kind == b"ds64":
            long_size = int.from_bytes(header[16:], "little")
        start += size + size % 2
    else:
        return False  # libsndfile says what is wrong
    size, found = size if long_size is None else long_size, wav.size - start
    if found < size and not is_placeholder(size):
        error = wav.cut_short(found, size, "bytes of audio")
        if not wav.is_piped:
            raise error
        if size < LEAST_DERIVED_SIZE:  # a pipe's header may hold an estimate, so do as Kaldi does
            log.warning("%s, unless that size was a guess", error)
    after, rest = wav.at(start + size, 16), found - size
    if after.startswith(b"RIFF", size % 2):
        raise InputError(f"{wav.name} holds several WAV files end to end; join them with sox")
    # Not every writer pads an odd size.
    if after.startswith((b"ID3\3", b"ID3\4", b"TAG"), size % 2) or any(
        _is_chunk(after[padding:], rest, order) for padding in {0, size % 2}
    ):
        return False
    return rest > (size % 2 if wav.is_piped or not size else MOST_STRAY_BYTES)
