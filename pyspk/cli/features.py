"""Commands that add features, or tables computed from them, to a data directory."""

import itertools
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pyspk.arrays import Bools, Floats, Utterances
from pyspk.cli import arguments
from pyspk.cli.step import ParallelStep, SkippingStep, Step
from pyspk.errors import InputError, concerning, listing
from pyspk.features.audio import Audio
from pyspk.features.audio_source import RecordingSource, apply_to_audio, audio_tasks, recordings_of
from pyspk.features.endpoints import energy_vad
from pyspk.features.lpcc import LpccOptions, compute_lpcc
from pyspk.features.mfcc import MfccOptions, compute_mfcc
from pyspk.features.options import FrameOptions, VadOptions
from pyspk.features.source import FeatureSource
from pyspk.features.store import EncodedFeatures, SpeakerStatistics, encode_features, write_features
from pyspk.kaldi.data_dir import FEATURE_FILES, DataDir, Table
from pyspk.kaldi.stream import parse_number
from pyspk.kaldi.table import one_by_one, write_indexed_archive
from pyspk.kaldi.text import format_keyed
from pyspk.output import Output, is_present
from pyspk.parallel import Workers
from pyspk.skipping import Fault

log = logging.getLogger(__name__)

Compute = Callable[[Audio, Any, str], Floats]


class _DataStep(Step):
    """Takes Kaldi's `data [log-dir [out-dir]]`."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("out", metavar="data", type=arguments.directory)
        parser.add_argument("log_dir", metavar="log-dir", nargs="?", type=Path, help="data/log")
        parser.add_argument("ark_dir", metavar="out-dir", nargs="?", type=Path, help="data/data")

    def log_file(self, args: Namespace) -> Path:
        name = f"{self.name.replace('-', '_')}_{args.out.resolve().name}.log"
        return (args.log_dir or args.out / "log") / name

    def stem(self, args: Namespace, kind: str) -> Path:
        folder = args.ark_dir.resolve() if args.ark_dir else Path("data")
        return folder / f"{kind}_{args.out.resolve().name}"


def _config(given: Path | None, kind: str) -> Path | None:
    usual = Path("conf", f"{kind}.conf")
    return given or (usual if is_present(usual) else None)


def _add_config_option(parser: ArgumentParser, kind: str) -> None:
    parser.add_argument(
        f"--{kind}-config",
        dest="options_file",
        type=Path,
        help=f"a file of --name=value lines (default: conf/{kind}.conf, if there is one)",
    )


class _FrontEnd(_DataStep, SkippingStep):
    options_type: type[FrameOptions]
    compute: Compute

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_config_option(parser, self.options_type.kind)
        arguments.add_switch(parser, "--write-utt2dur", "also write each utterance's seconds")
        parser.add_argument("--write-utt2num-frames", choices=["true"], help="it always is")
        arguments.add_compression(parser)
        super().add_arguments(parser)

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        kind, data = self.options_type.kind, DataDir(args.out)
        options = self.options_type.read(_config(args.options_file, kind))
        analyse = partial(_analyse, self.compute, options, _warped_options(data, options))
        work, seconds = partial(_encode, analyse, options.channel, args.compress), Table()

        def batches() -> Iterator[EncodedFeatures]:
            for batch, outcomes in workers.map(
                work, audio_tasks(recordings_of(data), workers), kind
            ):
                for key, outcome in outcomes:
                    if isinstance(outcome, Fault):
                        self.skipped.reasons[key] = outcome.reason
                    elif args.write_utt2dur:
                        seconds[key] = f"{outcome:.7g}"
                if batch:
                    yield batch
            self.skipped.settle(len(data.utt2spk))

        tables = write_features(output, self.stem(args, kind), batches(), options.describe())
        if args.write_utt2dur:
            tables["utt2dur"] = seconds
        for name, table in tables.items():
            output.write(name, format_keyed(table))
        output.write("frame_shift", f"{options.shift_samples / options.sample_frequency:g}\n")
        output.write(f"conf/{kind}.conf", options.format())
        output.supersede([*FEATURE_FILES, f"conf/{kind}.conf"])
        frames = sum(map(int, tables["utt2num_frames"].values()))
        return f"{frames} frames of {len(tables['feats.scp'])} utterances"


def _warped_options(data: DataDir, options: FrameOptions) -> dict[str, FrameOptions]:
    """By utterance, where the directory has VTLN factors, as Kaldi's make_mfcc.sh takes them."""
    name = next((name for name in ("spk2warp", "utt2warp") if data.has(name)), None)
    if name is None or not isinstance(options, MfccOptions):
        return {}
    warps = data.table(name)
    with concerning(data.path / name):
        warped = {
            w: replace(options, vtln_warp=parse_number(float, w)) for w in set(warps.values())
        }
    owners = data.utt2spk if name == "spk2warp" else {}
    return {key: warped[warps[owners.get(key, key)]] for key in data.utt2spk}


def _analyse(
    compute: Compute, usual: FrameOptions, own: Mapping[str, FrameOptions], key: str, audio: Audio
) -> tuple[Floats, float]:
    return compute(audio, own.get(key, usual), key), len(audio.samples) / audio.rate


def _encode(
    analyse: Callable[[str, Audio], tuple[Floats, float]],
    channel: int,
    compresses: bool,
    recordings: Sequence[RecordingSource],
) -> tuple[EncodedFeatures | None, list[tuple[str, float | Fault]]]:
    """With the seconds of each utterance, or its fault."""
    found = apply_to_audio(analyse, channel, recordings)
    matrices = {key: each[0] for key, each in found if not isinstance(each, Fault)}
    batch = encode_features(Utterances.stack(matrices), compresses) if matrices else None
    return batch, [(key, each if isinstance(each, Fault) else each[1]) for key, each in found]


class MakeMfcc(_FrontEnd):
    """Computes Kaldi-compatible MFCC features, and writes feats.scp.

    Example: steps/make_mfcc.sh --mfcc-config conf/mfcc.conf data/train exp/make_mfcc mfcc
    """

    options_type = MfccOptions
    compute = staticmethod(compute_mfcc)


class MakeLpcc(_FrontEnd):
    """Computes log energy and LPC cepstra, and writes feats.scp.

    Example: steps/make_lpcc.sh --lpcc-config conf/lpcc.conf data/enroll
    """

    options_type = LpccOptions
    compute = staticmethod(compute_lpcc)


class ComputeCmvnStats(_DataStep):
    """Computes each speaker's feature statistics, and writes cmvn.scp.

    Example: steps/compute_cmvn_stats.sh data/train
    """

    def run(self, args: Namespace, output: Output) -> str:
        data = DataDir(args.out)
        statistics = SpeakerStatistics(data.utt2spk)
        for batch in FeatureSource.open(data).batches():
            statistics.add(batch)
        table = statistics.write(output, self.stem(args, "cmvn"))
        output.write("cmvn.scp", format_keyed(table))
        return f"statistics of {len(table)} speakers"


class ComputeVadDecision(_DataStep, ParallelStep):
    """Marks speech frames by Kaldi's energy rule, and writes vad.scp.

    Example: steps/compute_vad_decision.sh --vad-config conf/vad.conf data/train
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_config_option(parser, "vad")
        super().add_arguments(parser)

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        data, options = DataDir(args.out), VadOptions.read(_config(args.options_file, "vad"))
        shards = workers.map(partial(_find_speech, options), FeatureSource.open(data).shards())
        silent = []

        def decisions() -> Iterator[tuple[str, Floats]]:
            for key, is_speech in itertools.chain.from_iterable(shards):
                if not is_speech.any():
                    silent.append(key)
                yield key, is_speech.astype(np.float32)

        stem = self.stem(args, "vad")
        output.write(
            "vad.scp", format_keyed(write_indexed_archive(output, stem, one_by_one(decisions())))
        )
        if len(silent) == len(data.utt2spk):
            raise InputError(f"{args.out}: no frame is speech; is column 0 the log energy?")
        if silent:
            log.warning("no speech in %s", listing(silent))
        return f"decisions for {len(data.utt2spk)} utterances"


def _find_speech(options: VadOptions, source: FeatureSource) -> list[tuple[str, Bools]]:
    return [(key, energy_vad(frames[:, 0], options)) for key, frames in source.iterate()]
