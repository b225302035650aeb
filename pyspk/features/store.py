"""A data directory's features, and the record of how they were made."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pyspk.arrays import Floats, Utterances
from pyspk.errors import InputError
from pyspk.features.cmvn import Normalisation, apply_cmvn, cmvn_statistics
from pyspk.kaldi.data_dir import FEATURE_RECORD, DataDir, Table
from pyspk.kaldi.stream import parse_number
from pyspk.kaldi.table import read_locations, write_indexed_archive
from pyspk.kaldi.text import read_text
from pyspk.output import Output
from pyspk.records import format_record, read_record

log = logging.getLogger(__name__)

# The front end's settings, if it was ours, and an entry for each step that changed its output.
Description = Mapping[str, Any]
PROCESSING_STEPS = ("endpoints", "ica", "vts", "centred")
DEFAULT_FRAME_SHIFT = 0.01


def read_description(data: DataDir) -> Description:
    return read_record(data.path / FEATURE_RECORD, "") if data.has(FEATURE_RECORD) else {}


def read_frame_shift(data: DataDir) -> float:
    if not data.has("frame_shift"):
        return DEFAULT_FRAME_SHIFT
    return parse_number(float, read_text(data.path / "frame_shift"))


def iterate_features(data: DataDir) -> Iterator[tuple[str, Floats]]:
    dim = None
    for key, matrix in read_locations(data.table("feats.scp")):
        if matrix.ndim != 2 or not matrix.size:
            raise InputError(f"{data.path}: the features of {key} are empty, or not a matrix")
        dim = dim or matrix.shape[1]
        if matrix.shape[1] != dim:
            raise InputError(f"{data.path}: {key} has {matrix.shape[1]} dimensions, others {dim}")
        if not np.isfinite(matrix).all():
            raise InputError(f"{data.path}: the features of {key} hold NaN or infinity")
        yield key, matrix.astype(np.float32, copy=False)


def read_features(data: DataDir) -> Utterances:
    return Utterances.stack(dict(iterate_features(data)))


def read_matching_features(data: DataDir, expected: Description, dim: int) -> Utterances:
    """Features for a model that was made from `dim` dimensions with the `expected` description."""
    found = read_description(data)
    comparable = "kind" in expected and "kind" in found
    names = sorted({*expected, *found}) if comparable else PROCESSING_STEPS
    if comparable and expected["kind"] != found["kind"]:
        names = ["kind"]
    differences = [
        f"{name} is {found.get(name, 'not applied')}, not {expected.get(name, 'left out')}"
        for name in names
        if found.get(name) != expected.get(name)
    ]
    if differences:
        cause = f"their {FEATURE_RECORD} differs" if found else f"they have no {FEATURE_RECORD}"
        raise InputError(
            f"{data.path}: the features do not suit the model: {'; '.join(differences)}. "
            f"Make them by the same steps as its training features; {cause}"
        )
    if ("kind" in expected) != ("kind" in found):
        log.warning("features made elsewhere have no record, so only their size is checked")
    features = read_features(data)
    if features.dim != dim:
        raise InputError(f"{data.path}: the features have {features.dim} dimensions, not {dim}")
    return features


def normalise(data: DataDir, features: Utterances, options: Normalisation) -> Utterances:
    if not options.norm_means:
        return features
    if options.scope == "utterance":
        statistics = [cmvn_statistics(frames) for _, frames in features.items()]
    else:
        by_speaker = dict(read_locations(data.table("cmvn.scp")))
        for speaker, matrix in by_speaker.items():
            is_sound = matrix.shape == (2, features.dim + 1) and np.isfinite(matrix).all()
            if not is_sound or matrix[0, -1] < 1:
                raise InputError(
                    f"{data.path}/cmvn.scp: the statistics of {speaker} do not fit the features; "
                    "run steps/compute_cmvn_stats.sh again"
                )
        statistics = [by_speaker[data.utt2spk[key]] for key in features.keys]
    return apply_cmvn(features, np.array(statistics, np.float64), options)


def speaker_indices(data: DataDir, features: Utterances) -> dict[str, list[int]]:
    index_of = {key: index for index, key in enumerate(features.keys)}
    return {speaker: [index_of[key] for key in keys] for speaker, keys in data.spk2utt.items()}


def write_features(
    output: Output, stem: str | Path, entries: Iterable[tuple[str, Floats]]
) -> dict[str, Table]:
    """Writes the archive, and returns the data-directory tables that describe it."""
    lengths = {}

    def counted() -> Iterator[tuple[str, Floats]]:
        for key, matrix in entries:
            lengths[key] = str(len(matrix))
            yield key, matrix.astype(np.float32, copy=False)

    return {"feats.scp": write_indexed_archive(output, stem, counted()), "utt2num_frames": lengths}


def write_cmvn(
    output: Output, stem: str | Path, data: DataDir, entries: Iterable[tuple[str, Floats]]
) -> Table:
    """Writes each speaker's statistics, and returns the lines of cmvn.scp."""
    totals: dict[str, Any] = dict.fromkeys(data.spk2utt, 0.0)
    for key, frames in entries:
        totals[data.utt2spk[key]] += cmvn_statistics(frames)
    return write_indexed_archive(output, stem, totals.items())


def write_derived(
    output: Output, data: DataDir, features: Mapping[str, Floats], description: Description
) -> None:
    """Writes a copy of `data` with other features of the same frames."""
    contents = data.contents(without=("feats.scp", "cmvn.scp"))
    contents.tables.update(write_features(output, "feats", features.items()))
    contents.tables["cmvn.scp"] = write_cmvn(output, "cmvn", data, features.items())
    contents.files[FEATURE_RECORD] = format_record(description).encode()
    contents.write(output)
