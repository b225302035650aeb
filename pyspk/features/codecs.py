"""Decoding audio files: what libsndfile reads, and the containers that phones and browsers make."""

import io
import re
import struct
from typing import BinaryIO

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError

FIRST_READ = 2**18  # bytes
_WAV_HEADER = struct.Struct("<4s4x8sIHHI6xH")
_TO_UNIT = np.float32(2**-15)
UNKNOWN_DATA_SIZE = 0x7FFF0000  # and above: what streaming tools put in a WAV header
_WRONG_DATA_SIZE = re.compile(r"data : (\d+) \(should be (\d+)\)")  # in libsndfile's notes
# FFmpeg is told the container, because some that it could guess are playlists of other files.
_PHONE_CONTAINERS = {
    "mov": re.compile(rb"....ftyp", re.DOTALL),
    "matroska": re.compile(rb"\x1aE\xdf\xa3"),
}


def decode(file: BinaryIO, name: str, max_seconds: float, is_piped: bool) -> tuple[Floats, int]:
    """(samples, channels) between -1 and 1, and the rate. It stops soon after `max_seconds`."""
    if not file.seekable():
        file, is_piped = io.BytesIO(file.read()), True
    if not (head := file.read(FIRST_READ)):
        raise InputError(f"{name} is empty")
    if whole := _short_wav(head):
        return whole
    file.seek(0)
    for container, signature in _PHONE_CONTAINERS.items():
        if signature.match(head):
            return _with_ffmpeg(file, name, container, max_seconds)
    return _with_libsndfile(file, name, max_seconds, is_piped)


def _short_wav(content: bytes) -> tuple[Floats, int] | None:
    """If it is a whole 16-bit WAV file. libsndfile takes longer to open one than its MFCCs take."""
    if len(content) < _WAV_HEADER.size:
        return None
    riff, wave, format_size, code, channels, rate, bits = _WAV_HEADER.unpack_from(content)
    is_16_bit = (riff, wave, code, bits) == (b"RIFF", b"WAVEfmt ", 1, 16)
    if not (is_16_bit and channels in (1, 2) and 0 < rate < 2**31):
        return None
    start = 20 + format_size + 8
    while start <= len(content):
        kind, size = struct.unpack_from("<4sI", content, start - 8)
        if kind == b"data":
            if not 0 < size <= len(content) - start or size % (2 * channels):
                return None
            samples = np.frombuffer(content, "<i2", size // 2, start).astype(np.float32)
            samples *= _TO_UNIT
            return samples.reshape(-1, channels), rate
        start += size + size % 2 + 8
    return None


def _with_libsndfile(
    file: BinaryIO, name: str, max_seconds: float, is_piped: bool
) -> tuple[Floats, int]:
    import soundfile

    on_disk = not isinstance(file, io.BytesIO)
    try:
        with soundfile.SoundFile(file.fileno() if on_disk else file, closefd=False) as sound:
            wanted = int(min(sound.frames, (max_seconds + 1) * sound.samplerate))
            channels, rate = sound.read(wanted, "float32", always_2d=True), sound.samplerate
            sizes = _WRONG_DATA_SIZE.search(sound.extra_info)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"cannot decode {name}: {error.error_string} Convert it to WAV; in wav.scp, "
            "`ffmpeg -i FILE -f wav - |` does that"
        ) from None
    # A pipe's header cannot know its length.
    if not is_piped and sizes and int(sizes[2]) < int(sizes[1]) < UNKNOWN_DATA_SIZE:
        raise InputError(f"{name} is cut short: it has {sizes[2]} of its {sizes[1]} bytes of audio")
    return channels, rate


def _with_ffmpeg(
    file: BinaryIO, name: str, container: str, max_seconds: float
) -> tuple[Floats, int]:
    import av

    pieces, length, rate = [], 0, 0
    try:
        with av.open(file, "r", container) as opened:
            to_floats = av.AudioResampler("fltp")
            for packed in opened.decode(audio=0) if opened.streams.audio else ():
                pieces += [frame.to_ndarray().T for frame in to_floats.resample(packed)]
                length, rate = length + packed.samples, packed.sample_rate
                if length > (max_seconds + 1) * rate:
                    break
    except (av.FFmpegError, ValueError) as error:
        raise InputError(f"cannot decode {name}: {error}") from None
    if not pieces:
        raise InputError(f"{name} holds no audio")
    return np.concatenate(pieces, dtype=np.float32), rate
