"""The command that recognises speech."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyspk.acoustic.graph_dir import LEXICON
from pyspk.acoustic.model_dir import ModelDir, read_transforms
from pyspk.acoustic.search import Decoder
from pyspk.acoustic.word_times import Lexicon, word_frames
from pyspk.adaptation.adapt_dir import read_speakers
from pyspk.adaptation.speaker import Speaker
from pyspk.cli import arguments
from pyspk.cli.search_options import add_search_options, chosen_decoder
from pyspk.cli.step import ParallelStep
from pyspk.errors import concerning, listing
from pyspk.evaluation.wer import word_errors
from pyspk.features.source import FeatureSource, read_frame_shift
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.text import format_rows, format_transcripts
from pyspk.output import Output
from pyspk.parallel import Workers

log = logging.getLogger(__name__)


class _Heard(NamedTuple):
    words: list[int]
    frames: list[tuple[int, int]]  # of each word, if there is a lexicon


class Decode(ParallelStep):
    """Recognises a data directory, and writes hyp.txt, ctm and, if there are transcripts, wer.

    The model is the one in the parent of decode-dir. It and the graph are ours or Kaldi's.
    Speakers without a transform are decoded unadapted, and listed in the file `unadapted`.

    Example: steps/decode.sh --adapt-dir exp/tri/adapt exp/tri/graph data/test exp/tri/decode
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        adaptation, model = (parser.add_mutually_exclusive_group() for _ in range(2))
        adaptation.add_argument("--adapt-dir", type=arguments.directory, help="from steps/adapt.sh")
        adaptation.add_argument(
            "--transform-dir", type=arguments.directory, help="has speakers' fMLLR in trans.JOB"
        )
        model.add_argument("--model", type=Path, help="a model file, in any model directory")
        model.add_argument("--iter", default="final", help="take ITER.mdl")
        arguments.add_switch(parser, "--skip-scoring", "write no wer")
        add_search_options(parser)
        arguments.add_directories(parser, "graph-dir", "data", out="decode-dir")

    def share_out(self, args: Namespace, output: Output, workers: Workers) -> str:
        model_file = args.model or output.directory.parent / f"{args.iter}.mdl"
        data, model_dir = DataDir(args.data), ModelDir.read(model_file.parent, model_file.name)
        decoder, graph_dir = chosen_decoder(args, args.graph_dir, model_dir)
        references = data.transcripts() if data.has("text") and not args.skip_scoring else None
        speakers = _speakers(args, output, data, model_dir)
        tasks = [(speakers[next(iter(p.spk2utt))], p) for p in model_dir.open(data).pieces()]
        work = partial(_decode_speaker, model_dir, decoder, graph_dir.lexicon)
        found = {key: heard for part in workers.map(work, tasks, "decoding") for key, heard in part}
        if failed := [key for key in data.utt2spk if key not in found]:
            log.warning("no path reaches the end of the graph, so left empty: %s", listing(failed))
            output.write("undecoded", format_rows([[key] for key in failed]))
        hypotheses: dict[str, list[str]] = {key: [] for key in failed}
        hypotheses |= {key: [graph_dir.words[w] for w in best.words] for key, best in found.items()}
        output.write("hyp.txt", format_transcripts(hypotheses))
        if graph_dir.lexicon:
            output.write("ctm", _format_ctm(found, data, graph_dir.words))
        else:
            log.info("no word times, because %s has no %s", args.graph_dir, LEXICON)
        if references is None:
            return f"{len(hypotheses)} utterances"
        errors = word_errors(references, hypotheses)
        output.write("wer", f"{errors}\n")
        return str(errors)


def _speakers(
    args: Namespace, output: Output, data: DataDir, model_dir: ModelDir
) -> dict[str, Speaker]:
    known: dict[str, Speaker] = {}
    if args.adapt_dir:
        known = read_speakers(args.adapt_dir, model_dir)
    elif args.transform_dir:
        transforms = read_transforms(args.transform_dir, model_dir.chain.output_dim)
        known = {name: Speaker(feature_transform=matrix) for name, matrix in transforms.items()}
    unadapted = [name for name in data.spk2utt if name not in known]
    if unadapted and (origin := args.adapt_dir or args.transform_dir):
        log.warning("%s has nothing for %s: decoding unadapted", origin, listing(unadapted))
        output.write("unadapted", format_rows([[name] for name in unadapted]))
    return {name: known.get(name, Speaker()) for name in data.spk2utt}


def _decode_speaker(
    model_dir: ModelDir, decoder: Decoder, lexicon: Lexicon, task: tuple[Speaker, FeatureSource]
) -> list[tuple[str, _Heard]]:
    speaker, source = task
    model, features = speaker.model(model_dir), speaker.features(model_dir.chain, source.read())
    heard = []
    for key, best in decoder.decode(model.mixtures, features).items():
        if best:
            with concerning(key):
                frames = word_frames(best, model.transitions, lexicon) if lexicon else []
            heard.append((key, _Heard(best.words, frames)))
    return heard


def _format_ctm(found: Mapping[str, _Heard], data: DataDir, words: Mapping[int, str]) -> str:
    """Lines of `file channel start duration word`, in seconds from the start of the recording."""
    segments, shift, rows = data.segments(), read_frame_shift(data), []
    sides = data.table("reco2file_and_channel") if data.has("reco2file_and_channel") else {}
    for key, heard in found.items():
        segment = segments[key]
        side = sides.get(segment.recording, f"{segment.recording} {(segment.channel or 0) + 1}")
        for word, (first, end) in zip(heard.words, heard.frames, strict=True):
            rows.append((side, segment.start + first * shift, (end - first) * shift, words[word]))
    return "".join("{} {:.3f} {:.3f} {}\n".format(*row) for row in sorted(rows))
