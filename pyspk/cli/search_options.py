"""The options of every step that aligns or decodes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.acoustic.graph_dir import GraphDir
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import ACOUSTIC_SCALE, DECODING_BEAM, MAX_ACTIVE, Decoder
from pyspk.cli import arguments


def add_search_options(parser: ArgumentParser) -> None:
    positive = arguments.positive
    parser.add_argument("--acwt", type=positive, default=ACOUSTIC_SCALE, help="the acoustic scale")
    parser.add_argument("--beam", type=positive, default=DECODING_BEAM, help="the search beam")
    parser.add_argument(
        "--max-active", type=arguments.positive_count, default=MAX_ACTIVE, help="states at a time"
    )
    parser.add_argument(
        "--word-ins-penalty", type=arguments.real, default=0.0, help="a cost for every word"
    )


def add_silence_boost(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--boost-silence",
        type=arguments.positive,
        default=1.0,
        help="a factor on the likelihood of silence while aligning",
    )


def chosen_decoder(args: Namespace, path: Path, model_dir: ModelDir) -> tuple[Decoder, GraphDir]:
    graph_dir = GraphDir.read(path, model_dir, args.word_ins_penalty)
    return Decoder(graph_dir.graph, args.acwt, args.beam, args.max_active), graph_dir
