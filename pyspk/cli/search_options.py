"""The options of every step that decodes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.acoustic.graph_dir import GraphDir
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import ACOUSTIC_SCALE, DECODING_BEAM, Decoder
from pyspk.cli import arguments


def add_search_options(parser: ArgumentParser) -> None:
    positive = arguments.positive
    parser.add_argument("--acwt", type=positive, default=ACOUSTIC_SCALE, help="the acoustic scale")
    parser.add_argument("--beam", type=positive, default=DECODING_BEAM, help="the search beam")
    parser.add_argument(
        "--word-ins-penalty", type=arguments.real, default=0.0, help="a cost for every word"
    )


def chosen_decoder(args: Namespace, path: Path, model_dir: ModelDir) -> tuple[Decoder, GraphDir]:
    graph_dir = GraphDir.read(path, model_dir, args.word_ins_penalty)
    return Decoder(graph_dir.graph, args.acwt, args.beam), graph_dir
