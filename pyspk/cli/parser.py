"""argparse, with the habits of Kaldi's scripts."""

import argparse
import itertools
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyspk.errors import InputError, listing, suggestion
from pyspk.kaldi.text import read_lines

SWITCH = "[true|false]"  # the metavar of an option whose value may be left out
CONFIG = "--config"
_OPTION = re.compile(r"(--[\w-]+)(=.*)?", re.DOTALL)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog, None, description, formatter_class=_Help, allow_abbrev=False)

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        if any(action.nargs == argparse.REMAINDER for action in self._actions):
            return self.parse_args(arguments)
        words = self._normalised(arguments)
        args = self.parse_args(words)
        if CONFIG not in self._option_string_actions or args.config is None:
            return args
        try:
            return self.parse_args([*self._configured(args.config), *words])
        except (InputError, OSError) as error:
            self.error(f"{CONFIG}: {error}")

    def _normalised(self, arguments: Sequence[str]) -> list[str]:
        known = self._option_string_actions
        words: list[str] = []
        for word, following in itertools.zip_longest(arguments, arguments[1:]):
            if words and re.fullmatch(r"--[a-z-]+-opts", words[-1]):
                words[-1] += f"={word}"  # a value such as "--norm-vars=true" is not an option
            elif option := _OPTION.fullmatch(word):
                name, value = option[1].replace("_", "-"), option[2] or ""
                # Left to argparse, an unknown option's value would be blamed as a bad positional.
                if name not in known:
                    self.error(f"{name} is not a supported option{suggestion(name, known)}")
                stands_alone = known[name].metavar == SWITCH and following not in ("true", "false")
                words.append(name + (value or "=true" * stands_alone))
            else:
                words.append(word)
        return words

    def _configured(self, path: Path) -> Iterator[str]:
        """Kaldi runs the file as shell; we read its assignments. It may serve several steps."""
        unused = []
        for number, line in read_lines(path):
            try:
                assignments = [
                    re.fullmatch(r"(\w+)=([^$`]*?);?", word) for word in shlex.split(line, True)
                ]
            except ValueError:
                assignments = [None]
            for assignment in assignments:
                if not assignment:
                    raise InputError(f"{path}:{number}: expected a plain name=value: {line}")
                option = "--" + assignment[1].replace("_", "-")
                if option not in self._option_string_actions:
                    unused.append(assignment[1])
                elif assignment[2]:
                    yield f"{option}={assignment[2]}"
        if unused:
            print(f"{self.prog}: warning: no use for {listing(unused)} of {path}", file=sys.stderr)


class _Help(argparse.RawDescriptionHelpFormatter):
    def _get_help_string(self, action: argparse.Action) -> str | None:
        shows_default = action.option_strings and action.nargs != 0 and action.default is not None
        shows_default = shows_default and action.default is not False
        return f"{action.help} (default: %(default)s)" if shows_default else action.help
