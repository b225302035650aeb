"""Adaptation directories: each speaker's transforms, tied to the model that they suit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyspk.acoustic.model_dir import ModelDir
from pyspk.adaptation.speaker import Speaker
from pyspk.arrays import Floats
from pyspk.errors import InputError
from pyspk.features.chain_files import RECORD as CHAIN_RECORD
from pyspk.features.chain_files import read_chain, write_chain
from pyspk.kaldi.table import encode_matrix, read_archive, read_matrix, write_archive
from pyspk.output import Output
from pyspk.records import format_record, read_record

RECORD = "adaptation.json"
FIELDS = {
    "model": str,
    "archives": list[str],
    "backoff": dict[str, tuple[float, float]],
    "classes": list[int] | None,
}
ICA_ARCHIVE = "ica.ark"
UNADAPTED_TRANSFORM = "unadapted.mat"
# By field of Speaker. None is trans.*: transform-feats must never be given a part alone.
ARCHIVES = {
    "w_smooth": ICA_ARCHIVE,
    "feature_transform": "fmllr.ark",
    "mean_transforms": "mean_transforms.ark",
    "variance_scales": "variance_scales.ark",
    "mean_offsets": "mean_offsets.ark",
}


def write_transforms(
    output: Output, name: str, matrices: Iterable[tuple[str, Floats | None]]
) -> bool:
    """Writes the matrices that there are, and says whether there were any. A stack becomes one."""
    entries = [
        (key, matrix.reshape(-1, matrix.shape[-1]).astype(np.float32))
        for key, matrix in matrices
        if matrix is not None
    ]
    if entries:
        write_archive(output, name, entries)
    return bool(entries)


def write_speakers(output: Output, speakers: Mapping[str, Speaker], model_dir: ModelDir) -> None:
    """The speakers must come from one Estimator."""
    if (output.directory / CHAIN_RECORD).exists() and not (output.directory / RECORD).exists():
        raise InputError(f"{output.directory} holds a model or ICA; write to another directory")
    items = sorted(speakers.items())
    classes = items[0][1].classes
    record = {
        "model": model_dir.means_digest(),
        "archives": [
            name
            for part, name in ARCHIVES.items()
            if write_transforms(output, name, ((key, getattr(s, part)) for key, s in items))
        ],
        "backoff": {key: speaker.backoff for key, speaker in items},
        "classes": None if classes is None else classes.tolist(),
    }
    output.write(RECORD, format_record(record))
    output.write(UNADAPTED_TRANSFORM, encode_matrix(model_dir.usual_transform))
    write_chain(output, model_dir.chain)


def read_speakers(directory: Path, model_dir: ModelDir | None = None) -> dict[str, Speaker]:
    """Each speaker's transforms. They are refused if they were not estimated for `model_dir`."""
    record = read_record(directory / RECORD, "steps/adapt.sh", "classes", **FIELDS)
    if model_dir and record["model"] != model_dir.means_digest():
        raise InputError(f"{directory} was estimated for another model; run steps/adapt.sh again")
    chain, classes = read_chain(directory), record["classes"]
    listed = set(record["archives"])
    if classes is None:
        fits = listed.isdisjoint([ARCHIVES["mean_transforms"], ARCHIVES["variance_scales"]])
    else:
        fits = not model_dir or len(classes) == model_dir.model.mixtures.num_pdfs
    fits &= all(0 <= share <= 1 for shares in record["backoff"].values() for share in shares)
    if not (fits and listed <= set(ARCHIVES.values())):
        raise InputError(f"{directory / RECORD} is damaged; run steps/adapt.sh again")
    dim, count = chain.output_dim, max(classes or [0]) + 1
    shapes = {
        "w_smooth": (chain.dim, chain.dim),
        "feature_transform": (dim, dim + 1),
        "mean_transforms": (count, dim, dim + 1),
        "variance_scales": (count, dim),
        "mean_offsets": model_dir.model.mixtures.means.shape if model_dir else (-1, dim),
    }
    fields: dict[str, dict[str, Any]] = {
        key: {"backoff": tuple(shares), "classes": classes and np.array(classes)}
        for key, shares in record["backoff"].items()
    }
    for part, name in ARCHIVES.items():
        if name not in record["archives"]:
            continue
        found, shape = dict(read_archive(directory / name)), shapes[part]
        if found.keys() != fields.keys():
            raise InputError(f"{directory}: {name} and {RECORD} differ in speakers")
        for key, matrix in found.items():
            rows = np.prod(shape[:-1]) if shape[0] > 0 else len(matrix)
            if matrix.shape != (rows, shape[-1]) or not np.isfinite(matrix).all():
                raise InputError(f"{directory / name}: {key} needs {rows} x {shape[-1]} numbers")
            fields[key][part] = matrix.reshape(shape)
    return {key: Speaker(**parts) for key, parts in fields.items()}


def kaldi_transforms(directory: Path, names: Iterable[str]) -> tuple[dict[str, Floats], list[str]]:
    """What Kaldi must apply after the feature chain for each speaker, and who is unadapted."""
    speakers, chain = read_speakers(directory), read_chain(directory)
    if any(speaker.changes_model for speaker in speakers.values()):
        raise InputError(
            f"{directory} also changes the model, which a feature transform cannot carry; "
            "run steps/adapt.sh with --feature-only, or use steps/export_models.sh"
        )
    usual = read_matrix(directory / UNADAPTED_TRANSFORM)
    transforms = dict.fromkeys(names, usual)
    for name in transforms.keys() & speakers.keys():
        speaker = speakers[name]
        if speaker.feature_transform is None:
            speaker = replace(speaker, feature_transform=usual)
        transforms[name] = speaker.kaldi_transform(chain)
    return transforms, [name for name in transforms if name not in speakers]
