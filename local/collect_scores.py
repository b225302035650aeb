"""Gathers the scores of each verification system and condition where the report reads them."""

import argparse
import itertools
from pathlib import Path

from settings import Settings

from pyspk.output import Output, read_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path)
    parser.add_argument("exp", type=Path)
    args = parser.parse_args()
    settings = Settings.load(args.settings)
    with Output(args.exp / "verification", "collect-scores", {}) as output:
        for method, condition in itertools.product(
            settings.verification_methods, settings.conditions
        ):
            scores = args.exp / "passphrases" / method / condition / "scores"
            output.write(f"{method}/{condition}.scores", read_bytes(scores))


if __name__ == "__main__":
    main()
