"""Commands that compensate features for noise."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.acoustic.clean_speech import train_compensator
from pyspk.arrays import Floats, Utterances
from pyspk.cli import arguments
from pyspk.cli.command import Step, require_new_directory
from pyspk.errors import InputError
from pyspk.features.mfcc import MfccOptions, digital_silence_c0, liftered_dct
from pyspk.features.pauses import live_frames
from pyspk.features.store import (
    PROCESSING_STEPS,
    read_description,
    read_features,
    read_matching_features,
    write_derived,
)
from pyspk.features.vts_dir import VtsDir
from pyspk.kaldi.data_dir import FEATURE_RECORD, DataDir
from pyspk.output import Output
from pyspk.parallel import progress, thread_map


class TrainVts(Step):
    """Learns what clean speech looks like, for steps/apply_vts.sh. It needs no transcripts.

    The features must be plain MFCCs with C0, made with --use-energy=false.

    Example: steps/train_vts.sh data/train exp/vts
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--num-gauss", type=arguments.positive_count, default=256, help="the most Gaussians"
        )
        parser.add_argument(
            "--mfcc-config", type=Path, help="how the features were made, if it was not by pyspk"
        )
        parser.add_argument(
            "--centre",
            type=arguments.boolean,
            default=True,
            help="have apply_vts.sh also subtract each utterance's mean, long pauses aside",
        )
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", out="vts-dir")

    def run(self, args: Namespace, output: Output) -> str:
        data = DataDir(args.data)
        source = read_description(data)
        if changed := [step for step in PROCESSING_STEPS if step in source]:
            raise InputError(f"{args.data}: VTS needs plain MFCCs, from before {changed[0]}")
        if "kind" not in source and not args.mfcc_config:
            raise InputError(f"{args.data} has no {FEATURE_RECORD}, so give --mfcc-config")
        if source.get("kind", MfccOptions.kind) != MfccOptions.kind:
            raise InputError(f"{args.data}: VTS needs MFCCs, not {source['kind']}")
        given = MfccOptions.read(args.mfcc_config)
        options = MfccOptions.described(source) if source else given
        if args.mfcc_config and given.describe() != options.describe():
            raise InputError(f"{args.mfcc_config} differs from {args.data}/{FEATURE_RECORD}")
        if options.use_energy:
            raise InputError(f"{args.data}: VTS needs C0; make the MFCCs with --use-energy=false")
        cepstra = read_features(data)
        if cepstra.dim != options.num_ceps:
            raise InputError(f"{args.data} has {cepstra.dim} cepstra, not {options.num_ceps}")
        silent_c0 = digital_silence_c0(options)
        live = {
            key: frames[live_frames(frames[:, 0], silent_c0)] for key, frames in cepstra.items()
        }
        compensator = train_compensator(
            Utterances.stack(live), liftered_dct(options), args.num_gauss
        )
        VtsDir(compensator, source, silent_c0, args.centre).write(output)
        return f"{len(compensator.transitions)} Gaussians from {len(cepstra.frames)} frames"


class ApplyVts(Step):
    """Writes a data directory of MFCCs with the noise of each utterance taken out.

    The noise is estimated from that utterance alone, and taken to be steady. Compensate the
    training data too. Kaldi can use the new feats.scp and cmvn.scp like any others.

    Example: steps/apply_vts.sh data/test exp/vts data/test_vts
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", "vts-dir", out="out-data")

    def run(self, args: Namespace, output: Output) -> str:
        require_new_directory(output, args.data)
        data, vts = DataDir(args.data), VtsDir.read(args.vts_dir)
        cepstra = read_matching_features(data, vts.source, vts.dim)

        def compensate(index: int) -> Floats:
            return vts.apply(cepstra[index])

        count = len(cepstra)
        cleaned = progress(thread_map(compensate, range(count), args.nj), "compensating", count)
        features = dict(zip(cepstra.keys, cleaned, strict=True))
        write_derived(output, data, features, {**read_description(data), **vts.applied})
        return f"{count} utterances"
