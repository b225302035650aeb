"""The command that recognises speech."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from pyspk.acoustic.graph_dir import LEXICON, GraphDir
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Hypothesis
from pyspk.acoustic.word_times import word_frames
from pyspk.adaptation.adapt_dir import read_speakers
from pyspk.adaptation.speaker import Speaker
from pyspk.cli import arguments
from pyspk.cli.command import Step
from pyspk.cli.search_options import add_search_options, chosen_decoder
from pyspk.errors import concerning, listing
from pyspk.evaluation.wer import word_errors
from pyspk.features.store import read_frame_shift, speaker_indices
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_transcripts
from pyspk.kaldi.transitions import Transitions
from pyspk.output import Output
from pyspk.parallel import progress, thread_map

log = logging.getLogger(__name__)


class Decode(Step):
    """Recognises a data directory, and writes hyp.txt, ctm and, if there are transcripts, wer.

    The model is the one in the parent of decode-dir. The graph is ours or Kaldi's. Speakers for
    whom --adapt-dir has nothing are decoded unadapted, and listed in the file `unadapted`.

    Example: steps/decode.sh --adapt-dir exp/tri/adapt exp/tri/graph data/test exp/tri/decode
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--adapt-dir", type=arguments.directory, help="from steps/adapt.sh")
        add_search_options(parser)
        arguments.add_job_options(parser)
        arguments.add_directories(parser, "graph-dir", "data", out="decode-dir")

    def run(self, args: Namespace, output: Output) -> str:
        data, model_dir = DataDir(args.data), ModelDir.read(output.directory.parent)
        decoder, graph_dir = chosen_decoder(args, args.graph_dir, model_dir)
        references = data.transcripts() if data.has("text") else None
        speakers = read_speakers(args.adapt_dir, model_dir) if args.adapt_dir else {}
        if args.adapt_dir and (unadapted := sorted(data.spk2utt.keys() - speakers.keys())):
            log.warning(
                "%s has nothing for %s: decoding unadapted", args.adapt_dir, listing(unadapted)
            )
            output.write("unadapted", "".join(f"{name}\n" for name in unadapted))
        statics = model_dir.chain.read_statics(data)
        groups = speaker_indices(data, statics)

        def decode_speaker(name: str) -> dict[str, Hypothesis | None]:
            speaker = speakers.get(name, Speaker())
            features = speaker.features(model_dir.chain, statics.select(groups[name]))
            return decoder.decode(speaker.model(model_dir).mixtures, features)

        results = progress(thread_map(decode_speaker, groups, args.nj), "decoding", len(groups))
        found = {key: best for result in results for key, best in result.items() if best}
        if failed := [key for key in statics.keys if key not in found]:
            log.warning("too short for any word, and left empty: %s", listing(failed))
        hypotheses: dict[str, list[str]] = {key: [] for key in failed}
        hypotheses |= {key: [graph_dir.words[w] for w in best.words] for key, best in found.items()}
        output.write("hyp.txt", format_transcripts(hypotheses))
        if graph_dir.lexicon:
            output.write("ctm", _format_ctm(found, data, graph_dir, model_dir.model.transitions))
        else:
            log.info("no word times, because %s has no %s", args.graph_dir, LEXICON)
        if references is None:
            return f"{len(hypotheses)} utterances"
        errors = word_errors(references, hypotheses)
        output.write("wer", f"{errors}\n")
        return str(errors)


def _format_ctm(
    found: Mapping[str, Hypothesis], data: DataDir, graph_dir: GraphDir, transitions: Transitions
) -> str:
    """Lines of `file channel start duration word`, in seconds from the start of the recording."""
    segments, shift, rows = data.segments(), read_frame_shift(data), []
    sides = data.table("reco2file_and_channel") if data.has("reco2file_and_channel") else {}
    for key, hypothesis in found.items():
        segment = segments[key]
        side = sides.get(segment.recording, f"{segment.recording} 1")
        with concerning(key):
            spans = word_frames(hypothesis, transitions, graph_dir.lexicon)
        for word, (first, end) in zip(hypothesis.words, spans, strict=True):
            start, duration = segment.start + first * shift, (end - first) * shift
            rows.append((side, start, duration, graph_dir.words[word]))
    return "".join("{} {:.3f} {:.3f} {}\n".format(*row) for row in sorted(rows))
