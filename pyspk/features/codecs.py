"""Decoding audio files: what libsndfile reads, and the containers that phones and browsers make.

Both libraries pass over a missing end in silence, so what they give is held against the header.
"""

import io
import itertools
import math
import os
import re
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.audio_file import AudioFile
from pyspk.features.containers import check_mp4, check_ogg, check_webm
from pyspk.features.wav import has_uncounted_audio, is_placeholder, read_plain_wav
from pyspk.kaldi.pipes import spooled

if TYPE_CHECKING:
    from av.container import InputContainer
    from soundfile import SoundFile

FIRST_READ = 2**18  # bytes
BLOCK_SAMPLES = 2**22  # the most that is allocated on the word of a compressed file's header
MOST_STREAMED_BYTES = 2**32  # all that a WAV file can hold
MOST_MISSING_SECONDS = 0.1  # by which an MP4's header and its packets may honestly disagree
# In libsndfile's notes on AIFF, AU, CAF and W64.
_WRONG_SIZE = re.compile(r"(?:SSND|Data Size|data|riff) +: (\d+) \(should be (\d+)\)")
_SPHERE_COUNT = re.compile(rb"\nsample_count -i (\d{1,18})")
_XING_COUNT = re.compile(rb"\0*\xff.{12,37}(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f](....)", re.DOTALL)
_MP3_KILOBITS = (  # of layer III, in MPEG-2 and MPEG-1
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
)
# FFmpeg is told the container, because some that it could guess are playlists of other files.
_FOR_FFMPEG = {
    "mov": re.compile(rb"....ftyp", re.DOTALL),
    "matroska": re.compile(rb"\x1aE\xdf\xa3"),
    # libsndfile guesses the length of an MP3 that has no Xing header, and stops there.
    "mp3": re.compile(rb"\0*\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]"),
    # Streamed: a length of 0, or a placeholder and no MD5. soundfile fails at the end of these.
    "flac": re.compile(rb"fLaC.{18}(\0{4}|[\x10-\xff]...\0{16})", re.DOTALL),
}


def decode(file: BinaryIO, name: str, max_seconds: float, is_piped: bool) -> tuple[Floats, int]:
    """(samples, channels) between -1 and 1, and the rate. It stops soon after `max_seconds`."""
    if not file.seekable():
        with spooled(io.BufferedReader(file), MOST_STREAMED_BYTES) as whole:  # type: ignore[type-var]
            return decode(whole, name, max_seconds, True)
    if not (head := file.read(FIRST_READ)):
        raise InputError(f"{name} is empty")
    if len(head) < FIRST_READ and (short := read_plain_wav(head)):
        return short
    start = 0
    while head.startswith(b"ID3"):  # a tag tells nothing of the format that follows
        start += 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
        file.seek(start)
        head = file.read(FIRST_READ)
    source = AudioFile(file, name, file.seek(0, os.SEEK_END), head, max_seconds, is_piped)
    if not head:
        raise source.damaged("nothing follows its ID3 tag")
    for container, signature in _FOR_FFMPEG.items():
        if signature.match(head):
            return _with_ffmpeg(source, container)
    if head.startswith((b"RIFF", b"RIFX", b"RF64")) and has_uncounted_audio(source, start):
        return _with_ffmpeg(source, "wav", ignore_length="1")
    return _with_libsndfile(source)


def _with_libsndfile(source: AudioFile) -> tuple[Floats, int]:
    import soundfile

    # A buffered file's descriptor is not where the file says that it is.
    file = source.file.fileno() if isinstance(source.file, io.FileIO) else source.file
    source.file.seek(0)
    is_open = False
    try:
        with soundfile.SoundFile(file, closefd=False) as sound:
            is_open = True
            if sound.format == "MP3":  # layer I, or more likely raw samples that start with -1
                raise source.undecodable("its format is not known")
            if sound.subtype == "MPEG_LAYER_III":
                return _with_ffmpeg(source, "wav")
            return _read_whole(source, sound), sound.samplerate
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
    if "psf_fseek" in cause:  # soundfile seeks to the end of what it has read
        cause = "it ends before the length that its header states"
    if source.head.startswith(b"OggS"):
        check_ogg(source)
    if is_open or source.head.startswith(b"fLaC"):
        raise source.damaged(cause)
    raise source.undecodable(cause)


def _read_whole(source: AudioFile, sound: "SoundFile") -> Floats:
    kind, length = sound.format, sound.frames
    if kind == "OGG" and length == 2**63 - 1:
        check_ogg(source)
        raise source.undecodable("libsndfile cannot find its last page")
    wanted = source.wanted(length, sound.channels, sound.samplerate)
    # Other formats' lengths are bounded by the size of the file.
    step = BLOCK_SAMPLES // sound.channels if kind in ("FLAC", "OGG") else wanted
    pieces: list[Floats] = [sound.read(min(step, wanted), "float32", always_2d=True)]
    found = len(pieces[0])
    while found < wanted and len(pieces[-1]) == step:
        pieces.append(sound.read(min(step, wanted - found), "float32", always_2d=True))
        found += len(pieces[-1])
    if kind == "OGG" and wanted == length:
        check_ogg(source)
    if found < wanted:
        raise source.cut_short(found, length, "samples")
    if kind == "NIST":
        count = _SPHERE_COUNT.search(source.head[:1024])
        if count and length < int(count[1]) and not is_placeholder(int(count[1])):
            raise source.cut_short(length, int(count[1]), "samples")
    elif kind in ("AIFF", "AU", "CAF", "W64") and (sizes := _WRONG_SIZE.search(sound.extra_info)):
        declared, present = map(int, sizes.groups())
        if present < declared and not (source.is_piped or is_placeholder(declared)):
            raise source.cut_short(present, declared, "bytes")
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _with_ffmpeg(source: AudioFile, container: str, **options: str) -> tuple[Floats, int]:
    import av

    def opened() -> "InputContainer":
        source.file.seek(0)
        return av.open(source.file, "r", container, options, metadata_errors="ignore")

    try:
        with opened() as media:
            if not media.streams.audio:
                raise InputError(f"{source.name} holds no audio")
            count = _check_packets(source, media, container)
        with opened() as media:
            return _decode_packets(source, media, container, count)
    except (av.FFmpegError, ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    if container == "mov":
        check_mp4(source)
    raise source.undecodable(f"it is cut short, damaged or of an unknown kind ({cause})")


def _check_packets(source: AudioFile, media: "InputContainer", container: str) -> int | None:
    """Measures the recording without decoding it, and sees that nothing is missing.

    Returns the number of packets to decode, if it is not all.
    """
    stream = media.streams.audio[0]
    if not (stream.codec_context and stream.rate and stream.channels and stream.time_base):
        raise source.undecodable("its codec is not known")
    channels, rate, tick = stream.channels, stream.rate, float(stream.time_base)
    # These formats' stated lengths may be guesses, and a film may outlast its sound.
    if media.duration and container not in ("mp3", "flac") and len(media.streams) == 1:
        source.wanted(media.duration / 1e6 * rate, channels, rate)
    count, ticks, last = 0, 0, None
    for packet in media.demux(stream):
        if not packet.size:
            continue
        if container == "flac" and packet.pts != (ticks if last else 0):
            raise source.damaged(f"frames are missing at {ticks * tick:.2f} s")
        count, ticks, last = count + 1, ticks + (packet.duration or 0), packet
        source.wanted(ticks * tick * rate, channels, rate)
        if ticks * tick > source.max_seconds + 1:
            return None
    if container == "mov":
        check_mp4(source)
        # An edit list also leaves packets out, but it shortens the duration to match.
        if count < stream.frames and ((stream.duration or 0) - ticks) * tick > MOST_MISSING_SECONDS:
            raise source.cut_short(count, stream.frames, "frames")
    elif container == "matroska":
        check_webm(source)
    elif container == "mp3" and last:
        xing = _XING_COUNT.match(source.head)
        if xing and count + 1 < int.from_bytes(xing[1]):  # some count the header's own frame
            raise source.cut_short(count, int.from_bytes(xing[1]), "frames")
        sync, kind, speed = bytes(last)[:3].ljust(3)
        if sync != 0xFF:  # padding, or a kind of tag that FFmpeg does not know
            return count - 1
        kilobits = _MP3_KILOBITS[kind >> 3 & 1][speed >> 4] if kind & 6 == 2 else 0
        if last.size < math.floor(125 * kilobits * (last.duration or 0) * tick):
            raise source.damaged("its last frame is incomplete")
    return None


def _decode_packets(
    source: AudioFile, media: "InputContainer", container: str, count: int | None
) -> tuple[Floats, int]:
    import av

    stream, to_floats = media.streams.audio[0], av.AudioResampler("flt")
    if container == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    pieces, length, rate = [], 0, 0
    packets = itertools.islice(media.demux(stream), count)
    for frame in (frame for packet in packets for frame in packet.decode()):
        pieces += [
            part.to_ndarray().reshape(part.samples, -1) for part in to_floats.resample(frame)
        ]
        length, rate = length + frame.samples, frame.sample_rate
        # The limits again, since packets may understate their durations.
        if source.wanted(length, len(frame.layout.channels), rate) < length:
            break
    if not pieces:
        raise source.damaged("it holds no audio")
    if container == "mov" and stream.duration and stream.time_base:
        padding = length - round(stream.duration * stream.time_base * rate)
        if 0 < padding < len(pieces[-1]):  # AAC fills its last frame
            pieces[-1] = pieces[-1][:-padding]
    return np.concatenate(pieces, dtype=np.float32), rate
