"""Commands that train acoustic models."""

import logging
import tempfile
from abc import abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pyspk.acoustic.affine import FORMS
from pyspk.acoustic.alignable import alignable_part
from pyspk.acoustic.alignments import Alignments, align_source, read_alignments, write_alignments
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Aligner
from pyspk.acoustic.shard import Shard
from pyspk.acoustic.training import (
    Schedule,
    Trained,
    TrainingSet,
    train_monophones,
    train_triphones,
)
from pyspk.adaptation.adapt_dir import write_transforms
from pyspk.adaptation.conclusion import conclude
from pyspk.adaptation.feature_training import (
    DECORRELATIONS,
    Decorrelation,
    SpeakerTransforms,
    give_own_ica,
    with_lda,
)
from pyspk.cli import arguments
from pyspk.cli.chain_options import (
    add_normalisation_options,
    chosen_normalisation,
    new_chain,
    usual_normalisation,
)
from pyspk.cli.ica import read_ica_dir, warn_of_unused_alpha
from pyspk.cli.search_options import add_silence_boost
from pyspk.cli.step import SkippingStep, require_new_directory
from pyspk.errors import InputError, listing
from pyspk.features.chain import FeatureChain
from pyspk.features.cmvn import Normalisation
from pyspk.features.deltas import Deltas
from pyspk.features.provenance import read_description
from pyspk.features.splicing import Splice
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import Lang, Transcript, read_lang
from pyspk.kaldi.table import encode_matrix
from pyspk.output import Output
from pyspk.parallel import Workers

log = logging.getLogger(__name__)

LDA_DIM = 40
MOST_FRAMES_IN_MEMORY = 2_500_000  # at about 400 bytes each; with more, every pass reads them again


class _Training(SkippingStep):
    def add_training_options(self, parser: ArgumentParser, iterations: int, cmvn: str) -> None:
        parser.add_argument(
            "--num-iters", type=arguments.positive_count, default=iterations, help="each realigns"
        )
        add_silence_boost(parser)
        add_normalisation_options(parser, default=f"that of --ica-dir, else {cmvn}")
        parser.add_argument(
            "--ica-dir", type=arguments.directory, help="train on features transformed by its W_SI"
        )

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        lang = read_lang(args.lang)
        data = alignable_part(DataDir(args.data), lang, self.skipped)
        transcripts = lang.encode_transcripts(data.transcripts())
        chain = self.choose_chain(args, data)
        source = chain.open(data)
        alignments = self.first_alignments(args, data, lang, transcripts, workers)
        shards = (Shard(part, transcripts, alignments) for part in source.shards())
        schedule = Schedule(args.num_iters, args.gaussians, args.boost_silence)
        with tempfile.TemporaryDirectory(dir=output.scratch) as folder:
            files = Path(folder) if source.frames > MOST_FRAMES_IN_MEMORY else None
            speech = TrainingSet(lang, workers.hold(shards, files), chain)
            trained = self.train(args, speech, schedule)
            result = conclude(speech, trained, data.spk2utt)
        result.model_dir.write(output)
        output.write("final.occs", encode_matrix(result.occupancies))
        write_alignments(output, result.alignments)
        write_transforms(output, "trans.1", result.fmllr.items())
        mixtures, kind = trained.model.mixtures, "without ICA" if chain.w_si is None else "with ICA"
        return f"{mixtures.num_pdfs} pdfs, {len(mixtures.weights)} Gaussians, {kind}"

    def choose_chain(self, args: Namespace, data: DataDir) -> FeatureChain:
        if args.ica_dir is None:
            return new_chain(data, chosen_normalisation(args, self.inherited_normalisation(data)))
        chain, _ = read_ica_dir(args.ica_dir)
        if chosen_normalisation(args, chain.normalisation) != chain.normalisation:
            raise InputError(f"{args.ica_dir} was trained with another --cmvn-scope or --cmvn-opts")
        return replace(chain, projection=None, trained_on_w_smooth=False)

    def inherited_normalisation(self, data: DataDir) -> Normalisation:
        return usual_normalisation(data)

    def first_alignments(
        self,
        args: Namespace,
        data: DataDir,
        lang: Lang,
        transcripts: Mapping[str, Transcript],
        workers: Workers,
    ) -> Alignments | None:
        return None

    @abstractmethod
    def train(self, args: Namespace, speech: TrainingSet, schedule: Schedule) -> Trained: ...


def _add_delta_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--delta-opts",
        type=arguments.parsed_by(Deltas.parse),
        default=Deltas().kaldi_options(),
        help="those of add-deltas",
    )
    parser.add_argument(
        "--ica-alpha",
        type=arguments.fraction,
        default=0.0,
        help="above 0, use each training speaker's own W_smooth; 1 is W_SD",
    )


def _with_deltas(args: Namespace, speech: TrainingSet) -> TrainingSet:
    chain = replace(speech.chain, deltas=args.delta_opts, trained_on_w_smooth=args.ica_alpha > 0)
    if args.ica_alpha:
        if chain.w_si is None:
            raise InputError("--ica-alpha needs --ica-dir")
        warn_of_unused_alpha(speech.shards.total(partial(give_own_ica, chain.w_si, args.ica_alpha)))
    return replace(speech, chain=chain)


class TrainMono(_Training):
    """Trains monophone models from a flat start.

    Example: steps/train_mono.sh data/train data/lang exp/mono
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--totgauss",
            dest="gaussians",
            type=arguments.count,
            default=1000,
            help="Gaussians in all; 0 gives one a state",
        )
        self.add_training_options(
            parser, iterations=16, cmvn="speaker; nobody's, for centred features"
        )
        _add_delta_options(parser)
        arguments.add_directories(parser, "data", "lang", out="exp")

    def train(self, args: Namespace, speech: TrainingSet, schedule: Schedule) -> Trained:
        return train_monophones(_with_deltas(args, speech), schedule)


class _TriphoneTraining(_Training):
    iterations = 10
    aligned_by: ModelDir  # that of ali-dir

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_training_options(parser, self.iterations, cmvn="that of ali-dir")
        parser.add_argument("leaves", type=arguments.positive_count)
        parser.add_argument("gaussians", type=arguments.count)
        arguments.add_directories(parser, "data", "lang", "ali-dir", out="exp")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        require_new_directory(output, args.ali_dir)
        self.aligned_by = ModelDir.read(args.ali_dir)
        return super().share_out(args, output, workers)

    def inherited_normalisation(self, data: DataDir) -> Normalisation:
        return self.aligned_by.chain.normalisation

    def first_alignments(
        self,
        args: Namespace,
        data: DataDir,
        lang: Lang,
        transcripts: Mapping[str, Transcript],
        workers: Workers,
    ) -> Alignments:
        """Kaldi leaves out what its beam loses, so a few may have to be made here."""
        aligner = Aligner(self.aligned_by.compiler(lang), args.boost_silence)
        found = read_alignments(args.ali_dir, self.aligned_by.model.transitions)
        if not (missing := [key for key in data.utt2spk if key not in found]):
            return found
        if 2 * len(missing) > len(data.utt2spk):
            raise InputError(f"{args.ali_dir} has no alignment of {listing(missing)}")
        log.info("aligning what %s lacks: %s", args.ali_dir, listing(missing))
        source = self.aligned_by.open(data).subset(missing)
        return {**found, **align_source(aligner, self.aligned_by, source, transcripts, workers)}


class TrainDeltas(_TriphoneTraining):
    """Trains tree-tied triphone models, starting from an alignment.

    `leaves` is the most tied states to make, and `gaussians` the most Gaussians in all; 0 gives
    one a state. The model uses ICA only if --ica-dir is given, whatever made the alignment.

    Example: steps/train_deltas.sh --ica-dir exp/ica 600 0 data/train data/lang exp/mono_ali exp/tri
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        _add_delta_options(parser)

    def train(self, args: Namespace, speech: TrainingSet, schedule: Schedule) -> Trained:
        transitions = self.aligned_by.model.transitions
        return train_triphones(_with_deltas(args, speech), transitions, args.leaves, schedule)


class TrainLdaMllt(_TriphoneTraining):
    """Trains triphone models on spliced frames, projected by LDA and decorrelated by MLLT or ICA.

    final.mat holds the whole transform. The arguments are those of train_deltas.sh.

    Example: steps/train_lda_mllt.sh 600 2000 data/train data/lang exp/tri1_ali exp/tri2
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--splice-opts",
            type=arguments.parsed_by(Splice.parse),
            default=Splice(6, 6).kaldi_options(),
            help="the neighbours that join each frame",
        )
        parser.add_argument(
            "--dim",
            type=arguments.positive_count,
            help=f"of the projected features (default: {LDA_DIM}, if spliced frames have so many)",
        )
        parser.add_argument(
            "--decorrelation", choices=DECORRELATIONS, default="mllt", help="what follows LDA"
        )

    def train(self, args: Namespace, speech: TrainingSet, schedule: Schedule) -> Trained:
        splice, transitions = args.splice_opts, self.aligned_by.model.transitions
        if args.dim and args.dim > (size := splice.width * speech.chain.dim):
            raise InputError(f"--dim is {args.dim}, but spliced frames have only {size} dimensions")
        speech, frames = with_lda(speech, transitions, splice, args.dim or LDA_DIM)
        rotation = (
            None if args.decorrelation == "none" else Decorrelation(args.decorrelation, frames)
        )
        return train_triphones(speech, transitions, args.leaves, schedule, rotation)


class TrainSat(_TriphoneTraining):
    """Trains triphone models speaker-adaptively: each speaker is seen through their own fMLLR.

    The features are those of ali-dir's model, with its ICA and its LDA or deltas. final.alimdl
    is for speakers without a transform, and trans.1 has those of the training speakers.

    Example: steps/train_sat.sh 600 2000 data/train data/lang exp/tri2_ali exp/tri3
    """

    iterations = 20

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--fmllr-update-type", choices=FORMS, default="full", help="the form of the transforms"
        )

    def choose_chain(self, args: Namespace, data: DataDir) -> FeatureChain:
        chain = self.aligned_by.chain
        asked = read_ica_dir(args.ica_dir)[0] if args.ica_dir else chain
        same_ica = np.array_equal(np.asarray(asked.w_si), np.asarray(chain.w_si))
        if not same_ica or chosen_normalisation(args, chain.normalisation) != chain.normalisation:
            raise InputError(
                f"SAT keeps the features of {args.ali_dir}; give --ica-dir and the CMVN options "
                "to the step that trains its model"
            )
        self.aligned_by.open(data)  # which checks the features also against a model of Kaldi's
        source = read_description(data) if chain.source is None else chain.source
        return replace(chain, source=source, trained_on_w_smooth=False)

    def train(self, args: Namespace, speech: TrainingSet, schedule: Schedule) -> Trained:
        model, sat = self.aligned_by.model, SpeakerTransforms(args.fmllr_update_type)
        speech.shards.total(partial(sat.gather, model, speech.chain))
        return train_triphones(speech, model.transitions, args.leaves, schedule, sat)
