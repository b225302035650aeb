"""The command that recognises speech."""

import logging
from argparse import ArgumentParser, Namespace

from pyspk.acoustic.model_dir import ModelDir, read_graph
from pyspk.acoustic.search import ACOUSTIC_SCALE, decode
from pyspk.adaptation.adapt_dir import read_speakers
from pyspk.cli import arguments
from pyspk.cli.command import Step
from pyspk.errors import listing
from pyspk.evaluation.wer import word_errors
from pyspk.features.store import speaker_indices
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_transcripts
from pyspk.output import Output
from pyspk.parallel import progress, thread_map

log = logging.getLogger(__name__)


class Decode(Step):
    """Recognises a data directory, and writes hyp.txt and, if there are transcripts, wer.

    The model is the one in the parent of decode-dir. The graph is ours or Kaldi's.

    Example: steps/decode.sh --adapt-dir exp/tri/adapt exp/tri/graph data/test exp/tri/decode
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--adapt-dir", type=arguments.directory, help="from steps/adapt.sh")
        parser.add_argument(
            "--acwt", type=arguments.positive, default=ACOUSTIC_SCALE, help="the acoustic scale"
        )
        parser.add_argument("--beam", type=arguments.positive, default=16.0, help="the search beam")
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "graph-dir", "data", out="decode-dir")

    def run(self, args: Namespace, output: Output) -> str:
        data, model_dir = DataDir(args.data), ModelDir.read(output.directory.parent)
        graph, words = read_graph(args.graph_dir, model_dir)
        references = data.transcripts() if data.has("text") else None
        speakers = read_speakers(args.adapt_dir, model_dir) if args.adapt_dir else {}
        if args.adapt_dir and (unadapted := sorted(data.spk2utt.keys() - speakers.keys())):
            log.warning(
                "%s has nothing for %s: decoding unadapted", args.adapt_dir, listing(unadapted)
            )
        statics = model_dir.chain.read_statics(data)
        groups = speaker_indices(data, statics)

        def decode_speaker(name: str) -> dict[str, list[int] | None]:
            w_smooth, mixtures = None, model_dir.unadapted.mixtures
            if speaker := speakers.get(name):
                w_smooth, mixtures = speaker.w_smooth, speaker.mixtures(model_dir.model.mixtures)
            features = model_dir.chain.finish(statics.select(groups[name]), w_smooth)
            return decode(graph, mixtures, features, args.acwt, args.beam)

        results = progress(thread_map(decode_speaker, groups, args.nj), "decoding", len(groups))
        paths = {key: path for result in results for key, path in result.items()}
        if failed := [key for key, path in paths.items() if path is None]:
            log.warning("too short for any word, and left empty: %s", listing(failed))
        hypotheses = {key: [words[label] for label in path or ()] for key, path in paths.items()}
        output.write("hyp.txt", format_transcripts(hypotheses))
        if references is None:
            return f"{len(hypotheses)} utterances"
        errors = word_errors(references, hypotheses)
        output.write("wer", f"{errors}\n")
        return str(errors)
