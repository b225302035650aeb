"""Writing features, their statistics, and data directories that hold them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pyspk.arrays import Floats, Utterances
from pyspk.features.cmvn import cmvn_statistics
from pyspk.features.provenance import Description, record_path
from pyspk.kaldi.batches import encode_batch, in_batches
from pyspk.kaldi.data_dir import DataContents, DataDir, Table
from pyspk.kaldi.table import Encoded, one_by_one, write_indexed_archive
from pyspk.output import Output
from pyspk.records import format_record

Features = Iterable[tuple[str, Floats]]


class EncodedFeatures(NamedTuple):
    entries: Encoded
    lengths: list[int]


def encode_features(batch: Utterances, compresses: bool = False) -> EncodedFeatures:
    return EncodedFeatures(encode_batch(batch, compresses), batch.lengths.tolist())


def write_features(
    output: Output, stem: str | Path, batches: Iterable[EncodedFeatures], description: Description
) -> dict[str, Table]:
    """Writes the archive and its record, and returns the data-directory tables that index it."""
    lengths: Table = {}

    def counted() -> Iterator[Encoded]:
        for entries, frames in batches:
            lengths.update(zip(entries.keys, map(str, frames), strict=True))
            yield entries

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

    def add(self, batch: Utterances) -> Utterances:
        for key, statistics in zip(batch.keys, cmvn_statistics(batch), strict=True):
            self._totals[self._utt2spk[key]] += statistics
        return batch

    def write(self, output: Output, stem: str | Path) -> Table:
        """Returns the lines of cmvn.scp."""
        return write_indexed_archive(output, stem, one_by_one(sorted(self._totals.items())))


def derive(
    output: Output, data: DataDir, entries: Features, description: Description, folder: str = ""
) -> DataContents:
    """Writes the archives for a copy of `data` with other features, and returns that copy."""
    contents = data.contents(without=("feats.scp", "cmvn.scp"))
    statistics = SpeakerStatistics(data.utt2spk)
    batches = (encode_features(statistics.add(batch)) for batch in in_batches(entries))
    contents.tables.update(write_features(output, Path(folder, "feats"), batches, description))
    contents.tables["cmvn.scp"] = statistics.write(output, Path(folder, "cmvn"))
    return contents
