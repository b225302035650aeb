"""Commands that train acoustic models."""

from abc import abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyspk.acoustic.affine import FORMS
from pyspk.acoustic.lda import learn_lda
from pyspk.acoustic.model_dir import ModelDir, read_alignments, write_alignments
from pyspk.acoustic.training import (
    Schedule,
    Trained,
    TrainingSet,
    retrain_on,
    train_monophones,
    train_triphones,
)
from pyspk.adaptation.adapt_dir import write_transforms
from pyspk.adaptation.feature_training import DECORRELATIONS, Decorrelation, SpeakerTransforms
from pyspk.adaptation.fmllr import learn_spread
from pyspk.arrays import Floats, Ints, Utterances
from pyspk.cli import arguments
from pyspk.cli.chain_options import (
    add_normalisation_options,
    add_splice_option,
    chosen_normalisation,
    new_chain,
    usual_normalisation,
)
from pyspk.cli.command import Step, require_new_directory
from pyspk.cli.ica import read_ica_dir, transform_by_speaker
from pyspk.errors import InputError, concerning
from pyspk.features.chain import FeatureChain
from pyspk.features.cmvn import Normalisation
from pyspk.features.splicing import Projection
from pyspk.features.store import speaker_indices
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import Lang, Transcript, read_lang
from pyspk.output import Output

LDA_DIM = 40


@dataclass(frozen=True)
class _Inputs:
    data: DataDir
    lang: Lang
    transcripts: Sequence[Transcript]
    chain: FeatureChain
    statics: Utterances
    speakers: Sequence[Ints]  # the rows of each

    def training_set(self, features: Utterances) -> TrainingSet:
        return TrainingSet(self.lang, features, self.transcripts)


@dataclass(frozen=True)
class _Outcome:
    trained: Trained
    chain: FeatureChain
    fmllr: Sequence[Floats | None] = ()  # of each speaker


class _Training(Step):
    def add_training_options(self, parser: ArgumentParser, iterations: int, cmvn: str) -> None:
        parser.add_argument(
            "--num-iters", type=arguments.positive_count, default=iterations, help="each realigns"
        )
        add_normalisation_options(parser, default=f"that of --ica-dir, else {cmvn}")
        parser.add_argument(
            "--ica-dir", type=arguments.directory, help="train on features transformed by its W_SI"
        )
        arguments.add_job_options(parser)

    def inherited_normalisation(self, args: Namespace) -> Normalisation:
        return usual_normalisation(args.data)

    @abstractmethod
    def train(self, args: Namespace, inputs: _Inputs, schedule: Schedule) -> _Outcome: ...

    def run(self, args: Namespace, output: Output) -> str:
        data, lang = DataDir(args.data), read_lang(args.lang)
        transcripts = lang.encode_transcripts(data.transcripts())
        chain, statics = self.choose_chain(args, data)
        speakers = [statics.rows(indices) for indices in speaker_indices(data, statics).values()]
        schedule = Schedule(args.num_iters, args.gaussians, args.nj)
        with concerning(args.data):
            inputs = _Inputs(data, lang, transcripts, chain, statics, speakers)
            outcome = self.train(args, inputs, schedule)
        trained, chain = outcome.trained, outcome.chain
        frames, mixtures = chain.finish(statics).frames, trained.model.mixtures
        is_speaker_adaptive = outcome.fmllr or chain.trained_on_w_smooth
        twin = retrain_on(trained, frames, args.nj) if is_speaker_adaptive else None
        fmllr = outcome.fmllr or [None] * len(speakers)
        spread = learn_spread(mixtures, frames, trained.pdfs, speakers, fmllr, args.nj)
        ModelDir(trained.model, trained.tree, chain, lang.phones, twin, spread).write(output)
        write_alignments(output, statics, trained.alignment)
        write_transforms(output, "trans.1", zip(data.spk2utt, fmllr, strict=True))
        kind = "without ICA" if chain.w_si is None else "with ICA"
        return f"{mixtures.num_pdfs} pdfs, {len(mixtures.weights)} Gaussians, {kind}"

    def choose_chain(self, args: Namespace, data: DataDir) -> tuple[FeatureChain, Utterances]:
        if args.ica_dir is None:
            return new_chain(data, chosen_normalisation(args, self.inherited_normalisation(args)))
        chain, _ = read_ica_dir(args.ica_dir)
        if chosen_normalisation(args, chain.normalisation) != chain.normalisation:
            raise InputError(f"{args.ica_dir} was trained with another --cmvn-scope or --cmvn-opts")
        return replace(chain, projection=None, trained_on_w_smooth=False), chain.read_statics(data)


def _add_ica_alpha(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ica-alpha",
        type=arguments.fraction,
        default=0.0,
        help="above 0, use each training speaker's own W_smooth; 1 is W_SD",
    )


def _with_deltas(inputs: _Inputs, alpha: float) -> TrainingSet:
    chain = inputs.chain
    if not alpha:
        return inputs.training_set(chain.finish(inputs.statics))
    if chain.w_si is None:
        raise InputError("--ica-alpha needs --ica-dir")
    unmixed, _ = transform_by_speaker(inputs.data, inputs.statics, chain.w_si, alpha)
    return inputs.training_set(replace(chain, w_si=None).finish(unmixed))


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
            parser, iterations=16, cmvn="speaker; nobody's, after apply_vts.sh"
        )
        _add_ica_alpha(parser)
        arguments.add_directories(parser, "data", "lang", out="exp")

    def train(self, args: Namespace, inputs: _Inputs, schedule: Schedule) -> _Outcome:
        trained = train_monophones(_with_deltas(inputs, args.ica_alpha), schedule)
        return _Outcome(trained, replace(inputs.chain, trained_on_w_smooth=args.ica_alpha > 0))


class _TriphoneTraining(_Training):
    iterations = 10

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_training_options(parser, self.iterations, cmvn="that of ali-dir")
        parser.add_argument("leaves", type=arguments.positive_count)
        parser.add_argument("gaussians", type=arguments.count)
        arguments.add_directories(parser, "data", "lang", "ali-dir", out="exp")

    def run(self, args: Namespace, output: Output) -> str:
        require_new_directory(output, args.ali_dir)
        return super().run(args, output)

    def inherited_normalisation(self, args: Namespace) -> Normalisation:
        return FeatureChain.read(args.ali_dir).normalisation

    @staticmethod
    def read_ali_dir(args: Namespace, inputs: _Inputs) -> tuple[ModelDir, Ints]:
        aligned_by = ModelDir.read(args.ali_dir)
        aligned_by.check_phones(inputs.lang)
        return aligned_by, read_alignments(args.ali_dir, aligned_by.model, inputs.statics)


class TrainDeltas(_TriphoneTraining):
    """Trains tree-tied triphone models, starting from an alignment.

    `leaves` is the most tied states to make, and `gaussians` the most Gaussians in all; 0 gives
    one a state. The model uses ICA only if --ica-dir is given, whatever made the alignment.

    Example: steps/train_deltas.sh --ica-dir exp/ica 600 0 data/train data/lang exp/mono_ali exp/tri
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        _add_ica_alpha(parser)

    def train(self, args: Namespace, inputs: _Inputs, schedule: Schedule) -> _Outcome:
        aligned_by, alignment = self.read_ali_dir(args, inputs)
        data, transitions = _with_deltas(inputs, args.ica_alpha), aligned_by.model.transitions
        trained = train_triphones(data, transitions, alignment, args.leaves, schedule)
        return _Outcome(trained, replace(inputs.chain, trained_on_w_smooth=args.ica_alpha > 0))


class TrainLdaMllt(_TriphoneTraining):
    """Trains triphone models on spliced frames, projected by LDA and decorrelated by MLLT or ICA.

    final.mat holds the whole transform. The arguments are those of train_deltas.sh.

    Example: steps/train_lda_mllt.sh 600 2000 data/train data/lang exp/tri1_ali exp/tri2
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add_splice_option(parser)
        parser.add_argument(
            "--dim",
            type=arguments.positive_count,
            help=f"of the projected features (default: {LDA_DIM}, if spliced frames have so many)",
        )
        parser.add_argument(
            "--decorrelation", choices=DECORRELATIONS, default="mllt", help="what follows LDA"
        )

    def train(self, args: Namespace, inputs: _Inputs, schedule: Schedule) -> _Outcome:
        aligned_by, alignment = self.read_ali_dir(args, inputs)
        splice, transitions = args.splice_opts, aligned_by.model.transitions
        if args.dim and args.dim > (size := splice.width * inputs.chain.dim):
            raise InputError(f"--dim is {args.dim}, but spliced frames have only {size} dimensions")
        unmixed = inputs.chain.unmix(inputs.statics)
        lda = learn_lda(unmixed, splice, transitions.pdf[alignment], args.dim or LDA_DIM)
        data = inputs.training_set(Projection(splice, lda).apply(unmixed))
        rotation = Decorrelation(data.utterances.frames, args.decorrelation)
        trained = train_triphones(
            data, transitions, alignment, args.leaves, schedule, rotation.refine
        )
        projection = Projection(splice, rotation.matrix @ lda)
        return _Outcome(trained, replace(inputs.chain, projection=projection))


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

    def choose_chain(self, args: Namespace, data: DataDir) -> tuple[FeatureChain, Utterances]:
        chain = FeatureChain.read(args.ali_dir)
        asked = read_ica_dir(args.ica_dir)[0] if args.ica_dir else chain
        same_ica = np.array_equal(np.asarray(asked.w_si), np.asarray(chain.w_si))
        if not same_ica or chosen_normalisation(args, chain.normalisation) != chain.normalisation:
            raise InputError(
                f"SAT keeps the features of {args.ali_dir}; give --ica-dir and the CMVN options "
                "to the step that trains its model"
            )
        return chain, chain.read_statics(data)

    def train(self, args: Namespace, inputs: _Inputs, schedule: Schedule) -> _Outcome:
        aligned_by, alignment = self.read_ali_dir(args, inputs)
        features, model = inputs.chain.finish(inputs.statics), aligned_by.model
        sat = SpeakerTransforms(features.frames, inputs.speakers, args.fmllr_update_type, args.nj)
        _, adapted = sat.refine(model.mixtures, features.frames, model.transitions.pdf[alignment])
        data = inputs.training_set(features.with_frames(adapted))
        trained = train_triphones(
            data, model.transitions, alignment, args.leaves, schedule, sat.refine
        )
        return _Outcome(trained, replace(inputs.chain, trained_on_w_smooth=False), sat.transforms)
