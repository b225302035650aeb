"""Adaptation directories: each speaker's transforms, tied to the model that they suit."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pyspk.acoustic.model_dir import ModelDir
from pyspk.adaptation.speaker import Speaker
from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.chain import FeatureChain
from pyspk.kaldi.table import read_archive, write_archive
from pyspk.kaldi.text import format_keyed
from pyspk.output import Output
from pyspk.records import format_record, read_record

RECORD = "adaptation.json"
ICA_ARCHIVE = "ica.ark"
MEANS_ARCHIVE = "mean_transforms.ark"  # not trans.*: transform-feats must never be given these


def write_transforms(
    output: Output, name: str, matrices: Iterable[tuple[str, Floats | None]]
) -> bool:
    """Writes the matrices that there are, and says whether there were any."""
    entries = [(key, matrix.astype(np.float32)) for key, matrix in matrices if matrix is not None]
    if entries:
        write_archive(output, name, entries)
    return bool(entries)


def write_speakers(output: Output, speakers: Mapping[str, Speaker], model_dir: ModelDir) -> None:
    items = speakers.items()
    record = {
        "model": model_dir.means_digest(),
        "ica": write_transforms(output, ICA_ARCHIVE, ((k, s.w_smooth) for k, s in items)),
        "mllr": write_transforms(output, MEANS_ARCHIVE, ((k, s.mean_transform) for k, s in items)),
    }
    output.write(RECORD, format_record(record))
    if record["ica"]:
        output.write("alpha", format_keyed({key: f"{speaker.alpha:g}" for key, speaker in items}))
    model_dir.chain.write(output)


def read_speakers(directory: Path, model_dir: ModelDir | None = None) -> dict[str, Speaker]:
    """Each speaker's transforms. They are refused if they were not estimated for `model_dir`."""
    record = read_record(directory / RECORD, "steps/adapt.sh", "model", "ica", "mllr")
    if model_dir and record["model"] != model_dir.means_digest():
        raise InputError(f"{directory} was estimated for another model; run steps/adapt.sh again")
    chain = FeatureChain.read(directory)

    def matrices(name: str, shape: tuple[int, ...]) -> dict[str, Floats]:
        found = dict(read_archive(directory / name))
        for speaker, matrix in found.items():
            if matrix.shape != shape or not np.isfinite(matrix).all():
                raise InputError(f"{directory / name}: {speaker} needs a finite {shape} matrix")
        return found

    ica = matrices(ICA_ARCHIVE, (chain.dim, chain.dim)) if record["ica"] else {}
    means = matrices(MEANS_ARCHIVE, chain.kaldi_transform(None).shape) if record["mllr"] else {}
    if ica and means and ica.keys() != means.keys():
        raise InputError(f"{directory}: {ICA_ARCHIVE} and {MEANS_ARCHIVE} differ in speakers")
    return {key: Speaker(ica.get(key), means.get(key)) for key in ica | means}
