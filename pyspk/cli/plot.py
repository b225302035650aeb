"""Commands that draw one case: a recording's segments, a DTW path, or a trial."""

import inspect
import os
from abc import abstractmethod
from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from pyspk.cli import arguments
from pyspk.cli.command import Command
from pyspk.cli.verification import add_segment_options
from pyspk.errors import InputError, concerning, listing, suggestion
from pyspk.evaluation.case_drawing import Case, picture_of
from pyspk.evaluation.case_segments import Segmented, Warped
from pyspk.evaluation.case_trial import examine
from pyspk.evaluation.drawing import FORMATS
from pyspk.features.audio import Audio
from pyspk.features.audio_source import apply_to_audio, recordings_of
from pyspk.features.recordings import load
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import composed
from pyspk.output import Inputs, depend_on, whole_file
from pyspk.records import read_record
from pyspk.skipping import Fault
from pyspk.verification.background import Background
from pyspk.verification.enrolled import RECORD
from pyspk.verification.enrolled_voiceprints import METHOD, EnrolledVoiceprints
from pyspk.verification.speech import MAX_SECONDS
from pyspk.verification.store import Store
from pyspk.verification.voiceprint import Voiceprint


class _Picture(Command):
    def add_files(self, parser: ArgumentParser, *recordings: str) -> None:
        parser.add_argument(
            "--data", type=arguments.directory, help="a data directory, to name its utterances"
        )
        for name in recordings:
            parser.add_argument(name, help="an audio file, or with --data an utterance id")
        parser.add_argument("out", type=Path, help=f"its extension is one of {listing(FORMATS)}")

    def execute(self, args: Namespace, command_line: str) -> None:
        if (form := args.out.suffix[1:].lower()) not in FORMATS:
            raise InputError(f"{args.out}: the extension must be one of {listing(FORMATS)}")
        if not args.out.parent.is_dir():
            raise InputError(f"{args.out.parent}: no such directory")
        with Inputs() as inputs:
            subject, case = self.case(args)
        if args.out.exists() and any(map(args.out.samefile, filter(os.path.exists, inputs.paths))):
            raise InputError(f"{args.out} is also an input; write to another file")
        content = picture_of(case, subject, form)
        with whole_file(args.out) as file:
            file.write(content)
        print(case.summary())

    @abstractmethod
    def case(self, args: Namespace) -> tuple[str, Case]:
        """With the first line of its title."""


class Segments(_Picture):
    """A recording's endpoints, spectral variation and segments, as steps/segment.sh finds them.

    Example: pyspk plot segments one.wav segments.png
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_segment_options(parser)
        self.add_files(parser, "recording")

    def case(self, args: Namespace) -> tuple[str, Case]:
        return args.recording, _segmented(args.recording, args, args.num_segments)


class Dtw(_Picture):
    """The DTW path between two recordings, and the first one's boundaries carried to the second.

    Example: pyspk plot dtw one.wav two.wav path.svg
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_segment_options(parser)
        self.add_files(parser, "a", "b")

    def case(self, args: Namespace) -> tuple[str, Case]:
        a, b = _segmented(args.a, args, args.num_segments), _segmented(args.b, args, 1)
        return f"A: {args.a}    B: {args.b}", Warped.of(a, b)


class Trial(_Picture):
    """The default verifier's trial frame by frame, with the reason for its verdict.

    It exits with 0 whatever the verdict.

    Example: pyspk plot trial --store voices --id ada attempt.m4a why.png
    Example: pyspk plot trial --model-dir MODELS --data data/test --id ada ada-04 why.pdf
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("--store", type=Path, help="the directory of voiceprints")
        source.add_argument(
            "--model-dir", type=arguments.directory, help="from steps/enroll.sh's default method"
        )
        parser.add_argument("--id", required=True, help="the name of a voiceprint or model")
        arguments.add_false_accept_rate(parser)
        self.add_files(parser, "recording")

    def case(self, args: Namespace) -> tuple[str, Case]:
        enrolled = _stored(args.store, args.id) if args.store else _model(args.model_dir, args.id)
        audio = _audio(args.recording, args.data)
        with concerning(args.recording):
            trial = examine(audio, *enrolled, args.false_accept_rate)
        return f"Recording {args.recording} against the voiceprint of {args.id}", trial


PICTURES = {kind.__name__.lower(): kind for kind in (Segments, Dtw, Trial)}


class Plot(Command):
    """Draws one case: a recording's segments, a DTW path, or why a trial was rejected."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        pages = (f"{name}: {inspect.getdoc(kind)}" for name, kind in PICTURES.items())
        parser.epilog = "\n\n".join(page.replace("\n\n", "\n") for page in pages)
        parser.add_argument("picture", choices=PICTURES)
        parser.add_argument("rest", metavar="...", nargs=REMAINDER, help="see PICTURE --help")

    def execute(self, args: Namespace, command_line: str) -> None:
        command = PICTURES[args.picture](f"{self.name} {args.picture}")
        command.execute(command.parse(args.rest), command_line)


def _audio(name: str, directory: Path | None) -> Audio:
    if directory is None:
        return load(name, MAX_SECONDS)
    data = DataDir(directory)
    if name not in data.utt2spk:
        raise InputError(f"{directory} has no utterance {name}{suggestion(name, data.utt2spk)}")
    ((_, audio),) = apply_to_audio(lambda _, audio: audio, -1, recordings_of(data, [name]))
    if isinstance(audio, Fault):
        raise InputError(f"{name}: {audio.reason}")
    return Audio(audio.samples[: (MAX_SECONDS + 1) * audio.rate], audio.rate)


def _segmented(name: str, args: Namespace, count: int | None) -> Segmented:
    audio, utterance = _audio(name, args.data), name if args.data else Path(name).stem
    with concerning(name):
        if len(audio.samples) > MAX_SECONDS * audio.rate:
            raise InputError(f"is longer than {MAX_SECONDS} s, too long to draw; cut a part of it")
        key = utterance.encode(errors="replace").decode()  # a file's name need not be text
        return Segmented.of(audio, key, args.endpoint_threshold, count)


def _stored(directory: Path, name: str) -> tuple[Voiceprint, Background]:
    depend_on((store := Store(directory)).path)
    with store.transaction() as view:
        if voiceprint := view.get(composed(name)):
            return voiceprint, view.background
        raise InputError(f"{name} is not enrolled{suggestion(name, view.takes_by_id())}")


def _model(directory: Path, name: str) -> tuple[Voiceprint, Background]:
    method = read_record(directory / RECORD, "steps/enroll.sh", method=str)["method"]
    if method != METHOD:
        raise InputError(f"{directory} has the method {method}; only the default one can be drawn")
    enrolled = EnrolledVoiceprints.read(directory)
    if name in enrolled.unmade:
        raise InputError(f"{name} had no usable take, so it rejects every trial")
    if name not in enrolled.voiceprints:
        raise InputError(f"{directory} has no model {name}{suggestion(name, enrolled.ids())}")
    return enrolled.voiceprints[name], enrolled.background
