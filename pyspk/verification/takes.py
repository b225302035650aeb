"""The published front end's last step: endpoints, and log energy between 0 and 1."""

import numpy as np

from pyspk.arrays import Floats
from pyspk.features.digital_silence import DigitalSilence
from pyspk.features.endpoints import find_endpoints

ENDPOINT_THRESHOLD = 0.15
LEAST_ENERGY_RANGE = 1.0  # of log energy; steady noise stays within this


def prepare_take(
    features: Floats, threshold: float = ENDPOINT_THRESHOLD, silence: DigitalSilence | None = None
) -> tuple[Floats, int]:
    """The speech in (N, D) features whose column 0 is log energy, and its first frame."""
    live = silence.between(features[:, 0]) if silence else slice(None)
    speech = find_endpoints(features[:, 0], threshold, within=live)
    take = np.array(features[speech], np.float32, order="C")
    energy = take[:, 0]
    energy -= energy.min()
    energy /= energy.max() or 1.0
    return take, speech.start
