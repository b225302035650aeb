"""Reaching a fixed point of the Infomax rule in far fewer passes than the rule itself takes.

This is L-BFGS over relative updates W <- exp(step) W. It starts each step from the curvature
that the objective would have if the sources were independent, which pairs entry (i, j) with (j, i)
alone (Ablin, Cardoso and Gramfort, 2018).
"""

from collections import deque

import numpy as np

from pyspk import kernels
from pyspk.arrays import Floats

MEMORY = 20  # steps
LEAST_CURVATURE = 0.01
LARGEST_STEP = 0.5  # spectral norm
MAX_HALVINGS = 10


def quasi_newton(
    frames: Floats, start: Floats, tolerance: float, max_iterations: int
) -> tuple[Floats, list[float]]:
    """The matrix, and the largest entry of the gradient at the start and after each iteration."""
    unmixing, identity = start, np.eye(len(start))
    gradient, powers = kernels.infomax_moments(frames, unmixing)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    residuals = [float(abs(gradient).max())]
    while residuals[-1] > tolerance and len(residuals) <= max_iterations:
        step = _direction(gradient, powers, history)
        step *= min(1.0, LARGEST_STEP / np.linalg.norm(step, 2))
        for _ in range(MAX_HALVINGS):
            # Cayley's form of exp(step): unlike I + step, it leaves a rotation a rotation.
            moved = np.linalg.solve(identity - step / 2, unmixing + step @ unmixing / 2)
            new_gradient, powers = kernels.infomax_moments(frames, moved)
            # The mean of the slopes at both ends gives the gain, without the rounding that the
            # difference of two likelihoods has.
            if np.vdot(gradient + new_gradient, step) > 0:
                break
            step /= 2
        if np.vdot(change := gradient - new_gradient, step) > 0:
            history.append((step, change))
        else:
            history.clear()
        unmixing, gradient = moved, new_gradient
        residuals.append(float(abs(gradient).max()))
    return unmixing, residuals


def _direction(gradient: Floats, powers: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    direction, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= weights[-1] * change
    direction = _by_independent_curvature(direction, powers)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction


def _by_independent_curvature(gradient: Floats, powers: Floats) -> Floats:
    of_sources, of_tanh, of_both = powers
    own = np.outer(2 * (1 - of_tanh), of_sources)  # each pair's matrix is [[own, 1], [1, own.T]]
    least = (own + own.T - np.sqrt((own - own.T) ** 2 + 4)) / 2
    own += np.maximum(LEAST_CURVATURE - least, 0)
    solved = (own.T * gradient - gradient.T) / (own * own.T - 1)
    np.fill_diagonal(solved, gradient.diagonal() / (1 + 2 * (of_sources - of_both)))
    return solved
