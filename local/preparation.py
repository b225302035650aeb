"""What the scripts that prepare a corpus share: their arguments, and what they leave."""

import argparse
import dataclasses
import logging
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from corpora import find_audio
from settings import Settings

from pyspk.kaldi.data_dir import DataContents
from pyspk.kaldi.trials import Trial, format_trials
from pyspk.output import Output, depend_on

log = logging.getLogger("pyspk.recipe")


class Preparation:
    def __init__(self, description: str | None) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--nj", type=int, default=1)
        parser.add_argument("--called-from", type=Path, default=Path.cwd())
        for name in ("settings", "corpus", "data"):
            parser.add_argument(name, type=Path)
        args = parser.parse_args()
        self.settings = Settings.load(args.settings)
        self.corpus: Path = args.corpus.resolve()
        self.data: Path = args.data
        self.exp: Path = args.settings.parent
        self.nj: int = args.nj
        self.called_from: Path = args.called_from
        places = {"corpus": self.corpus, "called_from": self.called_from}
        self._output = Output(self.data, "prepare-data", dataclasses.asdict(self.settings) | places)

    def run(self, prepare: Callable[[Self], None]) -> None:
        with self._output:
            if self._output.is_current():
                log.info("%s is up to date", self.data)
                return
            for script in Path(__file__).parent.glob("*.py"):
                if script.stem in sys.modules or script.samefile(sys.argv[0]):
                    depend_on(script)  # an edit to it may change the splits
            prepare(self)

    def write(self, files: Mapping[str, str], clean: DataContents) -> None:
        """Adds to `files` one for each recorded noise, which tells run.sh where that is."""
        noises = {
            f"noise_{name}": f"{find_audio(self.corpus, condition['noise'])}\n"
            for name, condition in self.settings.all_conditions.items()
            if "noise" in condition
        }
        for name, content in {**files, **noises}.items():
            self._output.write(Path("local", name), content)
        clean.write(self._output, "clean")


def id_list(keys: Iterable[str]) -> str:
    return "".join(f"{key}\n" for key in sorted(keys))


def fold_files(
    fold: int,
    train: Iterable[str],
    adapting: Collection[Sequence[str]],
    tests: Collection[str],
    amounts: Iterable[int],
) -> dict[str, str]:
    """`adapting` has the utterances that each test speaker may adapt on, in order."""
    lists = {"train": train, "test": tests, "held_out": set(tests).union(*adapting)}
    for count in filter(None, amounts):
        lists[f"adapt{count}"] = [key for keys in adapting for key in keys[:count]]
    return {f"fold{fold}/{name}.list": id_list(keys) for name, keys in lists.items()}


def trial_files(kinds: Mapping[str, Sequence[Trial]]) -> dict[str, str]:
    files = {f"trials_{kind}": format_trials(trials) for kind, trials in kinds.items()}
    return files | {"trials": format_trials(sorted(set().union(*kinds.values())))}
