"""The command that aligns speech with its transcripts."""

from argparse import ArgumentParser, Namespace

from pyspk.acoustic.model_dir import ModelDir, write_alignments
from pyspk.acoustic.search import Aligner
from pyspk.cli import arguments
from pyspk.cli.command import Step, require_new_directory
from pyspk.errors import concerning
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import read_lang
from pyspk.output import Output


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
