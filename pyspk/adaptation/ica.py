"""ICA of the cepstra by Infomax: W_SI, W_SD and W_smooth.

Each matrix has the size of the static features. Column 0 is log energy, which passes unchanged.
"""

import logging

import numpy as np

from pyspk import kernels
from pyspk.adaptation.quasi_newton import quasi_newton
from pyspk.arrays import Bools, Floats

log = logging.getLogger(__name__)

Trace = list[tuple[int, float]]  # iterations, and the largest entry of the gradient after them

TRACE_FILE = "convergence.txt"
SOLVERS = ("quasi-newton", "natural-gradient")
TOLERANCE = 1e-4
MAX_ITERATIONS = 20_000
FRAMES_AT_ONCE = 4096
MIN_FRAMES_PER_DIMENSION = 5
SMALLEST_EIGENVALUE = 1e-6  # of the correlation matrix
SMALLEST_SPREAD = 1e-6  # by itself and against the widest column's; any less is a constant
# From N frames, each entry of the gradient is uncertain by about 1 / sqrt(N), and the largest of
# them by about three times that. Going further fits the sample: W_SD turns away from W_SI, and
# its rows stop meaning what the model was trained on.
SAMPLING_ERRORS = 3.0


def learn_w_si(
    frames: Floats,
    tolerance: float = TOLERANCE,
    solver: str = SOLVERS[0],
    trace: Trace | None = None,
) -> Floats:
    """The speaker-independent matrix, from the pooled (N, D) frames of many speakers."""
    return _passing_energy(learn_unmixing(frames[:, 1:], tolerance, solver, trace))


def learn_unmixing(
    frames: Floats, tolerance: float, solver: str = SOLVERS[0], trace: Trace | None = None
) -> Floats:
    """The square matrix that makes all the columns of `frames` independent.

    Where they do not determine one, it only gives each column a variance of 1.
    """
    cepstra = _centred(frames)
    whitening = _whitening(cepstra)
    if whitening is None:
        return _only_scaling(
            cepstra,
            f"it needs {MIN_FRAMES_PER_DIMENSION} frames for each of them, and none that is "
            f"constant or a copy of others; there are {len(frames)} frames",
        )
    if solver == SOLVERS[0]:
        unmixing, residuals = quasi_newton(cepstra, whitening, tolerance, MAX_ITERATIONS)
        steps = list(enumerate(residuals))
    else:  # its kernel tells only where it ended
        unmixing, count, last = kernels.infomax(cepstra, whitening, tolerance, MAX_ITERATIONS)
        steps = [(count, last)]
    iterations, residual = steps[-1]
    if trace is not None:
        trace += steps
    if not residual <= tolerance:
        return _only_scaling(
            cepstra,
            f"Infomax did not converge: after {iterations} iterations the gradient is "
            f"{residual:.2g}, and the tolerance {tolerance:g}",
        )
    log.info("Infomax converged in %d iterations on %d frames", iterations, len(frames))
    return unmixing


def learn_w_sd(frames: Floats, w_si: Floats) -> Floats:
    """One speaker's matrix, or `w_si` itself where the frames are too few to tell.

    It starts from `w_si` without whitening again, so that the rows of the two correspond.
    """
    cepstra = _centred(frames[:, 1:])
    if _whitening(cepstra) is None:
        return w_si
    tolerance = SAMPLING_ERRORS / np.sqrt(len(frames))
    start = np.ascontiguousarray(w_si[1:, 1:], np.float64)
    unmixing, _, residual = kernels.infomax(cepstra, start, tolerance, MAX_ITERATIONS)
    if not residual <= tolerance:
        log.warning("Infomax did not converge on a speaker's %d frames; using W_SI", len(frames))
        return w_si
    return _passing_energy(unmixing)


def smooth(w_si: Floats, w_sd: Floats, alpha: float) -> Floats:
    return (1 - alpha) * w_si + alpha * w_sd


def smooth_back(w_si: Floats, w_sd: Floats, alpha: float) -> Floats:
    """For a model that was trained without ICA: W_smooth, and then back to cepstra."""
    return back_to_cepstra(w_si, smooth(w_si, w_sd, alpha))


def back_to_cepstra(w_si: Floats, w_smooth: Floats) -> Floats:
    return np.linalg.solve(w_si, w_smooth)


def learn_w_smooth(frames: Floats, w_si: Floats, alpha: float) -> Floats:
    """Returns `w_si` itself where `alpha` is 0, or W_SD cannot be learned."""
    w_sd = learn_w_sd(frames, w_si) if alpha else w_si
    return w_si if w_sd is w_si else smooth(w_si, w_sd, alpha)


def _centred(cepstra: Floats) -> Floats:
    centred = np.array(cepstra, np.float32, order="C")
    ((sums, _),) = kernels.cmvn_moments(centred, np.array([0, len(centred)]))
    centred -= np.float32(sums[:-1] / max(len(centred), 1))
    return centred


def _covariance(cepstra: Floats) -> Floats:
    starts = range(0, len(cepstra), FRAMES_AT_ONCE)
    blocks = (cepstra[first : first + FRAMES_AT_ONCE].astype(np.float64) for first in starts)
    return np.sum([block.T @ block for block in blocks], axis=0) / (len(cepstra) - 1)


def _whitening(cepstra: Floats) -> Floats | None:
    """The whitening matrix that changes the standardised cepstra least, if they allow one."""
    if not 0 < MIN_FRAMES_PER_DIMENSION * cepstra.shape[1] <= len(cepstra):
        return None
    covariance = _covariance(cepstra)
    spread = np.sqrt(np.diag(covariance))
    if _is_constant(spread).any():
        return None
    values, vectors = np.linalg.eigh(covariance / np.outer(spread, spread))
    if values[0] < SMALLEST_EIGENVALUE:
        return None
    return (vectors / np.sqrt(values)) @ vectors.T / spread


def _is_constant(spread: Floats) -> Bools:
    return spread <= SMALLEST_SPREAD * spread.max(initial=1.0)


def _only_scaling(cepstra: Floats, reason: str) -> Floats:
    log.warning("ICA only scales the %d features, because %s", cepstra.shape[1], reason)
    spread = cepstra.std(axis=0, dtype=np.float64)
    # Scaling up a constant column would magnify its rounding, and whatever other speech has there.
    return np.diag(1 / np.where(_is_constant(spread), 1.0, spread))


def _passing_energy(unmixing: Floats) -> Floats:
    matrix = np.eye(len(unmixing) + 1)
    matrix[1:, 1:] = unmixing
    return matrix
