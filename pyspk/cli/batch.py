"""Running many small commands in a few long-lived processes or jobs.

Loading the compiled kernels takes longer than adapting or decoding a small set, so a recipe with
hundreds of those saves most of its time here. Each command keeps its own log, as if run alone.
"""

import io
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, redirect_stderr
from pathlib import Path

from pyspk.cli.cluster import open_cluster
from pyspk.cli.launcher import THIS_MACHINE, launcher_words
from pyspk.cli.main import main
from pyspk.cli.processes import end_with_parent
from pyspk.errors import InputError
from pyspk.parallel import progress, usable_cores


def run_commands(
    commands: Sequence[Sequence[object]], logs: Path, nj: int, cmd: str = THIS_MACHINE
) -> None:
    """Shows only warnings, and stops at the first command that fails.

    A launcher's jobs have the logs `<logs>.JOB.log`.
    """
    lines = [[str(word) for word in command] for command in commands]
    with ExitStack() as stack:
        if launcher := launcher_words(cmd):
            cluster = stack.enter_context(open_cluster(launcher, nj, 1, logs, logs.parent))
            outcomes = cluster.map(_run, lines)
        else:
            pool = ProcessPoolExecutor(min(nj, usable_cores()), initializer=end_with_parent)
            stack.callback(pool.shutdown, cancel_futures=True)
            outcomes = pool.map(_run, lines)
        for line, (status, messages) in progress(
            zip(lines, outcomes, strict=True), logs.name, len(lines)
        ):
            if status:
                raise InputError(f"pyspk {shlex.join(line)} failed:\n{messages.rstrip()}")
            sys.stderr.writelines(m for m in messages.splitlines(True) if ": warning: " in m)


def _run(line: list[str]) -> tuple[int, str]:
    with redirect_stderr(io.StringIO()) as messages:
        try:
            status = main(line)
        except SystemExit:  # how argparse refuses an argument
            status = 1
    return status, messages.getvalue()
