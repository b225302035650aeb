"""Whether an Ogg, MP4 or WebM file is whole. The decoders pass over a missing end in silence."""

import logging
import zlib

from pyspk.features.audio_file import AudioFile

log = logging.getLogger(__name__)

_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"  # Matroska's
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def check_ogg(source: AudioFile) -> None:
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


def check_mp4(source: AudioFile) -> None:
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


def check_webm(source: AudioFile) -> None:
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
