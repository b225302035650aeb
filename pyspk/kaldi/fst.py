"""Weighted transducers, in OpenFst's binary vector form and as text for `fstcompile`."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyspk.arrays import Floats, Ints, offsets_of
from pyspk.errors import InputError
from pyspk.kaldi.stream import Reader, open_object

EPSILON = 0
ARC = np.dtype([("ilabel", "<i4"), ("olabel", "<i4"), ("cost", "<f4"), ("target", "<i4")])
ArcRow = tuple[int, int, int, float, int]  # the source state, then the fields of ARC

MAX_FALLING_ARCS = 1000  # a path of epsilons whose cost falls for longer is taken for a cycle
ROUNDING = 1e-3  # can make a cycle gain, in the decoder, whose costs add up to just 0

_MAGIC = 2125659606
_HEADER = "<iiQqqq"  # version, flags, properties, start, states, arcs
_STATE = "<fq"  # final cost, arcs
_CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("eps", "<u4", 2)])
_HAS_SYMBOLS, _IS_ALIGNED = 0b011, 0b100  # flags; there are input and output symbols
_VECTOR_VERSION = 2
_EXPANDED_AND_MUTABLE = 3


@dataclass(frozen=True)
class Fst:
    start: int
    first_arc: Ints  # state s has arcs[first_arc[s] : first_arc[s + 1]]
    arcs: NDArray[Any]  # of ARC
    final_cost: Floats  # infinite where a state is not final

    @classmethod
    def build(cls, num_states: int, rows: Sequence[ArcRow], finals: Mapping[int, float]) -> Self:
        """State 0 starts. Each state's arcs are sorted by input label, as composition needs."""
        ordered = sorted(rows)
        counts = np.bincount([row[0] for row in ordered], minlength=num_states)
        final_cost = np.full(num_states, np.inf, np.float32)
        final_cost[list(finals)] = list(finals.values())
        return cls(0, offsets_of(counts), np.array([row[1:] for row in ordered], ARC), final_cost)

    @property
    def num_states(self) -> int:
        return len(self.final_cost)

    def arcs_from(self, state: int) -> NDArray[Any]:
        return self.arcs[self.first_arc[state] : self.first_arc[state + 1]]


def encode_fst(fst: Fst) -> bytes:
    parts = [struct.pack("<i", _MAGIC)]
    parts += [struct.pack("<i", len(name)) + name for name in (b"vector", b"standard")]
    sizes = (fst.start, fst.num_states, len(fst.arcs))
    parts.append(struct.pack(_HEADER, _VECTOR_VERSION, 0, _EXPANDED_AND_MUTABLE, *sizes))
    for state, final_cost in enumerate(fst.final_cost):
        arcs = fst.arcs_from(state)
        parts += [struct.pack(_STATE, final_cost, len(arcs)), arcs.tobytes()]
    return b"".join(parts)


def format_fst(fst: Fst) -> str:
    """Labels are numbers, so `fstcompile` needs no symbol tables."""
    lines = []
    for state in sorted(range(fst.num_states), key=lambda state: state != fst.start):
        for ilabel, olabel, cost, target in fst.arcs_from(state).tolist():
            lines.append(f"{state} {target} {ilabel} {olabel} {cost:.9g}\n")
        if np.isfinite(fst.final_cost[state]):
            lines.append(f"{state} {fst.final_cost[state]:.9g}\n")
    return "".join(lines)


def read_fst(path: Path, word_penalty: float | None = None) -> Fst:
    """Reads the vector and const types, which are the two that Kaldi's scripts write.

    It is a grammar, unless it has the `word_penalty` with which it will be searched.
    """
    with open_object(path) as reader:
        if reader.unpack("<i") != (_MAGIC,):
            raise InputError("not a binary OpenFst file")
        fst_type, arc_type = (reader.take(*reader.unpack("<i")) for _ in range(2))
        version, flags, _, start, num_states, num_arcs = reader.unpack(_HEADER)
        if fst_type not in (b"vector", b"const") or arc_type != b"standard":
            raise InputError("expected a vector or const FST of standard arcs")
        for _ in range((flags & _HAS_SYMBOLS).bit_count()):
            _skip_symbols(reader)
        if not 0 <= start < num_states:
            raise InputError("the FST is empty")
        if fst_type == b"const":
            boundary = 16 if flags & _IS_ALIGNED or version == 1 else 1
            reader.take(-reader.position % boundary)
            states = reader.raw_array(_CONST_STATE, num_states)
            reader.take(-reader.position % boundary)
            arcs = reader.raw_array(ARC, num_arcs)
            fst = Fst(start, offsets_of(states["arcs"]), arcs, states["final"].copy())
            if (states["first"] != fst.first_arc[:-1]).any():
                raise InputError("corrupt: the states' arcs are out of order")
        else:
            fst = _read_vector_states(reader, start, num_states)
        # The search kernel trusts these.
        targets = fst.arcs["target"]
        if fst.first_arc[-1] != len(targets) or ((targets < 0) | (targets >= num_states)).any():
            raise InputError("corrupt: an arc leads to a state that does not exist")
        if not (np.r_[fst.arcs["cost"], fst.final_cost] > -np.inf).all():
            raise InputError("corrupt: a cost is NaN or minus infinity")
        _require_no_negative_cycle(fst, word_penalty)
        return fst


def _require_no_negative_cycle(fst: Fst, word_penalty: float | None) -> None:
    """Among a grammar's arcs that have no word, or a graph's that take no frame. Bellman-Ford."""
    silent = np.flatnonzero(fst.arcs["olabel" if word_penalty is None else "ilabel"] == EPSILON)
    arcs = fst.arcs.take(silent)
    costs = arcs["cost"] + (word_penalty or 0.0) * (arcs["olabel"] != EPSILON)
    if not (costs < 0).any():
        return
    costs = np.clip(costs - ROUNDING * (costs < 0), -1e8, 1e4)  # or one could drown the others
    sources, least = np.searchsorted(fst.first_arc, silent, "right") - 1, np.zeros(fst.num_states)
    for _ in range(min(len(arcs), MAX_FALLING_ARCS) + 1):
        offered = least[sources] + costs
        if (offered >= least[arcs["target"]]).all():
            return
        np.minimum.at(least, arcs["target"], offered)
    cause = f" with the word penalty {word_penalty:g}" if word_penalty else ""
    raise InputError(f"a cycle of epsilon arcs has a negative cost{cause}, so no path is the best")


def _skip_symbols(reader: Reader) -> None:
    _, name_length = reader.unpack("<ii")
    reader.take(name_length)
    for _ in range(reader.unpack("<qq")[1]):
        reader.take(*reader.unpack("<i"))
        reader.unpack("<q")


def _read_vector_states(reader: Reader, start: int, num_states: int) -> Fst:
    final_costs, counts, chunks = [], [], []
    for _ in range(num_states):
        final_cost, count = reader.unpack(_STATE)
        final_costs.append(final_cost)
        counts.append(count)
        chunks.append(reader.take(count * ARC.itemsize))
    arcs = np.frombuffer(b"".join(chunks), ARC)
    return Fst(start, offsets_of(counts), arcs, np.array(final_costs, np.float32))
