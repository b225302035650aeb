"""Commands that compensate features for noise."""

import itertools
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from pyspk.acoustic.clean_speech import train_compensator
from pyspk.arrays import Floats, Utterances
from pyspk.cli import arguments
from pyspk.cli.step import ParallelStep, require_new_directory
from pyspk.errors import InputError
from pyspk.features.digital_silence import DigitalSilence
from pyspk.features.mfcc import MfccOptions, liftered_dct
from pyspk.features.pauses import live_frames
from pyspk.features.provenance import processing_of, read_description
from pyspk.features.source import FeatureSource
from pyspk.features.store import derive
from pyspk.features.vts import Compensator
from pyspk.features.vts_dir import VtsDir
from pyspk.kaldi.data_dir import DataDir
from pyspk.output import Output
from pyspk.parallel import Workers

MOST_FRAMES = 1_000_000  # training takes samples of these that are smaller still


class TrainVts(ParallelStep):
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
        arguments.add_directories(parser, "data", out="vts-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        data = DataDir(args.data)
        source = read_description(data)
        if changed := processing_of(source):
            raise InputError(f"{args.data}: VTS needs plain MFCCs, from before {changed[0]}")
        if "kind" not in source and not args.mfcc_config:
            raise InputError(f"the features of {args.data} have no record, so give --mfcc-config")
        if source.get("kind", MfccOptions.kind) != MfccOptions.kind:
            raise InputError(f"{args.data}: VTS needs MFCCs, not {source['kind']}")
        given = MfccOptions.read(args.mfcc_config)
        options = MfccOptions.described(source) if source else given
        if args.mfcc_config and given.describe() != options.describe():
            raise InputError(
                f"{args.mfcc_config} differs from the record of the features of {args.data}"
            )
        if options.use_energy:
            raise InputError(f"{args.data}: VTS needs C0; make the MFCCs with --use-energy=false")
        cepstra = FeatureSource.open(data)
        if cepstra.dim != options.num_ceps:
            raise InputError(f"{args.data} has {cepstra.dim} cepstra, not {options.num_ceps}")
        silent_c0 = DigitalSilence.of(options).ceiling
        compensator = workers.run(partial(_train, options, silent_c0, args.num_gauss), cepstra)
        VtsDir(compensator, source, silent_c0, args.centre).write(output)
        return f"{len(compensator.transitions)} Gaussians from {len(data.utt2spk)} utterances"


def _train(options: MfccOptions, silent_c0: float, size: int, source: FeatureSource) -> Compensator:
    sample = source.sample(MOST_FRAMES).iterate()
    live = {key: frames[live_frames(frames[:, 0], silent_c0)] for key, frames in sample}
    return train_compensator(Utterances.stack(live), liftered_dct(options), size)


class ApplyVts(ParallelStep):
    """Writes a data directory of MFCCs with the noise of each utterance taken out.

    The noise is estimated from that utterance alone, and taken to be steady. Compensate the
    training data too. Kaldi can use the new feats.scp and cmvn.scp like any others.

    Example: steps/apply_vts.sh data/test exp/vts data/test_vts
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "data", "vts-dir", out="out-data")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        require_new_directory(output, args.data)
        data, vts = DataDir(args.data), VtsDir.read(args.vts_dir)
        shards = FeatureSource.for_model(data, vts.source, vts.dim).shards()
        cleaned = workers.map(partial(_compensate, vts), shards, "compensating")
        description = {**read_description(data), **vts.applied}
        derive(output, data, itertools.chain.from_iterable(cleaned), description).write(output)
        return f"{len(data.utt2spk)} utterances"


def _compensate(vts: VtsDir, source: FeatureSource) -> list[tuple[str, Floats]]:
    return [(key, vts.apply(cepstra)) for key, cepstra in source.iterate()]
