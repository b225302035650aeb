"""Viterbi for the passphrase HMM: each frame keeps its state or takes the next, at no cost."""

import numpy as np

from pyspk.arrays import Floats, Ints
from pyspk.kernels.jit import kernel


@kernel
def align_left_to_right(loglikes: Floats, offsets: Ints, num_states: int) -> Ints:
    """The state of each frame, on the best path from the first state to the last.

    Utterance i is `loglikes[offsets[i] : offsets[i + 1], :num_states]`. One with fewer frames
    than states has no such path, and gets -1 throughout.
    """
    states = np.full(len(loglikes), -1, np.int32)
    longest = 0
    for i in range(len(offsets) - 1):
        longest = max(longest, offsets[i + 1] - offsets[i])
    # State j is in column j + 1: a barred column 0 keeps the inner loop free of branches.
    best = np.full((longest + 1, num_states + 1), -np.inf, np.float32)
    for i in range(len(offsets) - 1):
        first, length = offsets[i], offsets[i + 1] - offsets[i]
        if length < num_states:
            continue
        best[0, 0] = 0.0
        for t in range(length):
            before, now, frame = best[t], best[t + 1], loglikes[first + t]
            for j in range(num_states):
                stay, enter = before[j + 1], before[j]
                now[j + 1] = (stay if stay > enter else enter) + frame[j]
        state = num_states - 1
        for t in range(length - 1, -1, -1):
            states[first + t] = state
            if state > 0 and (state == t or best[t, state] > best[t, state + 1]):
                state -= 1
    return states
