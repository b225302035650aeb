"""What commands have in common. A command's docstring is its `--help`."""

import logging
import time
from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.cli.logs import start_log_file
from pyspk.errors import InputError
from pyspk.output import Output

log = logging.getLogger(__name__)

_NO_EFFECT_ON_RESULTS = ("nj", "cmd", "log_dir")


class Command(ABC):
    def __init__(self, name: str) -> None:
        self.name = name

    def label(self, args: Namespace) -> str:
        """What precedes the command's messages."""
        return self.name

    @abstractmethod
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    @abstractmethod
    def execute(self, args: Namespace, command_line: str) -> int | None:
        """Returns the exit status, where that is not 0."""


class Step(Command):
    """A command that writes one directory, keeps a log, and does nothing if it is up to date."""

    def directory(self, args: Namespace) -> Path:
        return args.out

    def log_file(self, args: Namespace) -> Path:
        return self.directory(args) / "log" / f"{self.name.replace('-', '_')}.log"

    def execute(self, args: Namespace, command_line: str) -> None:
        directory, started = self.directory(args), time.perf_counter()
        settings = {k: v for k, v in vars(args).items() if k not in _NO_EFFECT_ON_RESULTS}
        with Output(directory, self.name, settings) as output:
            if output.is_current():
                log.info("%s is up to date", directory)
                return
            start_log_file(self.log_file(args), command_line)
            summary = self.run(args, output)
        log.info("%s: %s (%.1f s)", directory, summary, time.perf_counter() - started)

    @abstractmethod
    def run(self, args: Namespace, output: Output) -> str:
        """Writes the result, and returns a few words about it."""


def require_new_directory(output: Output, *sources: Path) -> None:
    if any(source.samefile(output.directory) for source in sources):
        raise InputError(f"{output.directory} is also an input; write to another directory")
