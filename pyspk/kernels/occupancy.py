"""The forward-backward algorithm for an HMM in which any state may follow any other."""

import numpy as np

from pyspk.arrays import Floats
from pyspk.kernels.jit import inner, kernel

NEGLIGIBLE_SHARE = 2e-3  # of the largest


@inner
def _spread(shares: Floats, transitions: Floats, reached: Floats) -> None:
    """`reached = shares @ transitions`, up to a factor. Few states have a share that counts."""
    largest = np.float32(0.0)
    for state in range(len(shares)):
        largest = max(largest, shares[state])
    reached[:] = 0.0
    for state in range(len(shares)):
        if shares[state] > np.float32(NEGLIGIBLE_SHARE) * largest:
            share = shares[state] / largest
            for other in range(len(reached)):
                reached[other] += share * transitions[state, other]


@kernel
def forward_backward(
    likelihoods: Floats, initial: Floats, transitions: Floats, transposed: Floats
) -> Floats:
    """Each state's posterior at each frame. All inputs must be positive."""
    num_frames, num_states = likelihoods.shape
    posteriors = np.empty_like(likelihoods)
    reached, shares = initial.copy(), np.empty_like(initial)
    for t in range(num_frames):
        for state in range(num_states):
            posteriors[t, state] = reached[state] * likelihoods[t, state]
        _spread(posteriors[t], transitions, reached)
    reached[:] = 1.0
    for t in range(num_frames - 1, -1, -1):
        total = np.float32(0.0)
        for state in range(num_states):
            posteriors[t, state] *= reached[state]
            total += posteriors[t, state]
            shares[state] = reached[state] * likelihoods[t, state]
        for state in range(num_states):
            posteriors[t, state] /= total
        _spread(shares, transposed, reached)
    return posteriors
