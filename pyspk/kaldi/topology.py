"""HMM topologies: a lang directory's `topo`, and the head of a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspk.errors import InputError
from pyspk.kaldi.stream import Reader, encode, encode_integers, parse_number

NO_PDF = -1


@dataclass(frozen=True)
class HmmState:
    pdf_class: int
    transitions: tuple[tuple[int, float], ...]  # (next state, probability)


Hmm = tuple[HmmState, ...]  # the last state is the exit, and emits nothing
Topology = Mapping[int, Hmm]  # by phone


def left_to_right(num_states: int, stay: float = 0.75) -> Hmm:
    states = [HmmState(i, ((i, stay), (i + 1, 1 - stay))) for i in range(num_states)]
    return (*states, HmmState(NO_PDF, ()))


def read_topology(reader: Reader) -> Topology:
    reader.expect("<Topology>")
    topology = _read_binary(reader) if reader.binary else _read_text(reader)
    for phone, hmm in topology.items():
        emits = [state.pdf_class >= 0 and bool(state.transitions) for state in hmm]
        targets = [target for state in hmm for target, _ in state.transitions]
        if len(hmm) < 2 or not all(emits[:-1]) or hmm[-1].transitions:
            raise InputError(f"phone {phone}: every state but the last needs a pdf and transitions")
        if not all(0 <= target < len(hmm) for target in targets):
            raise InputError(f"phone {phone}: a transition leads to a state that does not exist")
    return topology


def format_topology(topology: Topology) -> str:
    lines = ["<Topology>"]
    for hmm in dict.fromkeys(topology.values()):
        phones = " ".join(str(phone) for phone in sorted(topology) if topology[phone] == hmm)
        lines += ["<TopologyEntry>", "<ForPhones>", phones, "</ForPhones>"]
        for index, state in enumerate(hmm[:-1]):
            arcs = " ".join(f"<Transition> {to} {chance:g}" for to, chance in state.transitions)
            lines.append(f"<State> {index} <PdfClass> {state.pdf_class} {arcs} </State>")
        lines += [f"<State> {len(hmm) - 1} </State>", "</TopologyEntry>"]
    return "\n".join([*lines, "</Topology>", ""])


def encode_topology(topology: Topology) -> bytes:
    hmms = list(dict.fromkeys(topology.values()))
    phones = range(max(topology) + 1)
    hmm_of = [hmms.index(topology[phone]) if phone in topology else -1 for phone in phones]
    numbers: list[float] = [len(hmms)]
    for hmm in hmms:
        numbers.append(len(hmm))
        for state in hmm:
            numbers += [state.pdf_class, len(state.transitions)]
            numbers += [number for transition in state.transitions for number in transition]
    tables = encode_integers(sorted(topology)) + encode_integers(hmm_of)
    return encode("<Topology>", tables, *numbers, "</Topology>")


def _read_binary(reader: Reader) -> Topology:
    phones, hmm_of = reader.integers(), reader.integers()
    count = reader.integer()
    if count == -1:
        raise InputError("separate forward and self-loop pdfs (chain models) are not supported")
    hmms = []
    for _ in range(count):
        states = []
        for _ in range(reader.integer()):
            pdf_class = reader.integer()
            transitions = [(reader.integer(), reader.real()) for _ in range(reader.integer())]
            states.append(HmmState(pdf_class, tuple(transitions)))
        hmms.append(tuple(states))
    reader.expect("</Topology>")
    if not all(0 < phone < len(hmm_of) and 0 <= hmm_of[phone] < count for phone in phones):
        raise InputError("corrupt: a phone has no topology")
    return {phone: hmms[hmm_of[phone]] for phone in phones}


def _read_text(reader: Reader) -> Topology:
    topology = {}
    while reader.expect("<TopologyEntry>", "</Topology>") == "<TopologyEntry>":
        reader.expect("<ForPhones>")
        phones = [parse_number(int, word) for word in iter(reader.token, "</ForPhones>")]
        states: list[HmmState] = []
        while reader.expect("<State>", "</TopologyEntry>") == "<State>":
            reader.expect(str(len(states)))
            pdf_class, transitions = NO_PDF, []
            while (token := reader.expect("<PdfClass>", "<Transition>", "</State>")) != "</State>":
                if token == "<PdfClass>":
                    pdf_class = reader.integer()
                else:
                    transitions.append((reader.integer(), reader.real()))
            states.append(HmmState(pdf_class, tuple(transitions)))
        topology.update(dict.fromkeys(phones, tuple(states)))
    return topology
