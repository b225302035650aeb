"""Commands that make lang directories and decoding graphs."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pyspk.acoustic.grammar import (
    END,
    MAX_ARCS,
    START,
    language_model,
    require_small,
    word_list,
    word_loop,
)
from pyspk.acoustic.graph_dir import write_graph
from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import SELF_LOOP_SCALE, TRANSITION_SCALE
from pyspk.cli import arguments
from pyspk.cli.step import Step, require_new_directory
from pyspk.errors import InputError, concerning, listing
from pyspk.kaldi.arpa import read_arpa
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.dictionary import fst_files, lang_files, own_phone, read_dictionary
from pyspk.kaldi.fst import EPSILON, Fst, read_fst
from pyspk.kaldi.lang import read_lang
from pyspk.kaldi.text import format_rows
from pyspk.output import Output, depend_on_unknown, is_present, read_bytes

log = logging.getLogger(__name__)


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
        arguments.add_switch(
            parser, "--position-dependent-phones", "let trees ask for a phone's place in its word"
        )
        parser.add_argument("dict_dir", metavar="dict-dir", type=arguments.directory)
        parser.add_argument("oov", metavar="oov-word")
        parser.add_argument("tmp_dir", metavar="tmp-dir")
        parser.add_argument("out", metavar="lang", type=Path)

    def run(self, args: Namespace, output: Output) -> str:
        dictionary = read_dictionary(args.dict_dir)
        if args.position_dependent_phones:
            dictionary = dictionary.with_positions()
        files = lang_files(dictionary, args.oov, args.num_sil_states, args.num_nonsil_states)
        for name, content in files.items():
            output.write(name, content)
        output.supersede(["G.fst", "G.fst.txt", "oov.txt", "oov.int"])
        return f"{len(dictionary.entries)} pronunciations"


class MakeWholeWordDict(Step):
    """Makes a dictionary directory without a lexicon: each word of data/text is its own phone.

    Give the words enough states in the next step: about two for each speech sound.

    Example: utils/make_whole_word_dict.sh data/train data/local/dict
             utils/prepare_lang.sh --num-nonsil-states 10 data/local/dict "" tmp data/lang
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_directories(parser, "data", out="dict-dir")

    def run(self, args: Namespace, output: Output) -> str:
        words = sorted(
            {word for text in DataDir(args.data).transcripts().values() for word in text}
        )
        if not words:
            raise InputError(f"{args.data}/text has no words")
        output.write("lexicon.txt", format_rows([(word, own_phone(word)) for word in words]))
        output.supersede(["lexicon.txt"])
        return f"{len(words)} words"


class MakeWordGrammar(Step):
    """Copies a lang directory, and adds a grammar of one word an utterance, or of any number.

    Every word of the lexicon is equally likely, except those made only of silence phones.

    Example: utils/make_word_grammar.sh data/lang data/lang_test
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_switch(parser, "--loop", "allow any number of words, in any order")
        arguments.add_directories(parser, "lang", out="out-lang")

    def run(self, args: Namespace, output: Output) -> str:
        lang = read_lang(args.lang)
        words = [
            word
            for word, spellings in lang.pronunciations.items()
            if not all(lang.context_independent.issuperset(phones) for phones in spellings)
        ]
        if not words:
            raise InputError(f"{args.lang} has no words but silence")
        _copy_with_grammar(output, args.lang, (word_loop if args.loop else word_list)(words))
        return f"{'any' if args.loop else 'one'} of {len(words)} words"


class FormatLm(Step):
    """Copies a lang directory, and adds the grammar of an ARPA language model, plain or .gz.

    Words that the lexicon lacks are left out, and listed in oovs.txt. lexicon is there for
    Kaldi's argument order, and is not used.

    Example: utils/format_lm.sh data/lang lm.arpa.gz data/local/dict/lexicon.txt data/lang_test
    """

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("lang", type=arguments.directory)
        parser.add_argument("arpa", type=Path)
        parser.add_argument("lexicon")
        parser.add_argument("out", metavar="out-lang", type=Path)

    def run(self, args: Namespace, output: Output) -> str:
        lang, ngrams = read_lang(args.lang), read_arpa(args.arpa, MAX_ARCS)
        ids = lang.pronounced_words
        words = {words[0] for words in ngrams if len(words) == 1} - {START, END}
        unknown = sorted(words - ids.keys())
        message = f"{len(unknown)} of its {len(words)} words are not in the lexicon: "
        if len(unknown) == len(words):
            raise InputError(f"{args.arpa}: {message}{listing(unknown)}")
        if unknown:
            log.warning("%s: %s%s; they are left out", args.arpa, message, listing(unknown))
        with concerning(args.arpa):
            grammar = language_model(ngrams, ids, lang.words.get("#0", EPSILON))
        _copy_with_grammar(output, args.lang, grammar)
        output.write("oovs.txt", format_rows([[word] for word in unknown]))
        return f"{len(words) - len(unknown)} words, {len(grammar.arcs)} arcs"


def _copy_with_grammar(output: Output, lang: Path, grammar: Fst) -> None:
    depend_on_unknown()  # whatever files the lang directory has are copied
    require_new_directory(output, lang)
    for path in [*lang.glob("*"), *lang.glob("phones/*")]:
        if path.is_file() and not path.name.startswith("."):
            output.write(path.relative_to(lang), read_bytes(path))
    for name, content in fst_files("G", grammar).items():
        output.write(name, content)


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
            raise InputError(
                f"{args.lang} has no G.fst; utils/make_word_grammar.sh and format_lm.sh make one"
            )
        grammar = read_fst(args.lang / "G.fst")
        with concerning(args.lang):
            require_small(len(set(grammar.arcs["olabel"].tolist()) - {EPSILON}), len(grammar.arcs))
        costs = model_dir.model.transitions.costs(args.transition_scale, args.self_loop_scale)
        graph = model_dir.compiler(lang).compile(grammar, costs)
        write_graph(output, graph, args.lang, lang, model_dir)
        return f"{graph.num_states} states, {len(graph.arcs)} arcs"
