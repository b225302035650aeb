"""What the scripts that prepare a corpus share: their arguments, and what they leave."""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path

from corpora import find_audio
from settings import Settings

from pyspk.kaldi.data_dir import DataContents
from pyspk.output import Output


class Preparation:
    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        for name in ("settings", "corpus", "data"):
            parser.add_argument(name, type=Path)
        args = parser.parse_args()
        self.settings = Settings.load(args.settings)
        self.corpus: Path = args.corpus
        self._data: Path = args.data

    def write(self, files: Mapping[str, str], clean: DataContents) -> None:
        """Adds to `files` one for each recorded noise, which tells run.sh where that is."""
        noises = {
            f"noise_{name}": f"{find_audio(self.corpus, condition['noise'])}\n"
            for name, condition in self.settings.all_conditions.items()
            if "noise" in condition
        }
        with Output(self._data / "local", "prepare-data", {}) as output:
            for name, content in {**files, **noises}.items():
                output.write(name, content)
        with Output(self._data / "clean", "prepare-data", {}) as output:
            clean.write(output)


def id_list(keys: Iterable[str]) -> str:
    return "".join(f"{key}\n" for key in sorted(keys))
