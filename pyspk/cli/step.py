"""Steps: commands that write one directory, keep a log, and do nothing if it is up to date."""

import logging
import sys
import time
from abc import abstractmethod
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from pyspk import skipping
from pyspk.cli import arguments
from pyspk.cli.cluster import open_cluster
from pyspk.cli.command import Command
from pyspk.cli.launcher import THIS_MACHINE, launcher_words
from pyspk.cli.logs import start_log_file
from pyspk.cli.parser import CONFIG, Parser
from pyspk.errors import InputError
from pyspk.kaldi.text import format_keyed
from pyspk.output import Output
from pyspk.parallel import Workers, usable_cores
from pyspk.skipping import Skipped

log = logging.getLogger(__name__)

DEFAULT_JOBS = 4
_NO_EFFECT_ON_RESULTS = ("nj", "cmd", "num_threads", "config", "log_dir")


class Step(Command):
    def parser(self) -> Parser:
        parser = super().parser()
        parser.add_argument(CONFIG, type=Path, help="a file of name=value lines for other options")
        return parser

    def directory(self, args: Namespace) -> Path:
        return args.out

    def log_file(self, args: Namespace) -> Path:
        return self.directory(args) / "log" / f"{self.name.replace('-', '_')}.log"

    def execute(self, args: Namespace, command_line: str) -> None:
        directory, started = self.directory(args), time.perf_counter()
        settings = {k: v for k, v in vars(args).items() if k not in _NO_EFFECT_ON_RESULTS}
        with Output(directory, self.name, settings) as output:
            if output.is_current():
                log.info("%s is up to date", directory)
                return
            start_log_file(self.log_file(args), command_line)
            summary = self.run(args, output)
        log.info("%s: %s (%.1f s)", directory, summary, time.perf_counter() - started)

    @abstractmethod
    def run(self, args: Namespace, output: Output) -> str:
        """Writes the result, and returns a few words about it."""


class ParallelStep(Step):
    """A step that takes --nj and --cmd, and shares its work among threads or jobs."""

    def parser(self) -> Parser:
        parser = super().parser()
        add_job_options(parser)
        parser.add_argument(
            "--num-threads", type=arguments.positive_count, default=1, help="of each job"
        )
        return parser

    def run(self, args: Namespace, output: Output) -> str:
        opened: AbstractContextManager[Workers]
        if launcher := launcher_words(args.cmd):
            logs = self.log_file(args).with_suffix("")
            opened = open_cluster(launcher, args.nj, args.num_threads, logs, output.scratch)
        else:
            opened = nullcontext(local_workers(args.nj * args.num_threads))
        with opened as workers:
            return self.share_out(args, output, workers)

    @abstractmethod
    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        """As `run`."""


class SkippingStep(ParallelStep):
    """One that can go on without the utterances that it cannot use, if it is asked to."""

    skipped: Skipped

    def parser(self) -> Parser:
        parser = super().parser()
        meaning = f"go on without unusable utterances, and list them in `{skipping.FILE_NAME}`"
        arguments.add_switch(parser, skipping.OPTION, meaning)
        return parser

    def run(self, args: Namespace, output: Output) -> str:
        self.skipped = Skipped(args.skip_bad)
        summary = super().run(args, output)
        if not (reasons := self.skipped.reasons):
            return summary
        lines = {key: " ".join(reason.splitlines()) for key, reason in reasons.items()}
        output.write(skipping.FILE_NAME, format_keyed(lines))
        return f"{summary}; `{skipping.FILE_NAME}` lists {len(reasons)} more"


def local_workers(most: int) -> Workers:
    count = min(most, usable_cores())
    if count == 1 or sys.platform != "linux":  # elsewhere, system libraries do not survive a fork
        return Workers(count)
    from pyspk.cli.processes import Processes

    return Processes(count)


def add_job_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--nj", type=arguments.positive_count, default=DEFAULT_JOBS, help="the most jobs"
    )
    parser.add_argument(
        "--cmd",
        default=THIS_MACHINE,
        help=f"a launcher, such as utils/slurm.sh or queue.pl; {THIS_MACHINE} alone needs none",
    )


def require_new_directory(output: Output, *sources: Path) -> None:
    if any(source.samefile(output.directory) for source in sources):
        raise InputError(f"{output.directory} is also an input; write to another directory")
