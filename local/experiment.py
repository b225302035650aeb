"""The arguments of the scripts that run many steps over a prepared corpus."""

import argparse
from collections.abc import Sequence
from pathlib import Path


def experiment_arguments(description: str | None, steps: Sequence[str] = ()) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--nj", type=int, default=1)
    if steps:
        parser.add_argument("step", choices=steps)
    for name in ("settings", "data", "exp"):
        parser.add_argument(name, type=Path)
    return parser.parse_args()
