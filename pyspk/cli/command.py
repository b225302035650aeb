"""What commands have in common. A command's docstring is its `--help`."""

import inspect
from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from pyspk.cli.parser import Parser


class Command(ABC):
    def __init__(self, name: str) -> None:
        self.name = name

    def label(self, args: Namespace) -> str:
        """What precedes the command's messages."""
        return self.name

    def parser(self) -> Parser:
        parser = Parser(f"pyspk {self.name}", inspect.getdoc(self))
        self.add_arguments(parser)
        return parser

    def parse(self, arguments: Sequence[str]) -> Namespace:
        return self.parser().parse(arguments)

    @abstractmethod
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    @abstractmethod
    def execute(self, args: Namespace, command_line: str) -> int | None:
        """Returns the exit status, where that is not 0."""
