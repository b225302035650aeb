"""Workers that are a launcher's jobs, on machines that share this one's files.

A round of work is a folder that only its owner can open, and that goes when the step ends. The
step pickles each job's task into it, and the job pickles its results there in turn.
"""

import itertools
import logging
import os
import pickle
import shlex
import shutil
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspk import kernels, ledger
from pyspk.cli.command import Command
from pyspk.cli.launcher import launch, plain_logs
from pyspk.cli.logs import warnings_kept
from pyspk.errors import InputError
from pyspk.output import Inputs, depend_on, depend_on_unknown
from pyspk.parallel import Held, HeldInFiles, Item, Result, Sum, Workers, load, save

log = logging.getLogger(__name__)

LOG_LINES_SHOWN = 15


@dataclass(frozen=True)
class _Task:
    function: Callable[[Any], Any]
    items: Sequence[Any]
    first: int  # their position among all
    threads: int
    adds_up: bool  # so that a few sums travel, and not a result for each item


@dataclass(frozen=True)
class _Report:
    """A job writes it last, so it also shows that the job finished."""

    inputs: Inputs
    warnings: Sequence[str]


class Cluster(Workers):
    def __init__(
        self, launcher: Sequence[str], jobs: int, threads: int, logs: Path, scratch: Path
    ) -> None:
        super().__init__(jobs * threads)
        self._launcher = [*launcher, *(["--num-threads", str(threads)] if threads > 1 else [])]
        self._jobs, self._threads, self._logs, self._scratch = jobs, threads, logs, scratch
        self._rounds = itertools.count(1)

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str = ""
    ) -> Iterator[Result]:
        return self._round(function, items, adds_up=False)

    def partial_sums(
        self, function: Callable[[Item], Result], items: Sequence[Item], first: int = 0
    ) -> Iterable[Sum]:
        return self._round(function, items, adds_up=True)

    def hold(self, items: Iterable[Item], files: Path | None = None) -> Held[Item]:
        return HeldInFiles(self, items, Path(tempfile.mkdtemp(dir=self._scratch)))

    def _round(
        self, function: Callable[[Item], Result], items: Sequence[Item], adds_up: bool
    ) -> Iterator[Any]:
        if not items:
            return
        number, jobs = next(self._rounds), min(self._jobs, len(items))
        if number == 1:
            kernels.compile_all()  # or every job would, at once
        folder = self._scratch / str(number)
        folder.mkdir()
        cuts = [len(items) * job // jobs for job in range(jobs + 1)]
        for job, (first, end) in enumerate(itertools.pairwise(cuts), start=1):
            task = _Task(function, items[first:end], first, self._threads, adds_up)
            save(folder / f"task.{job}", task)
        logs = self._logs.with_name(f"{self._logs.name}.{number}") if number > 1 else self._logs
        self._run(folder, jobs, logs)
        for job in range(1, jobs + 1):
            report: _Report = load(folder / f"report.{job}")
            for path in report.inputs.paths:
                depend_on(path)
            if not report.inputs.reusable:
                depend_on_unknown()
            for warning in report.warnings:
                log.warning("%s", warning)
            with (folder / f"results.{job}").open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)
        shutil.rmtree(folder)

    def _run(self, folder: Path, jobs: int, logs: Path) -> None:
        log_of = {job: Path(f"{logs}.{job}.log") for job in range(1, jobs + 1)}
        for earlier in log_of.values():
            earlier.unlink(missing_ok=True)
        (folder / "job.sh").write_bytes(os.fsencode(_job_script(folder)))
        status, said = launch(self._launcher, jobs, logs, folder / "job.sh")
        failed = [job for job in log_of if not (folder / f"report.{job}").exists()]
        if not (status or failed):
            return
        lines = [f"{self._launcher[0]} ended with status {status}", *said.splitlines()]
        if failed:
            lines[0] = f"{len(failed)} of {jobs} jobs failed; {lines[0]}"
        if written := [log_of[job] for job in failed if log_of[job].exists()]:
            end = written[0].read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
            lines += [f"The end of {written[0]}:", *(f"  {line}" for line in end)]
        raise InputError("\n".join(lines))


@contextmanager
def open_cluster(
    launcher: Sequence[str], jobs: int, threads: int, logs: Path, scratch: Path
) -> Iterator[Cluster]:
    """Job J's log is `<logs>.J.log`, or from the second round R on, `<logs>.R.J.log`."""
    logs.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch, prefix="jobs-", ignore_cleanup_errors=True) as to:
        yield Cluster(launcher, jobs, threads, plain_logs(logs), Path(to).resolve())


def _job_script(folder: Path) -> str:
    """A queue passes little of the environment on, and path.sh may name another Python."""
    passed = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("NUMBA_", "OPENBLAS_", "MKL_", ledger.VARIABLE))
        or name.endswith("_THREADS")
    }
    passed["PYTHONPATH"] = os.pathsep.join(sys.path)
    command = ["env", *map("=".join, passed.items()), sys.executable, "-P", "-m", "pyspk"]
    command += ["run-job", str(folder)]
    return f'cd {shlex.quote(os.getcwd())} && exec {shlex.join(command)} "$1"\n'


class RunJob(Command):
    """Does one job's share of a step that was given --cmd. The step calls it itself."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)
        parser.add_argument("job", type=int)

    def execute(self, args: Namespace, command_line: str) -> None:
        if args.folder.stat().st_uid != os.getuid():
            raise InputError(f"{args.folder} belongs to another user")
        task: _Task = load(args.folder / f"task.{args.job}")
        workers = Workers(task.threads)
        with (
            Inputs() as inputs,
            warnings_kept() as warnings,
            (args.folder / f"results.{args.job}").open("wb") as file,
        ):
            work = task.function, task.items
            results = (
                workers.partial_sums(*work, task.first) if task.adds_up else workers.map(*work)
            )
            for result in results:
                pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
        save(args.folder / f"report.{args.job}", _Report(inputs, warnings))
        log.info("did %d parts, with %d threads", len(task.items), task.threads)
