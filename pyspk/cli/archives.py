"""The command that copies a table of features."""

import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from pyspk.cli import arguments
from pyspk.cli.command import Command
from pyspk.errors import InputError
from pyspk.kaldi.batches import encode_batch, read_batches
from pyspk.output import whole_file

log = logging.getLogger(__name__)


class CopyFeats(Command):
    """Copies a table of features to a binary archive, plain or compressed, as Kaldi's tool does.

    It reads any `ark:` or `scp:` specifier, and writes to `ark:FILE`, `ark:-` or
    `ark,scp:FILE,FILE`.

    Example: pyspk copy-feats --compress scp:data/train/feats.scp ark,scp:small.ark,small.scp
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_compression(parser)
        parser.add_argument("source", metavar="rspecifier")
        parser.add_argument("target", metavar="wspecifier")

    def execute(self, args: Namespace, command_line: str) -> None:
        names, count, written = _file_names(args.target), 0, 0
        with ExitStack() as stack:
            *index, archive = (stack.enter_context(_opened(name)) for name in reversed(names))
            for batch in read_batches(args.source):
                keys, content, starts = encode_batch(batch, args.compress)
                archive.write(content)
                for file in index:
                    places = zip(keys, starts, strict=True)
                    lines = [f"{key} {names[0]}:{written + at}\n" for key, at in places]
                    file.write("".join(lines).encode(errors="surrogateescape"))
                count, written = count + len(keys), written + len(content)
            if not count:
                raise InputError(f"{args.source} holds no matrices")
        log.info("copied %d matrices", count)


def _file_names(specifier: str) -> list[str]:
    kinds, _, rest = specifier.partition(":")
    names = rest.split(",", 1) if kinds == "ark,scp" else [rest]
    are_files = all(name and not name.startswith("|") for name in names)
    can_index = (
        kinds == "ark,scp" and len(set(map(os.path.realpath, names))) == 2 and names[0] != "-"
    )
    if not (are_files and (kinds == "ark" or can_index)):
        raise InputError(f"{specifier}: expected ark:FILE, ark:- or ark,scp:FILE,FILE")
    for path in map(Path, names):
        if path.suffix == ".gz":
            raise InputError(f"{path}: for gzip, write to ark:- and pipe that")
        if not path.parent.is_dir():
            raise InputError(f"{path}: no such directory")
    return names


@contextmanager
def _opened(name: str) -> Iterator[BinaryIO]:
    path = Path(name)
    if name == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
    else:
        with whole_file(path) as file:
            yield file
