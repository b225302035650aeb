"""Commands that make lang directories and decoding graphs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.acoustic.grammar import word_list
from pyspk.acoustic.model_dir import ModelDir, write_graph
from pyspk.acoustic.search import SELF_LOOP_SCALE, TRANSITION_SCALE
from pyspk.cli import arguments
from pyspk.cli.command import Step, require_new_directory
from pyspk.errors import InputError
from pyspk.kaldi.dictionary import fst_files, lang_files, read_dictionary
from pyspk.kaldi.fst import read_fst
from pyspk.kaldi.lang import read_lang
from pyspk.output import Output, depend_on_unknown, is_present, read_bytes


class PrepareLang(Step):
    """Makes a lang directory from a pronunciation lexicon.

    dict-dir needs lexicon.txt; Kaldi's three phone lists are optional. Transcript words that the
    lexicon lacks become oov-word; pass "" to make them an error. tmp-dir is there for Kaldi's
    argument order, and is not used.

    Example: utils/prepare_lang.sh data/local/dict "" data/local/lang data/lang
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        states = arguments.positive_count
        parser.add_argument("--num-sil-states", type=states, default=3, help="left to right")
        parser.add_argument("--num-nonsil-states", type=states, default=3, help="left to right")
        parser.add_argument(
            "--position-dependent-phones", choices=["false"], default="false", help="they are not"
        )
        parser.add_argument("dict_dir", metavar="dict-dir", type=arguments.directory)
        parser.add_argument("oov", metavar="oov-word")
        parser.add_argument("tmp_dir", metavar="tmp-dir")
        parser.add_argument("out", metavar="lang", type=Path)

    def run(self, args: Namespace, output: Output) -> str:
        dictionary = read_dictionary(args.dict_dir)
        files = lang_files(dictionary, args.oov, args.num_sil_states, args.num_nonsil_states)
        for name, content in files.items():
            output.write(name, content)
        output.supersede(["G.fst", "G.fst.txt", "oov.txt", "oov.int"])
        return f"{len(dictionary.entries)} pronunciations"


class MakeWordGrammar(Step):
    """Copies a lang directory, and adds a grammar of one word an utterance.

    Every word of the lexicon is equally likely, except those made only of silence phones.

    Example: utils/make_word_grammar.sh data/lang data/lang_test
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "lang", out="out-lang")

    def run(self, args: Namespace, output: Output) -> str:
        depend_on_unknown()  # whatever files the lang directory has are copied
        require_new_directory(output, args.lang)
        lang = read_lang(args.lang)
        for path in [*args.lang.glob("*"), *args.lang.glob("phones/*")]:
            if path.is_file() and not path.name.startswith("."):
                output.write(path.relative_to(args.lang), read_bytes(path))
        words = [
            word
            for word, spellings in lang.pronunciations.items()
            if not all(lang.context_independent.issuperset(phones) for phones in spellings)
        ]
        if not words:
            raise InputError(f"{args.lang} has no words but silence")
        for name, content in fst_files("G", word_list(words)).items():
            output.write(name, content)
        return f"one of {len(words)} words"


class Mkgraph(Step):
    """Compiles a lang directory's grammar and a model into HCLG.fst, for decoding.

    Example: utils/mkgraph.sh data/lang_test exp/tri exp/tri/graph
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        scale = arguments.non_negative
        parser.add_argument(
            "--transition-scale", type=scale, default=TRANSITION_SCALE, help="of forward choices"
        )
        parser.add_argument(
            "--self-loop-scale", type=scale, default=SELF_LOOP_SCALE, help="of staying or leaving"
        )
        arguments.add_directories(parser, "lang", "model-dir", out="graph-dir")

    def run(self, args: Namespace, output: Output) -> str:
        lang, model_dir = read_lang(args.lang), ModelDir.read(args.model_dir)
        if not is_present(args.lang / "G.fst"):
            raise InputError(f"{args.lang} has no G.fst; utils/make_word_grammar.sh makes one")
        costs = model_dir.model.transitions.costs(args.transition_scale, args.self_loop_scale)
        graph = model_dir.compiler(lang).compile(read_fst(args.lang / "G.fst"), costs)
        write_graph(output, graph, lang, model_dir)
        return f"{graph.num_states} states, {len(graph.arcs)} arcs"
