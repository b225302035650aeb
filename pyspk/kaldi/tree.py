"""Phonetic decision trees, which map a phone in its context to a pdf."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pyspk.errors import InputError
from pyspk.kaldi.stream import BINARY_MARK, Reader, encode, encode_integers, open_object

PDF_CLASS = -1  # the other keys are positions in the window of phones
NO_PHONE = 0  # the context at an utterance's edge
MAX_DEPTH = 200  # reading, writing and pickling a tree all recurse


@dataclass(frozen=True)
class Question:
    key: int
    values: frozenset[int]
    yes: "Node"
    no: "Node"


@dataclass(frozen=True)
class Lookup:
    key: int
    children: "tuple[Node, ...]"


Node = int | Question | Lookup | None  # an int is a leaf: the pdf


@dataclass(frozen=True)
class Tree:
    width: int  # 1 for monophones, 3 for triphones
    root: Node

    @property
    def centre(self) -> int:
        return self.width // 2

    def pdf(self, left: int, phone: int, right: int, pdf_class: int) -> int:
        window = (left, phone, right) if self.width == 3 else (phone,)
        for pdf in _leaves(self.root, {PDF_CLASS: pdf_class, **dict(enumerate(window))}):
            return pdf
        raise InputError(f"the tree has no pdf for phone {phone}")

    def possible_pdfs(self, phone: int, pdf_class: int) -> set[int]:
        """The pdfs of one state of a phone, over all contexts."""
        return set(_leaves(self.root, {PDF_CLASS: pdf_class, self.centre: phone}))


def read_tree(path: Path) -> Tree:
    with open_object(path) as reader:
        reader.expect("ContextDependency")
        width, centre = reader.integer(), reader.integer()
        if (width, centre) not in ((1, 0), (3, 1)):
            raise InputError("only monophone and triphone trees are supported")
        reader.expect("ToPdf")
        root = _read_node(reader, width, MAX_DEPTH)
        reader.expect("EndContextDependency")
        return Tree(width, root)


def encode_tree(tree: Tree) -> bytes:
    head = encode("ContextDependency", tree.width, tree.centre, "ToPdf")
    return BINARY_MARK + head + _encode_node(tree.root) + encode("EndContextDependency")


def _leaves(root: Node, known: Mapping[int, int]) -> Iterator[int]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, Question):
            if node.key in known:
                pending.append(node.yes if known[node.key] in node.values else node.no)
            else:
                pending += [node.yes, node.no]
        elif isinstance(node, Lookup):
            value = known.get(node.key)
            pending += node.children if value is None else node.children[value : value + 1]
        elif node is not None:
            yield node


def _read_node(reader: Reader, width: int, levels: int) -> Node:
    if levels < 0:
        raise InputError(f"the tree is deeper than the limit of {MAX_DEPTH} levels")
    kind = reader.expect("CE", "SE", "TE", "NULL")
    if kind == "NULL":
        return None
    if kind == "CE":
        if (pdf := reader.integer()) < 0:
            raise InputError(f"corrupt: a leaf has the pdf {pdf}")
        return pdf
    if not PDF_CLASS <= (key := reader.integer()) < width:
        raise InputError(f"corrupt: asks about position {key} among {width} phones")
    below = reader, width, levels - 1
    if kind == "SE":
        values = frozenset(reader.integers())
        reader.expect("{")
        question = Question(key, values, _read_node(*below), _read_node(*below))
        reader.expect("}")
        return question
    size = reader.integer()
    reader.expect("(")
    lookup = Lookup(key, tuple(_read_node(*below) for _ in range(size)))
    reader.expect(")")
    return lookup


def _encode_node(node: Node) -> bytes:
    if isinstance(node, Question):
        branches = _encode_node(node.yes) + _encode_node(node.no)
        return encode("SE", node.key, encode_integers(sorted(node.values)), "{", branches, "}")
    if isinstance(node, Lookup):
        unsigned_size = struct.pack("<bI", -4, len(node.children))
        return encode("TE", node.key, unsigned_size, "(", *map(_encode_node, node.children), ")")
    return encode("NULL") if node is None else encode("CE", node)
