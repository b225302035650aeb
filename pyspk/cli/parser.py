"""argparse, with the habits of Kaldi's scripts."""

import argparse
import itertools
import re
from collections.abc import Sequence

from pyspk.errors import suggestion

SWITCH = "[true|false]"  # the metavar of an option whose value may be left out


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog, None, description, formatter_class=_Help, allow_abbrev=False)

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        known = self._option_string_actions
        passes_options_on = any(action.nargs == argparse.REMAINDER for action in self._actions)
        words: list[str] = []
        for word, following in itertools.zip_longest(arguments, arguments[1:]):
            if words and re.fullmatch(r"--[a-z-]+-opts", words[-1]):
                words[-1] += f"={word}"  # a value such as "--norm-vars=true" is not an option
                continue
            # Left to argparse, an unknown option's value would be blamed as a bad positional.
            if re.fullmatch(r"--[\w-]+", word) and word not in known and not passes_options_on:
                self.error(f"{word} is not a supported option{suggestion(word, known)}")
            is_switch = word in known and known[word].metavar == SWITCH
            words.append(
                f"{word}=true" if is_switch and following not in ("true", "false") else word
            )
        return self.parse_args(words)


class _Help(argparse.RawDescriptionHelpFormatter):
    def _get_help_string(self, action: argparse.Action) -> str | None:
        shows_default = action.option_strings and action.nargs != 0 and action.default is not None
        shows_default = shows_default and action.default is not False
        return f"{action.help} (default: %(default)s)" if shows_default else action.help
