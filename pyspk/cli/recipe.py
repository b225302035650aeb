"""The command that runs a recipe's own scripts."""

import argparse
import runpy
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.cli.command import Command
from pyspk.cli.logs import start_log_file


class Run(Command):
    """Runs a recipe's Python script where pyspk is installed, with its handling of errors.

    Example: pyspk run local/prepare_data.py --help
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--log-dir", type=Path, help="keeps the messages of all runs")
        parser.add_argument("script", type=Path)
        parser.add_argument("arguments", nargs=argparse.REMAINDER)

    def label(self, args: Namespace) -> str:
        return str(args.script)

    def execute(self, args: Namespace, command_line: str) -> None:
        if args.log_dir:
            start_log_file(args.log_dir / f"{args.script.stem}.log", command_line, append=True)
        sys.argv = [str(args.script), *args.arguments]
        sys.path.insert(0, str(args.script.resolve().parent))
        runpy.run_path(str(args.script), run_name="__main__")
