"""The commands that copy our scripts out: as a new recipe, or into one of Kaldi's."""

import logging
import os
import re
import shlex
import sys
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
LAUNCHER = "utils/pyspk"
CHECKOUT_ONLY = ("local/build_shipped_background.sh", "utils/install.sh")
_FINDS_PYSPK = re.compile(rb"^(me=.*\n)?pyspk=.*$", re.MULTILINE)
_MAKES_VENV = re.compile(rb"^.* \|\| utils/install\.sh\n", re.MULTILINE)


class Init(Command):
    """Makes a new recipe in DIR: run.sh, path.sh, cmd.sh, conf/, local/, steps/ and utils/.

    Its scripts run this installation of pyspk, through DIR/utils/pyspk, so no environment need be
    active. If a file of DIR differs from the one that would be written, nothing is written.
    After moving the installation, delete DIR/utils/pyspk and run this again.

    Example: pyspk init ~/digits && cd ~/digits && ./run.sh
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("recipe", metavar="DIR", type=Path, help="made if it is missing")

    def execute(self, args: Namespace, command_line: str) -> None:
        files = _shipped("run.sh", "path.sh", "cmd.sh", "conf/*", "local/*", "steps/*", "utils/*")
        for name, content in files.items():
            files[name] = _MAKES_VENV.sub(b"", content).replace(
                b"/.venv/bin/pyspk", f"/{LAUNCHER}".encode()
            )
        # Not pip's own launcher, which fails where its path has a space and a " or a $ in it.
        launch = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m pyspk "$@"\n'
        files[LAUNCHER] = os.fsencode(launch)

        if obstacles := _obstacles(args.recipe, files):
            raise InputError(
                "nothing was written, because these differ from a new recipe's; move them away, "
                "or choose another directory:" + "".join(f"\n  {path}" for path in obstacles)
            )
        with Output(args.recipe, self.name, {}) as output:
            for name, content in files.items():
                _write(output, name, content)
        log.info("for the demo, run %s", shlex.quote(os.path.join(args.recipe, "run.sh")))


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
        pinned = os.fsencode(f"pyspk={shlex.quote(str(program))}")
        scripts = _shipped("steps/*.sh", "utils/*.sh")
        with Output(folder, self.name, {}) as output:
            for path, content in scripts.items():
                name = Path(path).name
                _write(output, name, _FINDS_PYSPK.sub(lambda _: pinned, content))
                output.supersede([name])
        log.info("%s has %d scripts, which run %s", folder, len(scripts), program)


def _installed_command() -> Path:
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    places = [Path(sysconfig.get_path("scripts", scheme), "pyspk") for scheme in schemes]
    return next((place for place in places if place.exists()), places[0])


def _shipped(*patterns: str) -> dict[str, bytes]:
    """The recipe's files by name. A wheel has them inside the package, and a checkout beside it."""
    package = Path(pyspk.__file__).parent
    recipe = package / "recipe" if (package / "recipe").is_dir() else package.parent
    paths = {str(path.relative_to(recipe)): path for each in patterns for path in recipe.glob(each)}
    return {
        name: path.read_bytes()
        for name, path in sorted(paths.items())
        if path.is_file() and not path.name.startswith(".") and name not in CHECKOUT_ONLY
    }


def _obstacles(recipe: Path, files: dict[str, bytes]) -> list[Path]:
    """What is in the way of `files`, or of their folders. A broken link counts."""
    paths = {recipe / name: content for name, content in files.items()}
    wrong = {path.parent for path in paths if not path.parent.is_dir()}
    wrong |= {path for path in paths if not path.is_file() or path.read_bytes() != paths[path]}
    return sorted(filter(os.path.lexists, wrong))


def _write(output: Output, name: str, content: bytes) -> None:
    output.write(name, content)
    if content.startswith(b"#!"):
        output.stage(name).chmod(0o755)
