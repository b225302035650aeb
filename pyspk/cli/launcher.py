"""Calling a launcher with Kaldi's contract: `LAUNCHER JOB=1:N name.JOB.log command...`."""

import logging
import os
import re
import secrets
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pyspk.errors import InputError

log = logging.getLogger(__name__)

THIS_MACHINE = "run.pl"
# Launchers paste their arguments into a shell line, unquoted, and replace JOB wherever it is.
_MISREAD = re.compile(r"JOB|[^\w./+@-]", re.ASCII)
_STOPS = (signal.SIGTERM, signal.SIGHUP)


def launcher_words(cmd: str) -> list[str] | None:
    """None where `cmd` asks only for this machine, on which threads are faster than jobs."""
    try:
        program, *options = shlex.split(cmd)
    except ValueError:
        raise InputError(f"--cmd is empty, or has an unclosed quote: {cmd!r}") from None
    is_there = shutil.which(program) is not None
    if cmd.strip() == THIS_MACHINE or (
        program.removeprefix("utils/") == THIS_MACHINE and not is_there
    ):
        return None
    if not is_there:
        raise InputError(f"--cmd: cannot find the launcher {program}")
    return [program, *options]


def plain_logs(logs: Path) -> Path:
    return logs.with_name(_MISREAD.sub("_", logs.name))


def launch(launcher: Sequence[str], jobs: int, logs: Path, script: Path) -> tuple[int, str]:
    """Runs `script JOB` with the log `<logs>.JOB.log`. Returns the launcher's status and output."""
    with _plain_name(logs.parent) as log_dir, _plain_name(script.parent) as script_dir:
        line = [*launcher, f"JOB=1:{jobs}", f"{log_dir}/{logs.name}.JOB.log"]
        line += ["bash", f"{script_dir}/{script.name}", "JOB"]
        log.debug("%s", shlex.join(line))
        process = subprocess.Popen(
            line,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        with stopping_cleanly():
            try:
                said = process.communicate()[0].decode(errors="replace").strip()
            except KeyboardInterrupt:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)  # which lets it cancel queued jobs
                process.communicate()
                raise
    return process.returncode, said


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Within the block, `kill` and a hang-up unwind the stack as Ctrl-C does."""
    usual = {stop: signal.getsignal(stop) for stop in _STOPS}
    for stop, handler in usual.items():
        if handler == signal.SIG_DFL:  # and not ignored, as under nohup
            signal.signal(stop, signal.default_int_handler)
    try:
        yield
    finally:
        for stop, handler in usual.items():
            signal.signal(stop, handler)


@contextmanager
def _plain_name(directory: Path) -> Iterator[str]:
    """A name for `directory` that a launcher cannot misread: if need be, a passing link."""
    directory = directory.resolve()
    is_below = directory.is_relative_to(Path.cwd())
    name = f"./{directory.relative_to(Path.cwd())}" if is_below else str(directory)
    if not _MISREAD.search(name):
        yield name
        return
    link = f"./.pyspk-{secrets.token_hex(6)}"
    os.symlink(directory, link)
    try:
        yield link
    finally:
        os.unlink(link)
