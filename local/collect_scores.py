"""Gathers the scores of each verification system and condition where the report reads them."""

import argparse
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
        for method in settings.verification_methods:
            for condition in settings.conditions_of(method):
                source = args.exp / "passphrases" / method / condition
                output.write(f"{method}/{condition}.scores", read_bytes(source / "scores"))
                if (source / "threshold").exists():
                    output.write(f"{method}/threshold", read_bytes(source / "threshold"))


if __name__ == "__main__":
    main()
