"""Aligning a data directory, and the `ali.JOB.gz` files that hold the result."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from pyspk.acoustic.model_dir import ModelDir
from pyspk.acoustic.search import Aligner, require_aligned
from pyspk.arrays import Ints, offsets_of
from pyspk.errors import InputError, concerning
from pyspk.features.source import FeatureSource
from pyspk.kaldi.lang import Transcript
from pyspk.kaldi.table import read_by_job, write_archive
from pyspk.kaldi.transitions import Transitions
from pyspk.output import Output, is_present
from pyspk.parallel import Workers

Alignments = Mapping[str, Ints]  # a transition-id for each frame of each utterance


def align_source(
    aligner: Aligner,
    model_dir: ModelDir,
    source: FeatureSource,
    transcripts: Mapping[str, Transcript],
    workers: Workers,
) -> Alignments:
    shards = [(part, [transcripts[key] for key in part.keys]) for part in source.shards()]
    alignments = dict(workers.total(partial(_align_part, aligner, model_dir), shards))
    with concerning(source.origin):
        require_aligned([key for key, alignment in alignments.items() if not alignment[0]])
    return alignments


def _align_part(
    aligner: Aligner, model_dir: ModelDir, part: tuple[FeatureSource, Sequence[Transcript]]
) -> list[tuple[str, Ints]]:
    features = model_dir.chain.finish(part[0].read())
    alignment, _ = aligner.try_align(model_dir.unadapted, features, aligner.graphs(part[1]))
    return features.split(alignment)


def write_alignments(output: Output, alignments: Alignments) -> None:
    write_archive(output, "ali.1.gz", sorted(alignments.items()))
    output.write("num_jobs", "1\n")


def read_alignments(directory: Path, transitions: Transitions) -> Alignments:
    if not is_present(directory / "ali.1.gz"):
        raise InputError(f"{directory} holds no alignments; steps/align_si.sh makes them")
    found = read_by_job(directory, "ali.{}.gz")
    if not found:
        raise InputError(f"{directory}: the alignments are empty")
    if not all(each.dtype.kind == "i" and each.size for each in found.values()):
        raise InputError(f"{directory}: an alignment is empty, or is not of whole numbers")
    joined, starts = (
        np.concatenate(list(found.values())),
        offsets_of(list(map(len, found.values()))),
    )
    if not 0 < joined.min() <= joined.max() < len(transitions.pdf):
        raise InputError(f"{directory}: the alignments do not belong to its final.mdl")
    if not np.isin(starts[:-1], transitions.phone_starts(joined)).all():
        raise InputError(f"{directory}: an alignment begins or ends in the middle of a phone")
    return found
