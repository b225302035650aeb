"""Linear prediction by the autocorrelation method, and its cepstra."""

import numpy as np

from pyspk.arrays import Floats
from pyspk.kernels.jit import kernel

# Levinson's recursion stops here: the frame is silent, or already perfectly predicted.
SMALLEST_RELATIVE_ERROR = 1e-10


@kernel
def lpc_cepstra(frames: Floats, order: int, num_cepstra: int) -> Floats:
    """Cepstra 1 to `num_cepstra` of each windowed frame's all-pole model."""
    num_frames, length = frames.shape
    cepstra = np.empty((num_frames, num_cepstra), np.float32)
    correlation = np.empty(order + 1)
    predictor, earlier = np.empty(max(order, num_cepstra) + 1), np.empty(order + 1)
    cepstrum = np.empty(num_cepstra + 1)
    for t in range(num_frames):
        frame = frames[t]
        for lag in range(order + 1):
            later, total = frame[lag:], 0.0
            for n in range(length - lag):
                total += np.float64(frame[n]) * later[n]
            correlation[lag] = total

        predictor[:] = 0.0
        error = correlation[0]
        for i in range(1, order + 1):
            if error <= SMALLEST_RELATIVE_ERROR * correlation[0]:
                break
            unexplained = correlation[i]
            for j in range(1, i):
                unexplained -= predictor[j] * correlation[i - j]
                earlier[j] = predictor[j]
            reflection = predictor[i] = unexplained / error
            for j in range(1, i):
                predictor[j] -= reflection * earlier[i - j]
            error *= 1.0 - reflection * reflection

        for n in range(1, num_cepstra + 1):
            total = predictor[n]
            for k in range(1, n):
                total += k / n * cepstrum[k] * predictor[n - k]
            cepstrum[n] = cepstra[t, n - 1] = total
    return cepstra
