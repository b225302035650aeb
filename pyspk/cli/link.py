"""The command that puts our steps into another recipe."""

import logging
import re
import shlex
import sysconfig
from argparse import ArgumentParser, Namespace
from pathlib import Path

import pyspk
from pyspk.cli import arguments
from pyspk.cli.command import Command
from pyspk.errors import InputError
from pyspk.output import Output

log = logging.getLogger(__name__)

FOLDER = "spk"
_FINDS_PYSPK = re.compile(r"^pyspk=.*$", re.MULTILINE)


class Link(Command):
    """Puts our steps and utilities into a Kaldi recipe, as DIR/spk/<step>.sh.

    Each runs this installation of pyspk, whatever the recipe's PATH is, and so does a copy of it.
    Nothing else in DIR changes. Run it again after moving or upgrading pyspk.

    Example: pyspk link ~/kaldi/egs/rm/s5
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("recipe", metavar="DIR", type=arguments.directory)

    def execute(self, args: Namespace, command_line: str) -> None:
        folder, program = args.recipe / FOLDER, _installed_command()
        if folder.is_symlink() or folder.is_file():
            raise InputError(f"{folder} is a link or a file; move it away")
        pinned, count = f"pyspk={shlex.quote(str(program))}", 0
        with Output(folder, self.name, {}) as output:
            for script in _scripts():
                text, runs_pyspk = _FINDS_PYSPK.subn(lambda _: pinned, script.read_text("utf-8"))
                if runs_pyspk:
                    output.write(script.name, text)
                    output.stage(script.name).chmod(0o755)
                    output.supersede([script.name])
                    count += 1
        log.info("%s has %d scripts, which run %s", folder, count, program)


def _installed_command() -> Path:
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    places = [Path(sysconfig.get_path("scripts", scheme), "pyspk") for scheme in schemes]
    return next((place for place in places if place.exists()), places[0])


def _scripts() -> list[Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    package = Path(pyspk.__file__).parent
    recipe = package / "recipe" if (package / "recipe").is_dir() else package.parent
    return sorted([*recipe.glob("steps/*.sh"), *recipe.glob("utils/*.sh")])
