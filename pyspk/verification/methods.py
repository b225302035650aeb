"""The published systems, by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspk.arrays import Floats, Ints
from pyspk.verification.segmentation import by_kmeans, by_level_building, by_level_building_and_dtw


@dataclass(frozen=True)
class Method:
    segment: Callable[[Sequence[Floats]], list[Ints]]
    energy_weighted: bool = False


METHODS = {
    "kmeans": Method(by_kmeans),
    "level_building": Method(by_level_building),
    "level_building_dtw": Method(by_level_building_and_dtw),
    "energy_weighted": Method(by_level_building_and_dtw, energy_weighted=True),
}
