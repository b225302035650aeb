"""Viterbi for the passphrase HMM: each frame keeps its state or takes the next, at no cost."""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel
from pyspk.kernels.simd import LANES, bits_where_less, load_first, maximum, shifted, splat, store


@kernel
def align_left_to_right(loglikes: Floats, offsets: Ints) -> Ints:
    """The state of each frame, on the best path from the first state to the last.

    Utterance i is `loglikes[offsets[i] : offsets[i + 1]]`, with a column for each state. One with
    fewer frames than states has no such path, and gets -1 throughout.
    """
    num_states, states = loglikes.shape[1], np.empty(len(loglikes), np.int32)
    longest, strips = 0, (num_states + LANES - 1) // LANES
    for i in range(len(offsets) - 1):
        longest = max(longest, offsets[i + 1] - offsets[i])
    # A strip of LANES states stays in a register for all frames, and leaves the next its scores.
    left = np.empty((longest * (strips > 1), LANES), np.float32)
    entered = np.empty((strips, longest), np.uint16)  # a bit for each state
    for i in range(len(offsets) - 1):
        first, length = offsets[i], offsets[i + 1] - offsets[i]
        if length < num_states:
            states[first : first + length] = -1
            continue
        for strip in range(strips):
            best, lowest = splat(-np.inf), strip * LANES
            for t in range(length):
                below = splat(left[t, LANES - 1] if strip else -np.inf if t else 0.0)
                if strips > 1:
                    store(left, (t, 0), best)
                entering = shifted(below, best)
                entered[strip, t] = bits_where_less(best, entering)
                heard = load_first(loglikes, (first + t, lowest), num_states - lowest)
                best = maximum(best, entering) + heard
        t, state = length - 1, num_states - 1
        for strip in range(strips - 1, -1, -1):
            while t >= 0 and state >= strip * LANES:
                states[np.uint64(first + t)] = state
                state -= entered[strip, np.uint64(t)] >> (state & (LANES - 1)) & 1
                state, t = min(state, t - 1), t - 1
    return states
