"""Writing features, their statistics, and data directories that hold them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pyspk.arrays import Floats
from pyspk.features.cmvn import cmvn_statistics
from pyspk.features.provenance import Description, record_path
from pyspk.kaldi.data_dir import DataContents, DataDir, Table
from pyspk.kaldi.table import write_indexed_archive
from pyspk.output import Output
from pyspk.records import format_record

Features = Iterable[tuple[str, Floats]]


def write_features(
    output: Output, stem: str | Path, entries: Features, description: Description
) -> dict[str, Table]:
    """Writes the archive and its record, and returns the data-directory tables that index it."""
    lengths = {}

    def counted() -> Iterator[tuple[str, Floats]]:
        for key, matrix in entries:
            lengths[key] = str(len(matrix))
            yield key, matrix.astype(np.float32, copy=False)

    locations = write_indexed_archive(output, stem, counted())
    record = str(record_path(next(iter(locations.values()))))
    output.write(record, format_record(description))
    output.keep_as(record, record)
    return {"feats.scp": locations, "utt2num_frames": lengths}


class SpeakerStatistics:
    """Adds up each speaker's statistics from the features that pass through it."""

    def __init__(self, utt2spk: Mapping[str, str]) -> None:
        self._utt2spk = utt2spk
        self._totals: dict[str, Any] = defaultdict(float)

    def add(self, entry: tuple[str, Floats]) -> tuple[str, Floats]:
        self._totals[self._utt2spk[entry[0]]] += cmvn_statistics(entry[1])
        return entry

    def write(self, output: Output, stem: str | Path) -> Table:
        """Returns the lines of cmvn.scp."""
        return write_indexed_archive(output, stem, sorted(self._totals.items()))


def derive(
    output: Output, data: DataDir, entries: Features, description: Description, folder: str = ""
) -> DataContents:
    """Writes the archives for a copy of `data` with other features, and returns that copy."""
    contents, statistics = (
        data.contents(without=("feats.scp", "cmvn.scp")),
        SpeakerStatistics(data.utt2spk),
    )
    counted = map(statistics.add, entries)
    contents.tables.update(write_features(output, Path(folder, "feats"), counted, description))
    contents.tables["cmvn.scp"] = statistics.write(output, Path(folder, "cmvn"))
    return contents
