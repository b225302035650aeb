"""Beam Viterbi over a list of arcs, for both alignment and decoding.

A graph is five arrays. State s has the arcs `first_arc[s]` to `first_arc[s + 1]`; each has a
`target`, a `cost` and the `column` of log-likelihoods that it consumes, or -1 to consume no frame.
`final_cost` is infinite where a state is not final.

A token is one way of being in a state at a frame: a row of (arc, previous token, state).
"""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel

ARC, PREVIOUS, STATE = 0, 1, 2
HALVINGS = 12


@kernel
def _enlarged(array: Ints, used: int, needed: int) -> Ints:
    larger = np.empty((2 * needed, array.shape[1]), np.int32)
    for row in range(used):
        for field in range(array.shape[1]):
            larger[row, field] = array[row, field]
    return larger


@kernel
def _follow_epsilons(
    first_arc: Ints,
    target: Ints,
    column: Ints,
    cost: Floats,
    tokens: Ints,
    totals: Floats,
    token_of: Ints,
    begin: int,
    end: int,
) -> int:
    """Extends one frame's tokens along arcs that consume nothing, and returns their new end."""
    token = begin
    while token < end:
        following = token + 1
        state = tokens[token, STATE]
        for arc in range(first_arc[state], first_arc[state + 1]):
            if column[arc] >= 0:
                continue
            total = totals[token - begin] + cost[arc]
            reached = token_of[target[arc]]
            if reached < begin:
                reached = token_of[target[arc]] = end
                end += 1
            elif total >= totals[reached - begin]:
                continue
            tokens[reached, ARC], tokens[reached, PREVIOUS] = arc, token
            tokens[reached, STATE], totals[reached - begin] = target[arc], total
            following = min(following, reached)  # an improved token has to be extended again
        token = following
    return end


@kernel
def _cutoff_for(totals: Floats, most: int) -> float:
    """A total that at most `most` tokens stay within, and about so many."""
    low, high = np.inf, -np.inf
    for total in totals:
        if total < np.inf:
            low, high = min(low, total), max(high, total)
    for _ in range(HALVINGS):
        middle, within = (low + high) / 2, 0
        for token in range(len(totals)):
            within += totals[token] <= middle
        low, high = (middle, high) if within <= most else (low, middle)
    return low


@kernel
def _best_token(
    loglikes: Floats,
    first_arc: Ints,
    target: Ints,
    column: Ints,
    cost: Floats,
    final_cost: Floats,
    start: int,
    has_epsilons: bool,
    acoustic_scale: float,
    beam: float,
    max_active: int,
    tokens: Ints,
) -> tuple[Ints, int, float]:
    """Returns the tokens, the last one of the best complete path (or -1), and that path's cost."""
    num_states = len(final_cost)
    token_of = np.full(num_states, -1, np.int32)
    totals, new_totals = np.empty(num_states), np.empty(num_states)
    tokens[0, ARC], tokens[0, PREVIOUS], tokens[0, STATE] = -1, -1, start
    token_of[start], totals[0] = 0, 0.0
    begin, end, best = 0, 1, 0.0
    for t in range(len(loglikes) + 1):
        if has_epsilons:
            end = _follow_epsilons(
                first_arc, target, column, cost, tokens, totals, token_of, begin, end
            )
        if t == len(loglikes):
            break
        if end + num_states > len(tokens):
            tokens = _enlarged(tokens, end, end + num_states)
        cutoff, best, new_end = best + beam, np.inf, end
        if 0 < max_active < end - begin:
            cutoff = min(cutoff, _cutoff_for(totals[: end - begin], max_active))
        frame = loglikes[t]
        # Unsigned indices spare numba its test for negative ones.
        for token in range(np.uint32(begin), np.uint32(end)):
            so_far = totals[np.uint32(token - begin)]
            if so_far > cutoff:
                continue
            state = np.uint32(tokens[token, STATE])
            for arc in range(np.uint32(first_arc[state]), np.uint32(first_arc[state + 1])):
                if column[arc] < 0:
                    continue
                total = so_far + cost[arc] - acoustic_scale * frame[np.uint32(column[arc])]
                next_state = np.uint32(target[arc])
                reached = token_of[next_state]
                if reached < end:
                    reached = token_of[next_state] = new_end
                    tokens[np.uint32(reached), STATE] = next_state
                    new_end += 1
                elif total >= new_totals[np.uint32(reached - end)]:
                    continue
                tokens[np.uint32(reached), ARC], tokens[np.uint32(reached), PREVIOUS] = arc, token
                new_totals[np.uint32(reached - end)] = total
                best = min(best, total)
        begin, end, totals, new_totals = end, new_end, new_totals, totals
    winner, best = -1, np.inf
    for token in range(begin, end):
        total = totals[token - begin] + final_cost[tokens[token, STATE]]
        if total < best:
            winner, best = token, total
    return tokens, winner, best


@kernel
def viterbi(
    loglikes: Floats,
    offsets: Ints,
    first_arc: Ints,
    target: Ints,
    column: Ints,
    cost: Floats,
    final_cost: Floats,
    start: int,
    acoustic_scale: float,
    beam: float,
    max_active: int,
) -> tuple[Ints, Ints, Floats]:
    """The best path of each utterance `loglikes[offsets[i] : offsets[i + 1]]`.

    Returns all paths' arcs, the offset of each path among them, and each path's cost. Where the
    beam loses every complete path the search is repeated with a wider one, and then with none.
    `max_active` always holds, unless it is 0. Where no path is found, it is empty and its cost
    infinite.
    """
    num_utterances = len(offsets) - 1
    has_epsilons = False
    for arc in range(len(column)):
        has_epsilons |= column[arc] < 0
    tokens: Ints = np.empty((2 * len(final_cost), 3), np.int32)
    paths: Ints = np.empty((len(loglikes), 1), np.int32)
    path_offsets = np.zeros(num_utterances + 1, np.int64)
    path_costs = np.empty(num_utterances)
    for i in range(num_utterances):
        frames = loglikes[offsets[i] : offsets[i + 1]]
        for width in (beam, 3 * beam, np.inf):
            tokens, winner, path_costs[i] = _best_token(
                frames, first_arc, target, column, cost, final_cost, start, has_epsilons,
                acoustic_scale, width, max_active, tokens,
            )  # fmt: skip
            if winner >= 0:
                break
        end, token = path_offsets[i], winner
        while token > 0:
            end, token = end + 1, tokens[token, PREVIOUS]
        if end > len(paths):
            paths = _enlarged(paths, path_offsets[i], end)
        path_offsets[i + 1] = end
        for position in range(end - 1, path_offsets[i] - 1, -1):
            paths[position, 0], winner = tokens[winner, ARC], tokens[winner, PREVIOUS]
    return paths[: path_offsets[-1], 0], path_offsets, path_costs
