"""Kaldi's extended file names: `command |` and `file:offset`."""

import io
import math
import re
import subprocess
import tempfile
from typing import IO, BinaryIO

from pyspk.errors import InputError, concerning
from pyspk.output import depend_on_unknown

CHUNK_BYTES = 2**22
MOST_BYTES_IN_MEMORY = 2**26
_OFFSET = re.compile(r"(.+):(\d{1,18})")


def is_pipe(name: str) -> bool:
    return name.endswith("|")


def spooled(stream: IO[bytes] | io.BufferedIOBase, most_bytes: float = math.inf) -> BinaryIO:
    """All of a stream, to be read at will: a BytesIO, or a temporary file if it is large."""
    head = stream.read(MOST_BYTES_IN_MEMORY)
    if len(head) < MOST_BYTES_IN_MEMORY:
        return io.BytesIO(head)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    while head:
        if file.tell() + len(head) > most_bytes:
            file.close()
            raise InputError(f"gives more than {most_bytes / 2**30:g} GiB, which is the limit")
        file.write(head)
        head = stream.read(CHUNK_BYTES)
    file.seek(0)
    return file


def run_pipe(name: str, most_bytes: float = math.inf) -> BinaryIO:
    """The whole output of `command |`. Any failing part of the pipeline is an error."""
    depend_on_unknown()
    command = name.removesuffix("|").strip()
    with (
        tempfile.TemporaryFile() as messages,
        subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=messages,
        ) as process,
    ):
        assert process.stdout
        with concerning(f"the command `{command}`"):
            output = spooled(process.stdout, most_bytes)
        if status := process.wait():
            output.close()
            messages.seek(0)
            complaint = messages.read().decode(errors="replace").strip().splitlines()[-3:]
            lines = [f"the command `{command}` ended with status {status}", *complaint]
            raise InputError("\n  ".join(lines))
    return output


def split_offset(name: str) -> tuple[str, int]:
    match = _OFFSET.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)
