"""HMM topologies: a lang directory's `topo`, and the head of a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspk.errors import InputError, concerning
from pyspk.kaldi.stream import Reader, encode, encode_integers, parse_integer

NO_PDF = -1
MAX_PHONE = 2**20  # models and trees hold tables that are as long as the largest id
LEAST_PROBABILITY = 1e-37  # less would be 0 in a model's 32 bits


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
    if not (topology and 0 < min(topology) <= max(topology) <= MAX_PHONE):
        raise InputError(f"expected phones, with ids from 1 to {MAX_PHONE:,}")
    for phone in {id(hmm): phone for phone, hmm in reversed(topology.items())}.values():
        with concerning(f"phone {phone}"):
            _require_sound(topology[phone])
    return topology


def _require_sound(hmm: Hmm) -> None:
    emits = [0 <= state.pdf_class < len(hmm) and bool(state.transitions) for state in hmm]
    if len(hmm) < 2 or not all(emits[:-1]) or hmm[-1].transitions:
        raise InputError("every state but the last needs a pdf and transitions")
    for index, state in enumerate(hmm[:-1]):
        chances = dict(state.transitions)
        if not all(0 <= target < len(hmm) for target in chances):
            raise InputError("a transition leads to a state that does not exist")
        if len(chances) < len(state.transitions):
            raise InputError(f"state {index} has two transitions to one state")
        if not all(LEAST_PROBABILITY < chance <= 1 for chance in chances.values()):
            raise InputError("a probability must be above 0, and at most 1")
        if chances.pop(index, 0) == 1 or not chances:
            raise InputError(f"state {index} can never be left")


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


def _read_binary(reader: Reader) -> dict[int, Hmm]:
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


def _read_text(reader: Reader) -> dict[int, Hmm]:
    topology: dict[int, Hmm] = {}
    while reader.expect("<TopologyEntry>", "</Topology>") == "<TopologyEntry>":
        reader.expect("<ForPhones>")
        phones = [parse_integer(word) for word in iter(reader.token, "</ForPhones>")]
        if repeated := topology.keys() & phones:
            raise InputError(f"phone {min(repeated)} has two entries")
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
