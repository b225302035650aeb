"""Graph directories: HCLG.fst, ours or Kaldi's, with its words and their pronunciations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import SearchGraph
from pyspk.acoustic.word_times import Lexicon
from pyspk.errors import InputError, concerning
from pyspk.kaldi.fst import EPSILON, Fst, encode_fst, read_fst
from pyspk.kaldi.lang import Lang, Pronunciation
from pyspk.kaldi.text import format_rows, format_symbols, read_integers, read_symbols
from pyspk.output import Output, digest, is_present, read_bytes
from pyspk.records import format_record, read_record

RECORD = "graph.json"
LEXICON = "phones/align_lexicon.int"


@dataclass(frozen=True)
class GraphDir:
    graph: SearchGraph
    words: dict[int, str]
    lexicon: Lexicon  # empty if the directory has none

    @classmethod
    def read(cls, directory: Path, model_dir: ModelDir, word_penalty: float = 0.0) -> Self:
        if not is_present(directory / "HCLG.fst"):
            raise InputError(f"{directory} has no HCLG.fst; utils/mkgraph.sh makes one")
        if is_present(directory / RECORD):
            record = read_record(directory / RECORD, "utils/mkgraph.sh", states=str, graph=str)
            # The record says nothing about a graph that Kaldi has since put in place of ours.
            is_other = record["states"] != model_dir.states_digest()
            if is_other and record["graph"] == digest(read_bytes(directory / "HCLG.fst")):
                raise InputError(
                    f"{directory} was made for another model; run utils/mkgraph.sh again"
                )
        if is_present(directory / "num_pdfs") and (
            read_integers(directory / "num_pdfs") != [[model_dir.model.mixtures.num_pdfs]]
        ):
            raise InputError(f"{directory} was made for a model with another number of pdfs")
        words = {number: word for word, number in read_symbols(directory / "words.txt").items()}
        lexicon: dict[int, list[Pronunciation]] = {}
        for row in read_integers(directory / LEXICON) if is_present(directory / LEXICON) else ():
            lexicon.setdefault(row[0], []).append(tuple(row[2:]))
        fst = read_fst(directory / "HCLG.fst", word_penalty)
        with concerning(directory):
            if not np.isin(fst.arcs["olabel"], list(words)).all():
                raise InputError("the graph has words that words.txt lacks")
            return cls(
                SearchGraph([fst], model_dir.model.transitions, word_penalty), words, lexicon
            )


def write_graph(
    output: Output, graph: Fst, lang_dir: Path, lang: Lang, model_dir: ModelDir
) -> None:
    output.write("HCLG.fst", content := encode_fst(graph))
    output.write("words.txt", format_symbols(lang.words))
    output.write("phones.txt", format_symbols(lang.phones))
    lexicon = {EPSILON: [(lang.optional_silence,)], **lang.pronunciations}
    rows = [(word, word, *phones) for word in lexicon for phones in lexicon[word]]
    output.write(LEXICON, format_rows(rows))
    # Kaldi's scripts for decoding and scoring read these.
    output.write("num_pdfs", f"{model_dir.model.mixtures.num_pdfs}\n")
    for path in (lang_dir / "phones").glob("*"):
        if path.stem in ("silence", "optional_silence", "disambig", "word_boundary"):
            output.write(path.relative_to(lang_dir), read_bytes(path))
    output.write(
        RECORD, format_record({"states": model_dir.states_digest(), "graph": digest(content)})
    )
