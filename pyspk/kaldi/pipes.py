"""Kaldi's extended file names: `command |` and `file:offset`."""

import re
import subprocess

from pyspk.errors import InputError
from pyspk.output import depend_on_unknown

_OFFSET = re.compile(r"(.+):(\d+)")


def is_pipe(name: str) -> bool:
    return name.endswith("|")


def run_pipe(name: str) -> bytes:
    """The whole output of `command |`. Any failing part of the pipeline is an error."""
    depend_on_unknown()
    command = name.removesuffix("|").strip()
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], stdin=subprocess.DEVNULL, capture_output=True
    )
    if result.returncode:
        complaint = result.stderr.decode(errors="replace").strip().splitlines()[-3:]
        lines = [f"the command `{command}` ended with status {result.returncode}", *complaint]
        raise InputError("\n  ".join(lines))
    return result.stdout


def split_offset(name: str) -> tuple[str, int]:
    match = _OFFSET.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, 0)
