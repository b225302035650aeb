"""Commands that add features, or tables computed from them, to a data directory."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pyspk.arrays import Floats
from pyspk.cli import arguments
from pyspk.cli.command import Step
from pyspk.errors import InputError, listing
from pyspk.features.audio import Audio, map_audio
from pyspk.features.endpoints import energy_vad
from pyspk.features.lpcc import LpccOptions, compute_lpcc
from pyspk.features.mfcc import MfccOptions, compute_mfcc
from pyspk.features.options import FrameOptions, VadOptions
from pyspk.features.store import iterate_features, write_cmvn, write_features
from pyspk.kaldi.data_dir import FEATURE_FILES, FEATURE_RECORD, DataDir
from pyspk.kaldi.table import write_indexed_archive
from pyspk.kaldi.text import format_keyed
from pyspk.output import Output, is_present
from pyspk.records import format_record

log = logging.getLogger(__name__)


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
        dest="config",
        type=Path,
        help=f"a file of --name=value lines (default: conf/{kind}.conf, if there is one)",
    )


class _FrontEnd(_DataStep):
    options_type: type[FrameOptions]
    compute: Callable[[Audio, Any, str], Floats]

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_config_option(parser, self.options_type.kind)
        arguments.add_job_options(parser)
        super().add_arguments(parser)

    def run(self, args: Namespace, output: Output) -> str:
        kind, data = self.options_type.kind, DataDir(args.out)
        options = self.options_type.read(_config(args.config, kind))
        entries = map_audio(
            lambda key, audio: self.compute(audio, options, key),
            data,
            kind,
            args.nj,
            options.channel,
        )
        stem = self.stem(args, kind)
        tables = write_features(output, stem, entries)
        for name, table in tables.items():
            output.write(name, format_keyed(table))
        output.write(FEATURE_RECORD, format_record(options.describe()))
        output.write("frame_shift", f"{options.shift_samples / options.sample_frequency:g}\n")
        output.write(f"conf/{kind}.conf", options.format())
        output.supersede([*FEATURE_FILES, f"conf/{kind}.conf"])
        frames = sum(map(int, tables["utt2num_frames"].values()))
        return f"{frames} frames of {len(data.utt2spk)} utterances"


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
        stem = self.stem(args, "cmvn")
        table = write_cmvn(output, stem, data, iterate_features(data))
        output.write("cmvn.scp", format_keyed(table))
        return f"statistics of {len(table)} speakers"


class ComputeVadDecision(_DataStep):
    """Marks speech frames by Kaldi's energy rule, and writes vad.scp.

    Example: steps/compute_vad_decision.sh --vad-config conf/vad.conf data/train
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        _add_config_option(parser, "vad")
        arguments.add_job_options(parser)
        super().add_arguments(parser)

    def run(self, args: Namespace, output: Output) -> str:
        data, options = DataDir(args.out), VadOptions.read(_config(args.config, "vad"))
        silent = []

        def decisions() -> Iterator[tuple[str, Floats]]:
            for key, frames in iterate_features(data):
                is_speech = energy_vad(frames[:, 0], options)
                if not is_speech.any():
                    silent.append(key)
                yield key, is_speech.astype(np.float32)

        stem = self.stem(args, "vad")
        output.write("vad.scp", format_keyed(write_indexed_archive(output, stem, decisions())))
        if len(silent) == len(data.utt2spk):
            raise InputError(f"{args.out}: no frame is speech; is column 0 the log energy?")
        if silent:
            log.warning("no speech in %s", listing(silent))
        return f"decisions for {len(data.utt2spk)} utterances"
