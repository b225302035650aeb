"""Commands that train acoustic models and align with them."""

from abc import abstractmethod
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from pyspk.acoustic.model_dir import ModelDir, read_alignments, write_alignments
from pyspk.acoustic.search import Aligner
from pyspk.acoustic.training import (
    Schedule,
    Trained,
    TrainingSet,
    retrain_on,
    train_monophones,
    train_triphones,
)
from pyspk.arrays import Utterances
from pyspk.cli import arguments
from pyspk.cli.chain_options import add_normalisation_options, chosen_normalisation, new_chain
from pyspk.cli.command import Step, require_new_directory
from pyspk.cli.ica import read_ica_dir, transform_by_speaker
from pyspk.errors import InputError, concerning
from pyspk.features.chain import FeatureChain
from pyspk.features.cmvn import Normalisation
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import read_lang
from pyspk.output import Output


class _Training(Step):
    def add_training_options(self, parser: ArgumentParser, iterations: int, cmvn: str) -> None:
        parser.add_argument(
            "--num-iters", type=arguments.positive_count, default=iterations, help="each realigns"
        )
        add_normalisation_options(parser, default=f"that of --ica-dir, else {cmvn}")
        parser.add_argument(
            "--ica-dir", type=arguments.directory, help="train on features transformed by its W_SI"
        )
        parser.add_argument(
            "--ica-alpha",
            type=arguments.fraction,
            default=0.0,
            help="above 0, use each training speaker's own W_smooth; 1 is W_SD",
        )
        arguments.add_job_options(parser)

    def inherited_normalisation(self, args: Namespace) -> Normalisation | None:
        return None

    @abstractmethod
    def train(self, args: Namespace, data: TrainingSet, schedule: Schedule) -> Trained: ...

    def run(self, args: Namespace, output: Output) -> str:
        data, lang = DataDir(args.data), read_lang(args.lang)
        transcripts = lang.encode_transcripts(data.transcripts())
        chain, statics = self._chain(args, data)
        if args.ica_alpha and chain.w_si is not None:
            transformed, _ = transform_by_speaker(data, statics, chain.w_si, args.ica_alpha)
            features = replace(chain, w_si=None).finish(transformed)
        else:
            features = chain.finish(statics)
        schedule = Schedule(args.num_iters, args.gaussians, args.nj)
        with concerning(args.data):
            trained = self.train(args, TrainingSet(lang, features, transcripts), schedule)
        twin = (
            retrain_on(trained, chain.finish(statics).frames, args.nj) if args.ica_alpha else None
        )
        ModelDir(trained.model, trained.tree, chain, lang.phones, twin).write(output)
        write_alignments(output, features, trained.alignment)
        mixtures = trained.model.mixtures
        kind = "without ICA" if chain.w_si is None else f"with ICA at alpha {args.ica_alpha:g}"
        return f"{mixtures.num_pdfs} pdfs, {len(mixtures.weights)} Gaussians, {kind}"

    def _chain(self, args: Namespace, data: DataDir) -> tuple[FeatureChain, Utterances]:
        if args.ica_dir is None:
            if args.ica_alpha:
                raise InputError("--ica-alpha needs --ica-dir")
            return new_chain(data, chosen_normalisation(args, self.inherited_normalisation(args)))
        chain, _ = read_ica_dir(args.ica_dir)
        if chosen_normalisation(args, chain.normalisation) != chain.normalisation:
            raise InputError(f"{args.ica_dir} was trained with another --cmvn-scope or --cmvn-opts")
        return chain, chain.read_statics(data)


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
        self.add_training_options(parser, iterations=16, cmvn="speaker")
        arguments.add_directories(parser, "data", "lang", out="exp")

    def train(self, args: Namespace, data: TrainingSet, schedule: Schedule) -> Trained:
        return train_monophones(data, schedule)


class TrainDeltas(_Training):
    """Trains tree-tied triphone models, starting from an alignment.

    `leaves` is the most tied states to make, and `gaussians` the most Gaussians in all; 0 gives
    one a state. The model uses ICA only if --ica-dir is given, whatever made the alignment.

    Example: steps/train_deltas.sh --ica-dir exp/ica 600 0 data/train data/lang exp/mono_ali exp/tri
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.add_training_options(parser, iterations=10, cmvn="that of ali-dir")
        parser.add_argument("leaves", type=arguments.positive_count)
        parser.add_argument("gaussians", type=arguments.count)
        arguments.add_directories(parser, "data", "lang", "ali-dir", out="exp")

    def run(self, args: Namespace, output: Output) -> str:
        require_new_directory(output, args.ali_dir)
        return super().run(args, output)

    def inherited_normalisation(self, args: Namespace) -> Normalisation:
        return FeatureChain.read(args.ali_dir).normalisation

    def train(self, args: Namespace, data: TrainingSet, schedule: Schedule) -> Trained:
        aligned_by = ModelDir.read(args.ali_dir)
        aligned_by.check_phones(data.lang)
        alignment = read_alignments(args.ali_dir, aligned_by.model, data.utterances)
        return train_triphones(data, aligned_by.model.transitions, alignment, args.leaves, schedule)


class AlignSi(Step):
    """Aligns speech with its transcripts, and writes ali.1.gz beside a copy of the model.

    Example: steps/align_si.sh data/train data/lang exp/mono exp/mono_ali
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "data", "lang", "model-dir", out="ali-dir")

    def run(self, args: Namespace, output: Output) -> str:
        require_new_directory(output, args.model_dir)
        data, lang, model_dir = (
            DataDir(args.data),
            read_lang(args.lang),
            ModelDir.read(args.model_dir),
        )
        transcripts = lang.encode_transcripts(data.transcripts())
        features = model_dir.chain.finish(model_dir.chain.read_statics(data))
        aligner = Aligner(model_dir.compiler(lang))
        with concerning(args.data):
            alignment = aligner.align(model_dir.unadapted, features, transcripts, args.nj)
        model_dir.write(output)
        write_alignments(output, features, alignment)
        return f"aligned {len(features)} utterances"
