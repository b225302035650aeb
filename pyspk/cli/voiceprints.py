"""Commands for a store of voiceprints: enrolling, verifying and managing it."""

import dataclasses
import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.cli import arguments
from pyspk.cli.command import Command
from pyspk.verification.verifier import Result, Verifier

log = logging.getLogger(__name__)

REJECTED_STATUS = 1
USUAL_TAKES = 3


def _add_store(parser: ArgumentParser, with_id: bool) -> None:
    parser.add_argument("--store", type=Path, required=True, help="the directory of voiceprints")
    if with_id:
        parser.add_argument("--id", required=True, help="the name of a voiceprint")


def _add_background(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--background",
        type=arguments.directory,
        help="for a new store: from steps/train_background.sh (default: the shipped model)",
    )


def _add_decision_options(parser: ArgumentParser) -> None:
    arguments.add_false_accept_rate(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("recording", type=Path)


def _report(result: Result, as_json: bool) -> int:
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
    else:
        verdict = f"accepted: {result.id}" if result else f"rejected: {result.reason}"
        figures = (
            ""
            if result.score is None
            else f" (score {result.score:.2f}, threshold {result.threshold:.2f})"
        )
        print(verdict + figures)
    return 0 if result else REJECTED_STATUS


class Enroll(Command):
    """Makes a voiceprint from takes of a passphrase; three are usual.

    It refuses, and names the take, if one is silent, clipped, too short, a copy of another or
    a different phrase.

    Example: pyspk enroll --store voices --id ada one.wav two.wav three.wav
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_store(parser, with_id=True)
        existing = parser.add_mutually_exclusive_group()
        existing.add_argument("--replace", action="store_true", help="an existing voiceprint")
        existing.add_argument("--add", action="store_true", help="the takes to an existing one")
        _add_background(parser)
        arguments.add_false_accept_rate(parser)
        parser.add_argument("takes", metavar="take", nargs="+", type=Path)

    def execute(self, args: Namespace, command_line: str) -> None:
        verifier = Verifier(args.store, args.false_accept_rate, args.background)
        if args.add:
            verifier.add_takes(args.id, args.takes)
        else:
            verifier.enroll(args.id, args.takes, args.replace)
            if len(args.takes) < USUAL_TAKES:
                log.warning("with fewer than three takes, the right speaker is often rejected")
        log.info("%s: stored %d take%s", args.id, len(args.takes), "s" * (len(args.takes) > 1))


class Verify(Command):
    """Checks a recording against a voiceprint: exits with 0 to accept, 1 to reject, 2 on error.

    Example: pyspk verify --store voices --id ada attempt.m4a
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_store(parser, with_id=True)
        _add_decision_options(parser)

    def execute(self, args: Namespace, command_line: str) -> int:
        verifier = Verifier(args.store, args.false_accept_rate)
        return _report(verifier.verify(args.id, args.recording), args.json)


class Identify(Command):
    """Finds whose passphrase a recording is: exits with 0 for an id, 1 for none, 2 on error.

    The false-accept rate is for the whole store, so the threshold rises with its size.

    Example: pyspk identify --store voices attempt.wav
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_store(parser, with_id=False)
        _add_decision_options(parser)

    def execute(self, args: Namespace, command_line: str) -> int:
        verifier = Verifier(args.store, args.false_accept_rate)
        return _report(verifier.identify(args.recording), args.json)


class List(Command):
    """Prints each enrolled id, a tab, and its number of takes.

    Example: pyspk list --store voices
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_store(parser, with_id=False)

    def execute(self, args: Namespace, command_line: str) -> None:
        for name, takes in Verifier(args.store).ids().items():
            print(f"{name}\t{takes}")


class Remove(Command):
    """Erases a voiceprint.

    Example: pyspk remove --store voices --id ada
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_store(parser, with_id=True)

    def execute(self, args: Namespace, command_line: str) -> None:
        Verifier(args.store).remove(args.id)
        log.info("%s: removed", args.id)


class Calibrate(Command):
    """Fits a store's scores and thresholds to your own speakers and microphones.

    The folder holds <speaker>/<phrase>/<take> files: several speakers, each saying the same
    phrases four times or more. Voiceprints are not changed.

    Example: pyspk calibrate --store voices recordings
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_store(parser, with_id=False)
        _add_background(parser)
        arguments.add_false_accept_rate(parser)
        parser.add_argument("folder", type=arguments.directory)

    def execute(self, args: Namespace, command_line: str) -> None:
        report = Verifier(args.store, args.false_accept_rate, args.background).calibrate(
            args.folder
        )
        print(
            f"{report.true_trials} true, {report.impostor_trials} impostor and "
            f"{report.wrong_phrase_trials} wrong-phrase trials. The threshold for a false-accept "
            f"rate of {args.false_accept_rate:g} is {report.threshold:.2f}, which rejects "
            f"{report.false_rejection_rate:.1%} of the true trials."
        )
