"""Beam Viterbi over a list of arcs, for both alignment and decoding.

A graph is a tuple (first_arc, arcs, costs, final_cost). State s has the arcs `first_arc[s, 0]` to
`first_arc[s + 1, 0]`, and those from `first_arc[s, 1]` on consume no frame. An arc is a column of
(source, target, pdf). `final_cost` is infinite where a state is not final.

A token is the best way of being in a state at a frame, and is kept as its last arc alone. A pdf
is scored only when the search first needs it, and then for WIDE frames at once.
"""

import numpy as np

from pyspk.arrays import Bools, Floats, Ints
from pyspk.kernels.gaussians import Model, largest_mixture, score_pdf
from pyspk.kernels.jit import inner, kernel, plain
from pyspk.kernels.matrices import cleared, lay_across, padded, scratch
from pyspk.kernels.simd import LANES, WIDE, store

Graph = tuple[Ints, Ints, Floats, Floats]
# Each pdf's scores; the block of frames that they are for, and last the one that is laid across;
# the block for which each state's pdfs are scored; and scratch.
Scoring = tuple[Floats, Ints, Ints, Floats, Floats, Floats]

LOST, OUT_OF_ROOM = -1, -2
SCORES_APART = WIDE + LANES  # the spare lanes spread the pdfs over the cache
FIRST_ROOM = 2**25  # tokens
EMITTING, SILENT = 0, 1
SOURCE, TARGET, PDF = 0, 1, 2
ONE = np.uint32(1)  # unsigned indices spare numba its test for negative ones
HALVINGS = 12
# A key is a cost's bits above an arc's number, so that one comparison of integers, with no
# branch, keeps the better of two ways into a state. Ties go to the earlier arc.
UNREACHED = np.int64(2**63 - 1)
NO_ARC = 2**32 - 1


@inner
def _flipped(bits: np.int32) -> np.int32:
    """Between a float's bits and an integer that sorts as the float does."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@inner
def _key(cost: np.float32, arc: int) -> np.int64:
    return np.int64(_flipped(np.float32(cost).view(np.int32))) << 32 | np.int64(arc)


@inner
def _cost_of(key: np.int64) -> np.float32:
    return np.int32(_flipped(np.int32(key >> 32))).view(np.float32)


@inner
def _follow_silent_arcs(
    graph: Graph, keys: Ints, reached: Ints, count: int, pending: Ints, is_pending: Bools
) -> int:
    """Extends the `count` states that were reached, and returns how many there are then."""
    first_arc, arcs, costs, _ = graph
    waiting = 0
    for token in range(count):
        state = reached[token]
        pending[np.uint32(waiting)] = state
        is_pending[state] = first_arc[state, SILENT] < first_arc[state + ONE, EMITTING]
        waiting += is_pending[state]
    while waiting:
        waiting -= 1
        state = pending[waiting]
        so_far, is_pending[state] = _cost_of(keys[state]), False
        for arc in range(first_arc[state, SILENT], first_arc[state + ONE, EMITTING]):
            target, key = arcs[TARGET, arc], _key(so_far + costs[arc], arc)
            before = keys[target]
            if key >> 32 < before >> 32:
                keys[target], reached[count] = key, target
                count += before == UNREACHED
                goes_on = first_arc[target, SILENT] < first_arc[target + ONE, EMITTING]
                if goes_on and not is_pending[target]:
                    pending[waiting], is_pending[target] = target, True
                    waiting += 1
    return count


@inner
def _cutoff_for(keys: Ints, reached: Ints, low: float, most: int, costs: Floats) -> np.float32:
    """A cost that at most `most` of the states stay within, found in the scratch `costs`."""
    high = low
    for n in range(len(reached)):
        costs[n] = _cost_of(keys[reached[n]])
        high = costs[n] if high < costs[n] < np.inf else high
    for _ in range(HALVINGS):
        middle, within = np.float32((low + high) / 2), np.int32(0)
        for n in range(len(reached)):
            within = np.int32(within + (costs[n] <= middle))
        low, high = (middle, high) if within <= most else (low, middle)
    return low


@inner
def _leaving(first_arc: Ints, states: Ints, so_far: Floats, taken: Ints, before: Floats) -> int:
    """Lists the states' arcs that consume a frame, each with the cost so far, and counts them.

    Most states have two, which are written without a branch that the processor could guess wrong.
    """
    count = np.uint64(0)
    for token in range(len(states)):
        first, end = first_arc[states[token], EMITTING], first_arc[states[token], SILENT]
        taken[count], taken[count + ONE] = first, first + ONE
        before[count] = before[count + ONE] = so_far[token]
        more = np.uint64(2)
        while first + more < end:
            taken[count + more], before[count + more] = first + more, so_far[token]
            more += ONE
        count += np.uint64(end - first)
    return np.int64(count)


@plain
def _advance(
    arcs: Ints,
    costs: Floats,
    taken: Ints,
    before: Floats,
    scores: Floats,
    keys: Ints,
    reached: Ints,
) -> tuple[int, np.float32]:
    """Takes the listed arcs. Returns the number of states reached, and the best cost."""
    count, best = np.uint64(0), UNREACHED
    for n in range(len(taken)):
        arc = taken[n]
        target, score = arcs[TARGET, arc], scores[arcs[PDF, arc] * np.uint32(SCORES_APART)]
        key, known = _key(before[n] + costs[arc] + score, arc), keys[target]
        keys[target], reached[count], best = min(key, known), target, min(key, best)
        count += np.uint64(known == UNREACHED)
    return np.int64(count), _cost_of(best)


@inner
def _prune(
    keys: Ints, reached: Ints, best: float, limit: float, tokens: Ints, states: Ints, so_far: Floats
) -> int:
    """Turns keys into tokens, and lists the states within `limit` of the best, with their costs."""
    alive = np.uint64(0)
    for n in range(len(reached)):
        state = reached[n]
        key, keys[state] = keys[state], UNREACHED
        tokens[np.uint64(n)], states[alive], so_far[alive] = key, state, _cost_of(key) - best
        alive += np.uint64(_cost_of(key) - best <= limit)
    return np.int64(alive)


@inner
def _score_needed(
    frames: Floats,
    number: int,
    graph: Graph,
    model: Model,
    scale: float,
    states: Ints,
    scoring: Scoring,
) -> None:
    """Has `scores` hold, for the block of frames `number`, the pdfs that leave `states`."""
    (first_arc, arcs, _, _), (scores, scored_at, needed_at, each, square, block) = graph, scoring
    if scored_at[-1] != number:
        scored_at[-1] = number
        lay_across(frames, number * WIDE, min((number + 1) * WIDE, len(frames)), square, block)
    for token in range(len(states)):
        state = states[token]
        if needed_at[state] != number:
            needed_at[state] = number
            for arc in range(first_arc[state, EMITTING], first_arc[state, SILENT]):
                pdf = arcs[PDF, arc]
                if scored_at[pdf] != number:
                    scored_at[pdf] = number
                    store(
                        scores, (pdf * SCORES_APART,), score_pdf(model, pdf, block, each) * -scale
                    )


@plain
def _search(
    frames: Floats,
    utterance: tuple[int, int, int],
    graph: Graph,
    model: Model,
    settings: tuple[float, float, int, bool],
    scoring: Scoring,
    front: tuple[Ints, Ints, Ints, Floats, Bools, Ints, Floats],
    tokens: Ints,
    first_token: Ints,
) -> tuple[int, float]:
    """The last state of the best complete path, or LOST or OUT_OF_ROOM, and the path's cost."""
    (first, length, start), (scale, beam, max_active, has_silent_arcs) = utterance, settings
    keys, reached, states, so_far, is_pending, taken, before = front
    keys[start], reached[0] = _key(np.float32(0.0), NO_ARC), start
    count, alive, best, passed = 1, 0, np.float32(0.0), 0.0
    for t in range(length + 1):
        if has_silent_arcs:
            count = _follow_silent_arcs(graph, keys, reached, count, states, is_pending)
        first_token[t + 1] = first_token[t] + count
        if first_token[t + 1] > len(tokens):
            keys[:] = UNREACHED
            return OUT_OF_ROOM, np.inf
        limit = np.float32(beam if t < length else np.inf)
        if t < length and 0 < max_active < count:
            limit = min(limit, _cutoff_for(keys, reached[:count], best, max_active, so_far) - best)
        alive = _prune(keys, reached[:count], best, limit, tokens[first_token[t] :], states, so_far)
        passed += best
        if t < length:
            number, lane = divmod(first + t, WIDE)
            _score_needed(frames, number, graph, model, scale, states[:alive], scoring)
            listed = taken[: _leaving(graph[0], states[:alive], so_far, taken, before)]
            scores = scoring[0][lane:]
            count, best = _advance(graph[1], graph[2], listed, before, scores, keys, reached)
    winner, least = LOST, np.inf
    for token in range(alive):
        cost = passed + so_far[token] + graph[3][states[token]]
        if cost < least:
            winner, least = np.int64(states[token]), cost
    return winner, least


@plain
def _trace_back(
    graph: Graph, tokens: Ints, first_token: Ints, length: int, start: int, state: int, path: Ints
) -> int:
    """Writes the arcs that led to `state`, and returns their number, or OUT_OF_ROOM."""
    first_arc, arcs, t, steps = graph[0], graph[1], length, 0
    while t > 0 or state != start:
        if steps == len(path):
            return OUT_OF_ROOM
        token = np.uint64(first_token[t] + (t == 0))  # the very first has no arc
        while arcs[TARGET, tokens[token]] != state:
            token += ONE
        path[steps], state = tokens[token], np.int64(arcs[SOURCE, tokens[token]])
        t, steps = t - (tokens[token] < first_arc[state, SILENT]), steps + 1
    for n in range(steps // 2):
        path[n], path[steps - 1 - n] = path[steps - 1 - n], path[n]
    return steps


@kernel
def best_paths(
    frames: Floats,
    offsets: Ints,
    start_states: Ints,
    graph: Graph,
    model: Model,
    acoustic_scale: float,
    beam: float,
    max_active: int,
) -> tuple[Ints, Ints, Floats]:
    """The best path of each utterance `frames[offsets[i] : offsets[i + 1]]`, from its start state.

    Returns all paths' arcs, the offset of each path among them, and each path's cost. Where the
    beam loses every complete path the search is repeated with a wider one, and then with none.
    `max_active` always holds, unless it is 0. Where no path is found, it is empty and its cost
    infinite.
    """
    first_arc, num_states, num_pdfs = graph[0], len(graph[3]), len(model[3]) - 1
    has_silent_arcs, longest, dim = False, 0, frames.shape[1]
    for state in range(num_states):
        has_silent_arcs |= first_arc[state, SILENT] < first_arc[state + 1, EMITTING]
    for i in range(len(start_states)):
        longest = max(longest, offsets[i + 1] - offsets[i])
    reached, states = np.empty(num_states + 1, np.uint32), np.empty(num_states + 1, np.uint32)
    keys, so_far = np.full(num_states, UNREACHED), np.empty(num_states + 1, np.float32)
    taken, before = np.empty(len(graph[2]) + 2, np.uint32), np.empty(len(graph[2]) + 2, np.float32)
    front = keys, reached, states, so_far, np.zeros(num_states, np.bool_), taken, before
    # It holds only while frames go forwards, so a search that starts again must clear it.
    needed_at = np.full(num_states, -1, np.int32)
    scoring = (
        scratch(1, num_pdfs * SCORES_APART)[0],
        np.full(num_pdfs + 1, -1, np.int32),
        needed_at,
        scratch(largest_mixture(model), WIDE),
        scratch(LANES, dim),
        cleared(padded(dim), WIDE),
    )
    # Memory that is never written costs nothing, so both start large.
    tokens: Ints = np.empty(min((longest + 1) * num_states, FIRST_ROOM), np.uint32)
    paths: Ints = np.empty(2 * len(frames) + num_states, np.uint32)
    first_token, path_offsets = np.zeros(longest + 2, np.int64), np.zeros(len(offsets), np.int64)
    path_costs = np.empty(len(start_states))

    for i in range(len(start_states)):
        length, start, used = (
            offsets[i + 1] - offsets[i],
            np.int64(start_states[i]),
            path_offsets[i],
        )
        for width in (beam, 3 * beam, np.inf):
            settings = acoustic_scale, width, max_active, has_silent_arcs
            given = frames, (offsets[i], length, start), graph, model, settings, scoring, front
            winner, path_costs[i] = _search(*given, tokens, first_token)
            while winner == OUT_OF_ROOM:
                tokens, needed_at[:] = np.empty(4 * len(tokens), np.uint32), -1
                winner, path_costs[i] = _search(*given, tokens, first_token)
            if winner != LOST:
                break
            needed_at[:] = -1
        steps = 0 if winner == LOST else OUT_OF_ROOM
        while steps == OUT_OF_ROOM:
            steps = _trace_back(graph, tokens, first_token, length, start, winner, paths[used:])
            if steps == OUT_OF_ROOM:
                paths = np.concatenate((paths, paths))
        path_offsets[i + 1] = used + steps
    return paths[: path_offsets[-1]], path_offsets, path_costs
