"""Argument types, and the options that many steps share."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pyspk.cli.parser import SWITCH
from pyspk.errors import InputError
from pyspk.verification.calibration import DEFAULT_FALSE_ACCEPT_RATE, MAX_FALSE_ACCEPT_RATE

Number = TypeVar("Number", int, float)
Parsed = TypeVar("Parsed")


def boolean(text: str) -> bool:
    if text not in ("true", "false"):
        raise ArgumentTypeError(f"expected true or false, not {text}")
    return text == "true"


def _bounded(
    kind: Callable[[str], Number], low: float, high: float, description: str
) -> Callable[[str], Number]:
    def parse(text: str) -> Number:
        try:
            if low <= (value := kind(text)) <= high and math.isfinite(value):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected {description}, not {text}")

    return parse


count = _bounded(int, 0, math.inf, "a whole number from 0 up")
positive_count = _bounded(int, 1, math.inf, "a whole number from 1 up")
real = _bounded(float, -math.inf, math.inf, "a number")
non_negative = _bounded(float, 0, math.inf, "a number from 0 up")
positive = _bounded(float, math.ulp(0), math.inf, "a number above 0")
fraction = _bounded(float, 0, 1, "a number from 0 to 1")


def parsed_by(parse: Callable[[str], Parsed]) -> Callable[[str], Parsed]:
    def convert(text: str) -> Parsed:
        try:
            return parse(text)
        except InputError as error:
            raise ArgumentTypeError(str(error)) from None

    return convert


def directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise ArgumentTypeError(f"no such directory: {text}")
    return Path(text)


def add_directories(parser: ArgumentParser, *inputs: str, out: str) -> None:
    """Positional input directories, and then the one to write."""
    for name in inputs:
        parser.add_argument(name.replace("-", "_"), metavar=name, type=directory)
    parser.add_argument("out", metavar=out, type=Path)


def add_switch(parser: ArgumentParser, name: str, meaning: str) -> None:
    """Off by default. It takes Kaldi's `true` or `false`, or stands alone for `true`."""
    parser.add_argument(name, type=boolean, default=False, metavar=SWITCH, help=meaning)


def add_compression(parser: ArgumentParser) -> None:
    add_switch(parser, "--compress", "keep about one byte of each value, as Kaldi does")


def add_false_accept_rate(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--false-accept-rate",
        type=_bounded(
            float,
            math.ulp(0),
            MAX_FALSE_ACCEPT_RATE,
            f"a fraction up to {MAX_FALSE_ACCEPT_RATE}, such as 0.01 for 1%",
        ),
        default=DEFAULT_FALSE_ACCEPT_RATE,
        help="the fraction of impostors that may pass, which sets the threshold",
    )
