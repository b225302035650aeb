"""What the scripts that run many steps over a prepared corpus share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pyspk.cli.batch import run_commands
from pyspk.cli.step import add_job_options


def experiment_arguments(description: str | None, steps: Sequence[str] = ()) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add_job_options(parser)
    if steps:
        parser.add_argument("step", choices=steps)
    for name in ("settings", "data", "exp"):
        parser.add_argument(name, type=Path)
    return parser.parse_args()


def run_as_jobs(args: argparse.Namespace, name: str, commands: Sequence[Sequence[object]]) -> None:
    run_commands(commands, args.exp / "log" / name, args.nj, args.cmd)
