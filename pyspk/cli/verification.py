"""Commands for passphrases in data directories: segmenting, training, enrolling and scoring."""

import itertools
from argparse import ArgumentParser, Namespace
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pyspk.arrays import Floats
from pyspk.cli import arguments
from pyspk.cli.command import Step
from pyspk.errors import InputError, concerning
from pyspk.evaluation.detection import ScoredTrials
from pyspk.features.store import iterate_features, read_frame_shift
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_keyed
from pyspk.kaldi.trials import Trial, iterate_trials
from pyspk.output import Output
from pyspk.parallel import progress, thread_map
from pyspk.records import format_record, read_record
from pyspk.verification.background import FILE_NAME, Background
from pyspk.verification.background_training import fit_fusions, measure_trials
from pyspk.verification.design import Design
from pyspk.verification.enrolled import RECORD, Enrolled, Scorer
from pyspk.verification.enrolled_passphrases import EnrolledPassphrases
from pyspk.verification.enrolled_voiceprints import (
    METHOD,
    EnrolledVoiceprints,
    read_labelled_speech,
)
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.segmentation import count_segments, level_building
from pyspk.verification.takes import ENDPOINT_THRESHOLD, prepare_take

TRIALS_PER_CHUNK = 4000


def _add_endpoint_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--endpoint-threshold",
        type=arguments.fraction,
        default=ENDPOINT_THRESHOLD,
        help="speech starts this far from the noise floor to the peak log energy",
    )


class Segment(Step):
    """Cuts each utterance into steady segments by level building, with no transcript.

    The result is a Kaldi `segments` file, with the ids <utterance>-<number>.

    Example: steps/segment.sh data/enroll exp/segments
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--num-segments",
            type=arguments.positive_count,
            help="for every utterance (default: the number of peaks of its spectral variation)",
        )
        _add_endpoint_option(parser)
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", out="out-dir")

    def run(self, args: Namespace, output: Output) -> str:
        if (output.directory / "utt2spk").exists():
            raise InputError(f"{args.out} is a data directory, whose `segments` must stay as it is")
        data = DataDir(args.data)
        originals, shift = data.segments(), read_frame_shift(data)

        def segment(entry: tuple[str, Floats]) -> dict[str, str]:
            key, features = entry
            take, first = prepare_take(features, args.endpoint_threshold)
            with concerning(key):
                boundaries = level_building(take, args.num_segments or count_segments(take))
            times = originals[key].start + (first + boundaries) * shift
            digits = max(3, len(str(len(times))))
            return {
                f"{key}-{number:0{digits}d}": f"{originals[key].recording} {start:.3f} {end:.3f}"
                for number, (start, end) in enumerate(itertools.pairwise(times), start=1)
            }

        results = thread_map(segment, iterate_features(data), args.nj)
        lines: dict[str, str] = {}
        for result in progress(results, "segmenting", len(originals)):
            lines |= result
        output.write("segments", format_keyed(lines))
        return f"{len(lines)} segments of {len(originals)} utterances"


class TrainBackground(Step):
    """Trains and calibrates the background model of the default verifier.

    `data` needs wav.scp, utt2spk and text, with four speakers or more who repeat the same
    phrases, three times or more each. They should not be the people who will enrol.

    Example: steps/train_background.sh data/background exp/background
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", out="background-dir")

    def run(self, args: Namespace, output: Output) -> str:
        if (output.directory / RECORD).exists():
            raise InputError(f"{args.out} holds enrolled models, whose background must stay")
        design = Design()
        recordings, labels = read_labelled_speech(DataDir(args.data), design, args.nj)
        with concerning(args.data):
            background = fit_fusions(measure_trials(recordings, labels, design))
        output.write(FILE_NAME, background.encode())
        return f"{len(labels)} takes of {len({label.speaker for label in labels})} speakers"


class EnrollData(Step):
    """Makes a passphrase model for each id in data/utt2model, or else for each speaker.

    The default method needs only wav.scp. It enrols from the usable takes and lists the others in
    model-dir/unusable_takes; a model with none rejects its trials. The published methods take
    any feats.scp with log energy in column 0.

    Example: steps/enroll.sh data/enroll exp/passphrases
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--method", choices=(METHOD, *METHODS), default=METHOD, help="the system"
        )
        parser.add_argument(
            "--background",
            type=arguments.directory,
            help="from steps/train_background.sh (default: the shipped one)",
        )
        _add_endpoint_option(parser)
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", out="model-dir")

    def run(self, args: Namespace, output: Output) -> str:
        data = DataDir(args.data)
        enrolled: Enrolled
        if args.method == METHOD:
            if args.endpoint_threshold != ENDPOINT_THRESHOLD:
                raise InputError(
                    "the default method finds its own endpoints: drop --endpoint-threshold"
                )
            enrolled = EnrolledVoiceprints.enrol(data, Background.read(args.background), args.nj)
        elif args.background:
            raise InputError(f"the method {args.method} uses no --background")
        else:
            enrolled = EnrolledPassphrases.enrol(data, args.method, args.endpoint_threshold)
        enrolled.write(output)
        return f"{len(enrolled.ids())} models"


class VerifyTrials(Step):
    """Scores trials against enrolled models, and writes lines of `model utterance score`.

    A trial is `model utterance`, optionally followed by `target` or `nontarget`; with both kinds
    of label, metrics.json is written too. The default method gives log-likelihood ratios, and
    writes the `threshold` above which to accept. The published ones give raw log-likelihoods.
    A trial that cannot be scored is rejected, with -1e10.

    Example: steps/verify.sh exp/passphrases data/test data/trials exp/passphrases/test
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_false_accept_rate(parser)
        arguments.add_job_options(parser)
        parser.add_argument("model_dir", metavar="model-dir", type=arguments.directory)
        parser.add_argument("data", type=arguments.directory)
        parser.add_argument("trials", type=Path)
        parser.add_argument("out", metavar="out-dir", type=Path)

    def run(self, args: Namespace, output: Output) -> str:
        method = read_record(args.model_dir / RECORD, "steps/enroll.sh", "method")["method"]
        enrolled = (EnrolledVoiceprints if method == METHOD else EnrolledPassphrases).read(
            args.model_dir
        )
        data, models = DataDir(args.data), enrolled.ids()
        for number, trial in iterate_trials(args.trials):  # before the long work
            if trial.model not in models:
                raise InputError(
                    f"{args.trials}:{number}: {args.model_dir} has no model {trial.model}"
                )
            if trial.utterance not in data.utt2spk:
                raise InputError(
                    f"{args.trials}:{number}: {args.data} has no utterance {trial.utterance}"
                )

        # Only the error rates need anything kept: nine bytes a labelled trial.
        scores, labels, rejected = array("d"), array("b"), 0
        trials = (trial for _, trial in iterate_trials(args.trials))
        scored = _in_order(enrolled.scorer(data, args.nj), trials)
        with output.stage("scores").open("w", encoding="utf-8") as file:
            for trial, score in progress(scored, "scoring", number):
                file.write(f"{trial.model} {trial.utterance} {score:.5f}\n")
                rejected += score == REJECTED
                if trial.is_target is not None:
                    scores.append(score)
                    labels.append(trial.is_target)

        summary = f"scored, with {rejected} rejected outright"
        if (threshold := enrolled.threshold(args.false_accept_rate)) is not None:
            output.write("threshold", f"{threshold:.5f}\n")
        if len(set(labels)) < 2:
            return summary
        metrics = ScoredTrials(np.frombuffer(scores), np.frombuffer(labels, bool)).summary(
            threshold
        )
        output.write("metrics.json", format_record(metrics))
        return f"{summary}; EER {metrics['eer_percent']:.2f}%, minDCF {metrics['min_dcf']:.3f}"


def _in_order(score: Scorer, trials: Iterator[Trial]) -> Iterator[tuple[Trial, float]]:
    """Scores a chunk at a time, and each model's trials within it together."""
    while chunk := list(itertools.islice(trials, TRIALS_PER_CHUNK)):
        rows_of: dict[str, list[int]] = {}
        for row, trial in enumerate(chunk):
            rows_of.setdefault(trial.model, []).append(row)
        scores = np.empty(len(chunk))
        for model, rows in rows_of.items():
            scores[rows] = score(model, [chunk[row].utterance for row in rows])
        yield from zip(chunk, scores.tolist(), strict=True)
