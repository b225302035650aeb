"""Running many small commands in a few long-lived processes.

Loading the compiled kernels takes longer than adapting or decoding a small set, so a recipe with
hundreds of those saves most of its time here. Each command keeps its own log, as if run alone.
"""

import io
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr

from pyspk.cli.main import main
from pyspk.errors import InputError
from pyspk.parallel import progress


def run_commands(commands: Sequence[Sequence[object]], label: str, processes: int) -> None:
    """Shows only warnings, and stops at the first command that fails."""
    lines = [[str(word) for word in command] for command in commands]
    pool = ProcessPoolExecutor(processes)
    try:
        outcomes = zip(lines, pool.map(_run, lines), strict=True)
        for line, (status, messages) in progress(outcomes, label, len(lines)):
            if status:
                raise InputError(f"pyspk {shlex.join(line)} failed:\n{messages.rstrip()}")
            sys.stderr.writelines(m for m in messages.splitlines(True) if ": warning: " in m)
    finally:
        pool.shutdown(cancel_futures=True)


def _run(line: list[str]) -> tuple[int, str]:
    with redirect_stderr(io.StringIO()) as messages:
        try:
            status = main(line)
        except SystemExit:  # how argparse refuses an argument
            status = 1
    return status, messages.getvalue()
