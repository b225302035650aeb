"""The entry point: finds a command, runs it, and turns faults into messages and exit codes."""

import atexit
import functools
import gc
import importlib
import logging
import os
import shlex
import sys
import traceback
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

import pyspk
from pyspk.cli.command import Command
from pyspk.cli.logs import console_log
from pyspk.errors import WORKER_KILLED, InputError, suggestion

log = logging.getLogger(__name__)

FAILURE = 2  # 1 is left for commands whose answer can be "no"
INTERRUPTED = 130
LARGEST_REUSED_BLOCK = 30_000_000
OBJECTS_BETWEEN_COLLECTIONS = 200_000

# By module. A command's class is its name in CamelCase, and loads only when it is run.
COMMANDS = {
    "voiceprints": "enroll verify identify list remove calibrate",
    "data": "validate-data-dir fix-data-dir prefix-utterance-ids split-data subset-data-dir "
    "combine-data",
    "features": "make-mfcc make-lpcc compute-cmvn-stats compute-vad-decision",
    "archives": "copy-feats",
    "derived_data": "add-noise trim-to-endpoints",
    "vts": "train-vts apply-vts",
    "lang": "make-whole-word-dict prepare-lang make-word-grammar format-lm mkgraph",
    "ica": "train-ica apply-ica",
    "training": "train-mono train-deltas train-lda-mllt train-sat",
    "alignment": "align-si",
    "adaptation": "adapt",
    "export": "export-transforms export-models",
    "decoding": "decode",
    "verification": "segment train-background enroll-data verify-trials",
    "report": "report",
    "plot": "plot",
    "recipe": "run",
    "scripts": "init link",
    "slurm": "slurm",
    "cluster": "run-job",
}
_MODULE_OF = {name: module for module, names in COMMANDS.items() for name in names.split()}


def main(argv: Sequence[str] | None = None) -> int:
    _tune_process()
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help"):
        print(_overview())
        return 0
    if name == "--version":
        print(pyspk.__version__)
        return 0
    if name not in _MODULE_OF:
        print(f"pyspk: no command {name}{suggestion(name, _MODULE_OF)}", file=sys.stderr)
        return FAILURE
    try:
        return _run(_load(name), arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:  # even in an import: Python's own status of 1 would read as a rejection
        traceback.print_exc()
        return FAILURE


@functools.cache
def _tune_process() -> None:
    # Our own workers share out the work; BLAS threads under them would only compete.
    for variable in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
        os.environ.setdefault(f"{variable}_THREADS", "1")
    # Searching the many lasting objects of numba and of large tables for cycles, again and again
    # and once more at the exit, would take a fifth of a short command's time.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # glibc hands freed memory back to the system, only to fault it in again for the next batch,
    # until it has seen a block this large come and go.
    bytes(LARGEST_REUSED_BLOCK)


def _run(command: Command, arguments: Sequence[str]) -> int:
    args = command.parse(arguments)
    with console_log(command.label(args)):
        try:
            return command.execute(args, shlex.join(["pyspk", command.name, *arguments])) or 0
        except InputError as error:
            log.error("%s", error)
        except OSError as error:
            log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
        except MemoryError:
            log.error("out of memory; lower --nj, or cut long recordings into shorter ones")
        except BrokenExecutor:
            log.error("%s", WORKER_KILLED)
        except Exception:
            log.exception("unexpected failure")
    return FAILURE


def _load(name: str) -> Command:
    module = importlib.import_module(f"pyspk.cli.{_MODULE_OF[name]}")
    return getattr(module, name.title().replace("-", ""))(name)


def _overview() -> str:
    summaries = {name: (_load(name).__doc__ or "").partition("\n")[0] for name in _MODULE_OF}
    lines = [f"  {name:22}{summary}" for name, summary in summaries.items()]
    return "\n".join(["usage: pyspk COMMAND [--help] ...", "", *lines])
