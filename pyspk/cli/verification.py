"""Commands for passphrases in data directories: segmenting, training, enrolling and scoring."""

import itertools
import logging
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

import numpy as np

from pyspk.arrays import Ints
from pyspk.cli import arguments
from pyspk.cli.step import ParallelStep, SkippingStep
from pyspk.errors import InputError, concerning, listing
from pyspk.evaluation.detection import ScoredTrials
from pyspk.features.digital_silence import DigitalSilence
from pyspk.features.provenance import read_description
from pyspk.features.source import FeatureSource, read_frame_shift
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_keyed
from pyspk.kaldi.textgrid import file_names, format_textgrid
from pyspk.kaldi.trials import Trial, TrialList
from pyspk.output import Output
from pyspk.parallel import Workers
from pyspk.records import format_record, read_record
from pyspk.skipping import Skipped
from pyspk.verification.background import FILE_NAME, Background
from pyspk.verification.background_training import fit_fusions, measure_trials
from pyspk.verification.design import Design
from pyspk.verification.enrolled import RECORD, Enrolled, write_boundaries
from pyspk.verification.enrolled_passphrases import EnrolledPassphrases
from pyspk.verification.enrolled_voiceprints import (
    METHOD,
    UNUSABLE_TAKES,
    EnrolledVoiceprints,
    read_labelled_speech,
)
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import REJECTED
from pyspk.verification.scoring import score_trials
from pyspk.verification.segmentation import count_segments, level_building
from pyspk.verification.takes import ENDPOINT_THRESHOLD, prepare_take
from pyspk.verification.trial_plan import Label

log = logging.getLogger(__name__)


def _add_endpoint_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--endpoint-threshold",
        type=arguments.fraction,
        default=ENDPOINT_THRESHOLD,
        help="speech starts this far from the noise floor to the peak log energy",
    )


def add_segment_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--num-segments",
        type=arguments.positive_count,
        help="for every utterance (default: the number of peaks of its spectral variation)",
    )
    _add_endpoint_option(parser)


class Segment(ParallelStep):
    """Cuts each utterance into steady segments by level building, with no transcript.

    The result is a Kaldi `segments` file, with the ids <utterance>-<number>. boundaries.ark has the
    same in frames, and textgrids/ has them for Praat, in the time of the recording.

    Example: steps/segment.sh data/enroll exp/segments
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_segment_options(parser)
        arguments.add_directories(parser, "data", out="out-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        if (output.directory / RECORD).exists():
            raise InputError(f"{args.out} holds enrolled models, whose boundaries must stay")
        if (output.directory / "utt2spk").exists():
            raise InputError(f"{args.out} is a data directory, whose `segments` must stay as it is")
        data = DataDir(args.data)
        originals, shift = data.segments(), read_frame_shift(data)
        silence = DigitalSilence.described(read_description(data))
        work = partial(_segment, args.endpoint_threshold, silence, args.num_segments)
        found = workers.total(work, FeatureSource.open(data).shards())
        lines, names = {}, file_names(originals)
        for key, frames, length in found:
            digits, original, intervals = max(3, len(str(len(frames)))), originals[key], []
            for number, (start, end) in enumerate(itertools.pairwise(frames * shift), start=1):
                name = f"{key}-{number:0{digits}d}"
                lines[name] = original.part(start, end, digits=3)
                _, first, last, *_ = lines[name].split()  # so that both files round alike
                intervals.append((float(first), float(last), name))
            until = original.end or round(original.start + length * shift, 3)
            output.write(f"textgrids/{names[key]}", format_textgrid("segments", intervals, until))
        write_boundaries(output, {key: frames for key, frames, _ in found})
        output.write("segments", format_keyed(lines))
        return f"{len(lines)} segments of {len(originals)} utterances"


def _segment(
    threshold: float, silence: DigitalSilence, count: int | None, source: FeatureSource
) -> list[tuple[str, Ints, int]]:
    """Each utterance's id, boundaries and number of frames."""
    found = []
    for key, features in source.iterate():
        take, first = prepare_take(features, threshold, silence)
        with concerning(key):
            boundaries = first + level_building(take, count or count_segments(take))
        found.append((key, boundaries, len(features)))
    return found


class TrainBackground(SkippingStep):
    """Trains and calibrates the background model of the default verifier.

    `data` needs wav.scp, utt2spk and text, with four speakers or more who repeat the same
    phrases, three times or more each. They should not be the people who will enrol.

    Example: steps/train_background.sh data/background exp/background
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "data", out="background-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        if (output.directory / RECORD).exists():
            raise InputError(f"{args.out} holds enrolled models, whose background must stay")
        work = partial(_train_background, self.skipped)
        background, labels, unusable, self.skipped = workers.run(work, args.data)
        output.write(UNUSABLE_TAKES, format_keyed(unusable))
        output.write(FILE_NAME, background.encode())
        return f"{len(labels)} takes of {len({label.speaker for label in labels})} speakers"


def _train_background(
    skipped: Skipped, data: Path
) -> tuple[Background, list[Label], dict[str, str], Skipped]:
    """It returns `skipped`, because a job fills in only its own copy."""
    design = Design()
    recordings, labels, unusable = read_labelled_speech(DataDir(data), design, skipped)
    with concerning(data):
        return fit_fusions(measure_trials(recordings, labels, design)), labels, unusable, skipped


class EnrollData(SkippingStep):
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
        arguments.add_directories(parser, "data", out="model-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        data = DataDir(args.data)
        enrolled: Enrolled
        if args.method == METHOD:
            if args.endpoint_threshold != ENDPOINT_THRESHOLD:
                raise InputError(
                    "the default method finds its own endpoints: drop --endpoint-threshold"
                )
            background = Background.read(args.background)
            enrolled = EnrolledVoiceprints.enrol(data, background, workers, self.skipped)
        elif args.background:
            raise InputError(f"the method {args.method} uses no --background")
        else:
            enrolled = EnrolledPassphrases.enrol(
                data, args.method, args.endpoint_threshold, workers
            )
        enrolled.write(output)
        return f"{len(enrolled.ids())} models"


class VerifyTrials(SkippingStep):
    """Scores trials against enrolled models, and writes lines of `model utterance score`.

    A trial is `model utterance`, optionally followed by `target` or `nontarget` as in Kaldi, or
    preceded by 1 or 0 as in VoxCeleb. With both kinds of label, metrics.json is written too. The
    default method gives log-likelihood ratios, and writes the `threshold` above which to accept.
    The published ones give raw log-likelihoods. A trial that cannot be scored, or whose utterance
    is skipped, is rejected with -1e10.

    Example: steps/verify.sh exp/passphrases data/test data/trials exp/passphrases/test
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_false_accept_rate(parser)
        parser.add_argument("model_dir", metavar="model-dir", type=arguments.directory)
        parser.add_argument("data", type=arguments.directory)
        parser.add_argument("trials", type=Path)
        parser.add_argument("out", metavar="out-dir", type=Path)

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        method = read_record(args.model_dir / RECORD, "steps/enroll.sh", method=str)["method"]
        enrolled = (EnrolledVoiceprints if method == METHOD else EnrolledPassphrases).read(
            args.model_dir
        )
        data, models = DataDir(args.data), enrolled.ids()

        def check(trial: Trial) -> None:
            if trial.model not in models:
                raise InputError(f"{args.model_dir} has no model {trial.model}")
            if trial.utterance not in data.utt2spk:
                raise InputError(f"{args.data} has no utterance {trial.utterance}")

        trials = TrialList.read(args.trials, check)
        scores, problems = score_trials(enrolled, data, trials, workers)
        outcomes = self.skipped.sift((key, problems.get(key)) for key in trials.utterances)
        if unscored := {key: problem for key, problem in outcomes if problem}:
            log.warning("rejected in every trial: %s", listing(map(" ".join, unscored.items())))
            output.write("unscored", format_keyed(unscored))
        with output.stage("scores").open("w", encoding="utf-8") as file:
            file.writelines(trials.format_scores(scores))

        summary = f"scored, with {np.count_nonzero(scores == REJECTED)} rejected outright"
        if (threshold := enrolled.threshold(args.false_accept_rate)) is not None:
            output.write("threshold", f"{threshold:.5f}\n")
        if trials.is_target.all() or not trials.is_target.any():
            return summary
        metrics = ScoredTrials(scores, trials.is_target).summary(threshold)
        output.write("metrics.json", format_record(metrics))
        return f"{summary}; EER {metrics['eer_percent']:.2f}%, minDCF {metrics['min_dcf']:.3f}"
