"""Commands that learn and apply ICA transforms."""

import logging
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from pyspk.adaptation.adapt_dir import ICA_ARCHIVE, write_transforms
from pyspk.adaptation.ica import TOLERANCE, learn_w_si, learn_w_smooth
from pyspk.arrays import Floats, Utterances
from pyspk.cli import arguments
from pyspk.cli.chain_options import (
    add_normalisation_options,
    chosen_normalisation,
    new_chain,
    usual_normalisation,
)
from pyspk.cli.command import Step, require_new_directory
from pyspk.errors import InputError, concerning, listing
from pyspk.features.chain import FeatureChain
from pyspk.features.store import speaker_indices, write_derived
from pyspk.kaldi.data_dir import DataDir
from pyspk.output import Output, digest

log = logging.getLogger(__name__)


class TrainIca(Step):
    """Learns the speaker-independent ICA transform W_SI, and writes ica.mat.

    The matrix has the size of the static features, and leaves log energy (column 0) alone.

    Example: steps/train_ica.sh data/train exp/ica
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_normalisation_options(parser, default="speaker; nobody's, after apply_vts.sh")
        parser.add_argument(
            "--tolerance",
            type=arguments.positive,
            default=TOLERANCE,
            help="stop when no entry of the relative gradient is larger",
        )
        arguments.add_directories(parser, "data", out="ica-dir")

    def run(self, args: Namespace, output: Output) -> str:
        chain, statics = new_chain(
            DataDir(args.data), chosen_normalisation(args, usual_normalisation(args.data))
        )
        with concerning(args.data):
            replace(chain, w_si=learn_w_si(statics.frames, args.tolerance)).write(output)
        return f"W_SI for {chain.dim - 1} cepstra"


class ApplyIca(Step):
    """Writes a data directory of normalised features, transformed by each speaker's W_smooth.

    W_smooth = (1 - alpha) W_SI + alpha W_SD, where W_SD is learned on the speaker's utterances in
    `data`. The matrices go to ica.ark. This is for tools that cannot apply them themselves: our
    training steps take --ica-dir instead.

    Example: steps/apply_ica.sh --alpha 0.25 data/test exp/ica data/test_ica
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--alpha", type=arguments.fraction, default=0.25, help="0 is W_SI, 1 is W_SD"
        )
        arguments.add_directories(parser, "data", "ica-dir", out="out-data")

    def run(self, args: Namespace, output: Output) -> str:
        require_new_directory(output, args.data)
        data, (chain, w_si) = DataDir(args.data), read_ica_dir(args.ica_dir)
        features, matrices = transform_by_speaker(data, chain.read_statics(data), w_si, args.alpha)
        write_transforms(output, ICA_ARCHIVE, matrices.items())
        applied = f"the matrix {digest(w_si.tobytes())}"
        write_derived(output, data, dict(features.items()), {**chain.source, "ica": applied})
        return f"{len(matrices)} speakers at alpha {args.alpha:g}"


def read_ica_dir(directory: Path) -> tuple[FeatureChain, Floats]:
    chain = FeatureChain.read(directory)
    if chain.w_si is None:
        raise InputError(f"{directory} has no ICA transform; steps/train_ica.sh makes one")
    return chain, chain.w_si


def transform_by_speaker(
    data: DataDir, statics: Utterances, w_si: Floats, alpha: float
) -> tuple[Utterances, dict[str, Floats]]:
    """The statics through each speaker's own W_smooth, and those matrices."""
    frames, matrices = np.empty_like(statics.frames), {}
    for speaker, indices in speaker_indices(data, statics).items():
        rows = statics.rows(indices)
        matrices[speaker] = learn_w_smooth(statics.frames[rows], w_si, alpha)
        frames[rows] = statics.frames[rows] @ matrices[speaker].T
    warn_of_unused_alpha([name for name in matrices if alpha and matrices[name] is w_si])
    return statics.with_frames(frames), matrices


def warn_of_unused_alpha(speakers: list[str]) -> None:
    if speakers:
        log.warning("too little speech for W_SD, so alpha is 0 for %s", listing(speakers))
