"""The command that aligns speech with its transcripts."""

from argparse import ArgumentParser, Namespace

from pyspk.acoustic.alignable import alignable_part
from pyspk.acoustic.alignments import align_source, write_alignments
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Aligner
from pyspk.cli import arguments
from pyspk.cli.search_options import add_silence_boost
from pyspk.cli.step import SkippingStep, require_new_directory
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.lang import read_lang
from pyspk.output import Output, is_present, read_bytes
from pyspk.parallel import Workers


class AlignSi(SkippingStep):
    """Aligns speech with its transcripts, and writes ali.1.gz beside a copy of the model.

    Example: steps/align_si.sh data/train data/lang exp/mono exp/mono_ali
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_silence_boost(parser)
        arguments.add_switch(parser, "--use-graphs", "Kaldi's shortcut, which changes no result")
        arguments.add_directories(parser, "data", "lang", "model-dir", out="ali-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        require_new_directory(output, args.model_dir)
        lang = read_lang(args.lang)
        data = alignable_part(DataDir(args.data), lang, self.skipped)
        model_dir = ModelDir.read(args.model_dir)
        transcripts = lang.encode_transcripts(data.transcripts())
        aligner = Aligner(model_dir.compiler(lang), args.boost_silence)
        alignments = align_source(aligner, model_dir, model_dir.open(data), transcripts, workers)
        model_dir.write(output)
        if is_present(occupancies := args.model_dir / "final.occs"):
            output.write(occupancies.name, read_bytes(occupancies))
        write_alignments(output, alignments)
        return f"aligned {len(alignments)} utterances"
