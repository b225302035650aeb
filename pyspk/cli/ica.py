"""Commands that learn and apply ICA transforms."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from pyspk.adaptation.adapt_dir import ICA_ARCHIVE, write_transforms
from pyspk.adaptation.ica import (
    SOLVERS,
    TOLERANCE,
    TRACE_FILE,
    Trace,
    back_to_cepstra,
    learn_w_si,
    learn_w_smooth,
)
from pyspk.arrays import Floats, Utterances
from pyspk.cli import arguments
from pyspk.cli.chain_options import (
    add_normalisation_options,
    chosen_normalisation,
    new_chain,
    usual_normalisation,
)
from pyspk.cli.step import ParallelStep, require_new_directory
from pyspk.errors import InputError, concerning, listing
from pyspk.features.chain import FeatureChain
from pyspk.features.chain_files import read_chain, write_chain
from pyspk.features.provenance import read_description
from pyspk.features.source import FeatureSource
from pyspk.features.store import derive
from pyspk.kaldi.data_dir import DataDir
from pyspk.output import Output, digest
from pyspk.parallel import Workers

log = logging.getLogger(__name__)

MOST_FRAMES = 4_000_000  # eleven hours, which settle each entry of the gradient to 0.0005


class TrainIca(ParallelStep):
    """Learns the speaker-independent ICA transform W_SI, and writes ica.mat.

    The matrix has the size of the static features, and leaves log energy (column 0) alone.

    Example: steps/train_ica.sh data/train exp/ica
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_normalisation_options(parser, default="speaker; nobody's, for centred features")
        parser.add_argument(
            "--tolerance",
            type=arguments.positive,
            default=TOLERANCE,
            help="stop when no entry of the relative gradient is larger",
        )
        parser.add_argument(
            "--solver",
            choices=SOLVERS,
            default=SOLVERS[0],
            help="the published rule is the natural gradient; both have the same fixed points",
        )
        arguments.add_directories(parser, "data", out="ica-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        data = DataDir(args.data)
        chain = new_chain(data, chosen_normalisation(args, usual_normalisation(data)))
        work = partial(_learn_w_si, args.tolerance, args.solver)
        w_si, trace = workers.run(work, chain.open(data))
        output.write(TRACE_FILE, "".join(f"{step} {residual:.3g}\n" for step, residual in trace))
        write_chain(output, replace(chain, w_si=w_si))
        return f"W_SI for {chain.dim - 1} cepstra"


class ApplyIca(ParallelStep):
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
        arguments.add_switch(
            parser,
            "--back-to-cepstra",
            "apply inv(W_SI) W_smooth and undo the normalisation, for a model trained without ICA",
        )
        arguments.add_directories(parser, "data", "ica-dir", out="out-data")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        require_new_directory(output, args.data)
        data, (chain, w_si) = DataDir(args.data), read_ica_dir(args.ica_dir)
        work = partial(_transform_speaker, w_si, args.alpha, args.back_to_cepstra)
        results = workers.map(work, chain.open(data).speakers(), "transforming")
        matrices, with_too_little = {}, []

        def transformed() -> Iterator[tuple[str, Floats]]:
            for name, (features, matrix, is_w_si) in zip(data.spk2utt, results, strict=True):
                matrices[name] = matrix
                if args.alpha and is_w_si:
                    with_too_little.append(name)
                yield from features.items()

        description = dict(read_description(data))
        if not args.back_to_cepstra:
            description["ica"] = f"the matrix {digest(w_si.tobytes())}"
        derive(output, data, transformed(), description).write(output)
        write_transforms(output, ICA_ARCHIVE, matrices.items())
        warn_of_unused_alpha(with_too_little)
        return f"{len(matrices)} speakers at alpha {args.alpha:g}"


def read_ica_dir(directory: Path) -> tuple[FeatureChain, Floats]:
    chain = read_chain(directory)
    if chain.w_si is None:
        raise InputError(f"{directory} has no ICA transform; steps/train_ica.sh makes one")
    return chain, chain.w_si


def _learn_w_si(tolerance: float, solver: str, source: FeatureSource) -> tuple[Floats, Trace]:
    frames, trace = source.sample(MOST_FRAMES).read().frames, Trace()
    with concerning(source.origin):
        return learn_w_si(frames, tolerance, solver, trace), trace


def _transform_speaker(
    w_si: Floats, alpha: float, goes_back: bool, source: FeatureSource
) -> tuple[Utterances, Floats, bool]:
    """The features, their matrix, and whether W_smooth is only W_SI."""
    statics = source.read()
    w_smooth = learn_w_smooth(statics.frames, w_si, alpha)
    matrix = back_to_cepstra(w_si, w_smooth) if goes_back else w_smooth
    features = statics.with_frames(statics.frames @ matrix.T)
    return source.unnormalised(features) if goes_back else features, matrix, w_smooth is w_si


def warn_of_unused_alpha(speakers: list[str]) -> None:
    if speakers:
        log.warning("too little speech for W_SD, so alpha is 0 for %s", listing(speakers))
