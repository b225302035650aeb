"""Decoding audio files: what libsndfile reads, and the containers that phones and browsers make.

Both libsndfile and FFmpeg pass over a missing end in silence, so a file's framing is checked here.
"""

import io
import itertools
import logging
import math
import os
import re
import shlex
import struct
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.kaldi.pipes import spooled

if TYPE_CHECKING:
    from av.container import InputContainer
    from soundfile import SoundFile

log = logging.getLogger(__name__)

MAX_HOURS = 6
MAX_SAMPLES = 2**31  # over all channels
MAX_RATE = 384_000

FIRST_READ = 2**18  # bytes
BLOCK_SAMPLES = 2**22  # the most that is allocated on the word of a compressed file's header
MOST_STREAMED_BYTES = 2**32
MOST_STRAY_BYTES = 1024  # after a WAV file's declared end; more are audio that it did not count
LEAST_DERIVED_SIZE = 2**26  # sox scales a placeholder size when it resamples
MOST_MISSING_SECONDS = 0.1  # by which an MP4's header and its packets may honestly disagree
_WAV_HEADER = struct.Struct("<4s4x8sIHHI6xH")
_TO_UNIT = np.float32(2**-15)
# In libsndfile's notes on AIFF, AU, CAF and W64.
_WRONG_SIZE = re.compile(r"(?:SSND|Data Size|data|riff) +: (\d+) \(should be (\d+)\)")
_SPHERE_COUNT = re.compile(rb"\nsample_count -i (\d{1,18})")
_XING_COUNT = re.compile(rb"\0*\xff.{12,37}(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f](....)", re.DOTALL)
_MP3_KILOBITS = (  # of layer III, in MPEG-2 and MPEG-1
    (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
    (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
)
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"  # Matroska's
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# FFmpeg is told the container, because some that it could guess are playlists of other files.
_FOR_FFMPEG = {
    "mov": re.compile(rb"....ftyp", re.DOTALL),
    "matroska": re.compile(rb"\x1aE\xdf\xa3"),
    # libsndfile guesses the length of an MP3 that has no Xing header, and stops there.
    "mp3": re.compile(rb"\0*\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]"),
    # Streamed: a length of 0, or a placeholder and no MD5. soundfile fails at the end of these.
    "flac": re.compile(rb"fLaC.{18}(\0{4}|[\x10-\xff]...\0{16})", re.DOTALL),
}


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
class _Source:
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


def decode(file: BinaryIO, name: str, max_seconds: float, is_piped: bool) -> tuple[Floats, int]:
    """(samples, channels) between -1 and 1, and the rate. It stops soon after `max_seconds`."""
    if not file.seekable():
        with spooled(io.BufferedReader(file), MOST_STREAMED_BYTES) as whole:  # type: ignore[type-var]
            return decode(whole, name, max_seconds, True)
    if not (head := file.read(FIRST_READ)):
        raise InputError(f"{name} is empty")
    if short := _short_wav(head):
        return short
    start = 0
    while head.startswith(b"ID3"):  # a tag tells nothing of the format that follows
        start += 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
        file.seek(start)
        head = file.read(FIRST_READ)
    source = _Source(file, name, file.seek(0, os.SEEK_END), head, max_seconds, is_piped)
    if not head:
        raise source.damaged("nothing follows its ID3 tag")
    for container, signature in _FOR_FFMPEG.items():
        if signature.match(head):
            return _with_ffmpeg(source, container)
    if head.startswith((b"RIFF", b"RIFX", b"RF64")) and _has_uncounted_audio(source, start):
        return _with_ffmpeg(source, "wav", ignore_length="1")
    return _with_libsndfile(source)


def _short_wav(content: bytes) -> tuple[Floats, int] | None:
    """If it is a whole 16-bit WAV file. libsndfile takes longer to open one than its MFCCs take."""
    if not _WAV_HEADER.size <= len(content) < FIRST_READ:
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


def _is_placeholder(size: int) -> bool:
    """Tools that stream cannot know the size, and write one near the largest int or unsigned."""
    return 0x7F000000 <= size <= 0x80010000 or 0xFFFF0000 <= size <= 0xFFFFFFFF


def _has_uncounted_audio(wav: _Source, start: int) -> bool:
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
    if found < size and not _is_placeholder(size):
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


def _with_libsndfile(source: _Source) -> tuple[Floats, int]:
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
        _check_ogg(source)
    if is_open or source.head.startswith(b"fLaC"):
        raise source.damaged(cause)
    raise source.undecodable(cause)


def _read_whole(source: _Source, sound: "SoundFile") -> Floats:
    kind, length = sound.format, sound.frames
    if kind == "OGG" and length == 2**63 - 1:
        _check_ogg(source)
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
        _check_ogg(source)
    if found < wanted:
        raise source.cut_short(found, length, "samples")
    if kind == "NIST":
        count = _SPHERE_COUNT.search(source.head[:1024])
        if count and length < int(count[1]) and not _is_placeholder(int(count[1])):
            raise source.cut_short(length, int(count[1]), "samples")
    elif kind in ("AIFF", "AU", "CAF", "W64") and (sizes := _WRONG_SIZE.search(sound.extra_info)):
        declared, present = map(int, sizes.groups())
        if present < declared and not (source.is_piped or _is_placeholder(declared)):
            raise source.cut_short(present, declared, "bytes")
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _with_ffmpeg(source: _Source, container: str, **options: str) -> tuple[Floats, int]:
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
        _check_boxes(source)
    raise source.undecodable(f"it is cut short, damaged or of an unknown kind ({cause})")


def _check_packets(source: _Source, media: "InputContainer", container: str) -> int | None:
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
        _check_boxes(source)
        # An edit list also leaves packets out, but it shortens the duration to match.
        if count < stream.frames and ((stream.duration or 0) - ticks) * tick > MOST_MISSING_SECONDS:
            raise source.cut_short(count, stream.frames, "frames")
    elif container == "matroska":
        _check_elements(source)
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
    source: _Source, media: "InputContainer", container: str, count: int | None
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


def _check_ogg(source: _Source) -> None:
    start, has_ended = 0, False
    while (header := source.at(start, 27 + 255)).startswith(b"OggS") and len(header) >= 27:
        if has_ended and header[5] & 2:
            raise source.undecodable("it is a chain of several Ogg streams")
        lengths = header[27 : 27 + header[26]]
        page = source.at(start, 27 + header[26] + sum(lengths))
        # Ogg's checksum is zlib's with the bits in the other order, and nothing inverted.
        mirrored = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED)
        checksum = zlib.crc32(mirrored, 0xFFFFFFFF) ^ 0xFFFFFFFF
        if checksum != int.from_bytes(page[22:26].translate(_MIRRORED)):
            raise source.damaged(f"the Ogg page at byte {start} is incomplete or corrupt")
        start, has_ended = start + len(page), bool(header[5] & 4)
    if has_ended:
        return
    if start < source.size or b"OpusHead" not in source.head[:64]:
        raise source.damaged(f"its Ogg stream breaks off at byte {start}")
    # Android never marks the last page, so its whole voice notes look like this too.
    log.warning("%s may be cut short: its Ogg stream has no end mark", source.name)


def _check_boxes(source: _Source) -> None:
    start, is_fragmented = 0, False
    while header := source.at(start, 16):
        size, kind = int.from_bytes(header[:4]), header[4:8]
        if size == 0 and kind == b"mdat":  # it runs to the end
            return
        size = int.from_bytes(header[8:]) if size == 1 else size
        if not 8 <= size <= source.size - start:
            if is_fragmented or kind in (b"mdat", b"moov", b"moof"):
                raise source.damaged(f"the MP4 box at byte {start} is incomplete")
            return  # apps append their own things
        start, is_fragmented = start + size, is_fragmented or kind == b"moof"


def _check_elements(source: _Source) -> None:
    """Of Matroska. Its times cannot show a loss: browsers state no duration, and leave gaps."""
    start, end = 0, source.size
    while start < end:
        header = source.at(start, 13).ljust(20, b"\0")
        kind = header[: 9 - header[0].bit_length()]
        width = 9 - header[len(kind)].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(header[len(kind) : len(kind) + width]) & unknown
        body, has_parts = start + len(kind) + width, kind in (_SEGMENT, _CLUSTER)
        stop = body if has_parts and size == unknown else body + size
        if len(kind) > 4 or width > 8 or stop > end:
            raise source.damaged(f"the WebM element at byte {start} is incomplete")
        if kind == _SEGMENT and size != unknown:
            end = stop
        start = body if has_parts else stop
