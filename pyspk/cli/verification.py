"""Commands that segment, enrol and score passphrases in data directories."""

import dataclasses
import itertools
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from pyspk.arrays import Floats, Ints, Utterances
from pyspk.cli import arguments
from pyspk.cli.command import Step
from pyspk.errors import InputError, concerning, listing
from pyspk.evaluation.detection import evaluate
from pyspk.features.store import (
    iterate_features,
    read_description,
    read_features,
    read_frame_shift,
    read_matching_features,
)
from pyspk.kaldi.data_dir import DataDir, group_by_value
from pyspk.kaldi.table import write_archive
from pyspk.kaldi.text import format_keyed
from pyspk.kaldi.trials import format_scores, read_trials
from pyspk.output import Output
from pyspk.parallel import progress, thread_map
from pyspk.records import format_record
from pyspk.verification.enrolment_dir import EnrolmentDir
from pyspk.verification.methods import METHODS
from pyspk.verification.passphrase import REJECTED, Passphrase
from pyspk.verification.segmentation import count_segments, level_building
from pyspk.verification.takes import ENDPOINT_THRESHOLD, LEAST_ENERGY_RANGE, prepare_take

log = logging.getLogger(__name__)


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


class EnrollData(Step):
    """Makes a passphrase model for each id in data/utt2model, or else for each speaker.

    It takes any features with log energy in column 0.

    Example: steps/enroll.sh --method energy_weighted data/enroll exp/passphrases
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--method", choices=METHODS, default="energy_weighted", help="see docs/methods.md"
        )
        _add_endpoint_option(parser)
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", out="model-dir")

    def run(self, args: Namespace, output: Output) -> str:
        data = DataDir(args.data)
        groups = group_by_value(data.table("utt2model")) if data.has("utt2model") else data.spk2utt
        features = read_features(data)
        if flat := [key for key, f in features.items() if np.ptp(f[:, 0]) < LEAST_ENERGY_RANGE]:
            log.warning("no speech stands out in %s", listing(flat))
        prepared = {key: prepare_take(f, args.endpoint_threshold) for key, f in features.items()}
        cuts: dict[str, Ints] = {}

        def enroll(keys: list[str]) -> Passphrase:
            takes = [prepared[key][0] for key in keys]
            boundaries = METHODS[args.method].segment(takes)
            cuts.update({k: prepared[k][1] + b for k, b in zip(keys, boundaries, strict=True)})
            return Passphrase.estimate(takes, boundaries)

        enrolled = progress(thread_map(enroll, groups.values(), args.nj), "enrolling", len(groups))
        models = dict(zip(groups, enrolled, strict=True))
        source = read_description(data)
        EnrolmentDir(args.method, source, features.dim, args.endpoint_threshold, models).write(
            output
        )
        write_archive(output, "boundaries.ark", ((key, cuts[key]) for key in features.keys))
        states = np.mean([model.num_states for model in models.values()])
        return f"{len(models)} models with {states:.1f} states on average"


class VerifyTrials(Step):
    """Scores trials against enrolled models, and writes lines of `model utterance score`.

    A trial is `model utterance`, optionally followed by `target` or `nontarget`; with both kinds
    of label, metrics.json is written too. A score is a mean log-likelihood, not a calibrated
    ratio. A test with fewer frames than its model has states gets -1e10.

    Example: steps/verify.sh exp/passphrases data/test data/trials exp/passphrases/test
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_job_options(parser)
        parser.add_argument("model_dir", metavar="model-dir", type=arguments.directory)
        parser.add_argument("data", type=arguments.directory)
        parser.add_argument("trials", type=Path)
        parser.add_argument("out", metavar="out-dir", type=Path)

    def run(self, args: Namespace, output: Output) -> str:
        enrolled, data = EnrolmentDir.read(args.model_dir), DataDir(args.data)
        trials = read_trials(args.trials)
        tests_of: dict[str, list[str]] = {}
        for model, key in trials:
            tests_of.setdefault(model, []).append(key)
        if unknown := sorted(tests_of.keys() - enrolled.models.keys()):
            raise InputError(f"{args.trials}: {args.model_dir} has no model {listing(unknown)}")
        if unknown := sorted({key for _, key in trials} - data.utt2spk.keys()):
            raise InputError(f"{args.trials}: {args.data} has no utterance {listing(unknown)}")

        features = read_matching_features(data, enrolled.source, enrolled.dim)
        threshold, weighted = enrolled.endpoint_threshold, METHODS[enrolled.method].energy_weighted
        takes = Utterances.stack(
            {key: prepare_take(f, threshold)[0] for key, f in features.items()}
        )
        index_of = {key: index for index, key in enumerate(takes.keys)}

        def score(model: str) -> dict[tuple[str, str], float]:
            tests = takes.select([index_of[key] for key in tests_of[model]])
            values = enrolled.models[model].score(tests, weighted).tolist()
            return {(model, key): value for key, value in zip(tests.keys, values, strict=True)}

        scores = dict.fromkeys(trials, REJECTED)  # fixes the order
        for result in progress(thread_map(score, tests_of, args.nj), "scoring", len(tests_of)):
            scores |= result
        output.write("scores", format_scores(scores.items()))
        summary = f"{len(scores)} trials"
        if too_short := sum(value == REJECTED for value in scores.values()):
            summary += f", {too_short} rejected as shorter than the model"
        if set(trials.values()) != {True, False}:
            return summary
        metrics = evaluate(trials, scores)
        output.write("metrics.json", format_record(dataclasses.asdict(metrics)))
        return f"{summary}, EER {metrics.eer_percent:.2f}%, minDCF {metrics.min_dcf:.3f}"
