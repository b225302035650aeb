"""A launcher for Slurm, for users who do not have Kaldi's slurm.pl."""

import re
import shlex
import shutil
import subprocess
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from pyspk.cli.command import Command
from pyspk.cli.launcher import stopping_cleanly
from pyspk.errors import InputError

_RANGE = re.compile(r"(\w+)=(\d+)(?::(\d+))?")
_SBATCH_NAMES = {"--num-threads": "--cpus-per-task", "--gpu": "--gpus"}
LONGEST_PAUSE = 2.0  # seconds between looks at the jobs' status files
FILE_SYSTEM_DELAY = 60.0  # seconds that NFS may take to show a new file

_SCRIPT = """#!/usr/bin/env bash
name={name} log={log} command={command} job=$SLURM_ARRAY_TASK_ID
if [ -n "$name" ]; then log=${{log//$name/$job}} command=${{command//$name/$job}}; fi
mkdir -p "$(dirname "$log")"
exec >"$log" 2>&1
echo "# $command"
echo "# Started on $(hostname) at $(date), as Slurm job $SLURM_JOB_ID"
finish() {{
  echo "# Ended with status $1 at $(date)"
  echo "$1" >{folder}/new.$job && mv {folder}/new.$job {folder}/status.$job
  exit "$1"
}}
trap 'echo "# Slurm stopped the job: it was cancelled, or ran out of time"; finish 143' TERM
(if [ -f ./path.sh ]; then . ./path.sh; fi; eval "$command") &
wait $!
finish $?
"""


class Slurm(Command):
    """Runs a command as a Slurm job array and waits for it, with the arguments of Kaldi's run.pl.

    JOB in the log's name and in the command becomes each job's number. Options go to sbatch.
    Kaldi's --num-threads, --gpu and --max-jobs-run are translated.

    Example: steps/make_mfcc.sh --nj 20 --cmd "utils/slurm.sh --mem 2G -p short" data/train
             utils/slurm.sh JOB=1:4 exp/log/hello.JOB.log echo I am JOB
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = "%(prog)s [options] [JOB=1:N] log-file command..."

    def parse(self, arguments: Sequence[str]) -> Namespace:
        """Options that only sbatch knows have values, which argparse would take for the log."""
        words, jobs = list(arguments), None
        options: list[list[str]] = []
        while len(words) > 1:
            if jobs is None and (jobs := _RANGE.fullmatch(words[0])):
                del words[0]
            elif words[0].startswith("-"):
                option = words.pop(0)
                is_whole = "=" in option or words[0].startswith("-") or _RANGE.fullmatch(words[0])
                options.append([option] if is_whole else [option, words.pop(0)])
            else:
                break
        if len(words) < 2:
            super().parse([word for word in words if word in ("-h", "--help")])
        name, first, last = jobs.groups(jobs[2]) if jobs else ("", "1", "1")
        numbers = range(int(first), int(last) + 1)
        return Namespace(options=options, name=name, numbers=numbers, words=words)

    def execute(self, args: Namespace, command_line: str) -> int:
        if len(args.words) < 2 or not args.numbers:
            raise InputError("expected [options] [JOB=1:N] log-file command...")
        log, *command = args.words
        if len(args.numbers) > 1 and args.name not in log:
            raise InputError(f"{log} has no {args.name} in its name, so all jobs would write it")
        if not shutil.which("sbatch"):
            raise InputError("sbatch is not on the PATH; is this a Slurm cluster?")
        shared = Path(log.partition(args.name)[0] + "_" if args.name else log).parent
        shared.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=shared, prefix="pyspk-") as name, stopping_cleanly():
            folder = Path(name).resolve()
            fields = {"name": args.name, "log": log, "command": _shell_line(command)}
            fields["folder"] = str(folder)
            script = _SCRIPT.format(**{key: shlex.quote(text) for key, text in fields.items()})
            (folder / "job.sh").write_text(script)
            statuses = _submit(folder, args.numbers, args.options)
        if not statuses:
            raise InputError("Slurm refused the jobs, or let none of them finish")
        if failed := [job for job in args.numbers if statuses.get(job) != 0]:
            first = log.replace(args.name, str(failed[0])) if args.name else log
            raise InputError(f"{len(failed)} of {len(args.numbers)} jobs failed; see {first}")
        return 0


def _shell_line(words: Sequence[str]) -> str:
    """As in Kaldi, only a word with a space is quoted, so that a lone `|` is a pipe."""
    return " ".join(
        word if word.split() == [word] else shlex.quote(word) if '"' in word else f'"{word}"'
        for word in words
    )


def _sbatch_line(name: str, numbers: range, options: Sequence[Sequence[str]]) -> list[str]:
    array = f"{numbers[0]}-{numbers[-1]}"
    passed: list[str] = []
    for option in options:
        key, _, value = "=".join(option).partition("=")
        if key == "--max-jobs-run":
            array += f"%{value}"
        elif key in ("-J", "--job-name"):
            raise InputError(f"{key} is not supported: the launcher names its jobs")
        elif (key, value) != ("--gpu", "0"):
            passed += [_SBATCH_NAMES[key], value] if key in _SBATCH_NAMES else option
    ours = ["--wait", "--quiet", "--output=/dev/null", "--array", array, "--job-name", name]
    return ["sbatch", *ours, *passed]


def _submit(folder: Path, numbers: range, options: Sequence[Sequence[str]]) -> dict[int, int]:
    """The exit status of each job that Slurm let finish."""
    name = folder.name
    line = _sbatch_line(name, numbers, options)

    def pause_while(is_pending: Callable[[], bool]) -> None:
        while is_pending() and len(list(folder.glob("status.*"))) < len(numbers):
            time.sleep(min(0.02 + (time.monotonic() - started) / 100, LONGEST_PAUSE))

    # sbatch --wait sees every end, but up to half a minute late, and not every failure.
    started = time.monotonic()
    with subprocess.Popen([*line, folder / "job.sh"]) as sbatch:
        try:
            pause_while(lambda: sbatch.poll() is None)
            deadline = time.monotonic() + FILE_SYSTEM_DELAY
            pause_while(lambda: sbatch.returncode == 0 and time.monotonic() < deadline)
        except KeyboardInterrupt:
            subprocess.run(["scancel", "--me", "--name", name])
            raise
        finally:
            sbatch.terminate()
    return {int(path.suffix[1:]): int(path.read_text()) for path in folder.glob("status.*")}
