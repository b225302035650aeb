"""A feature chain on disk: in our record, and in the files that Kaldi's scripts go by."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from pyspk.errors import InputError, concerning
from pyspk.features.chain import FeatureChain
from pyspk.features.cmvn import Normalisation
from pyspk.features.deltas import Deltas
from pyspk.features.splicing import Projection, Splice
from pyspk.kaldi.table import encode_matrix, read_matrix
from pyspk.kaldi.text import read_text
from pyspk.output import Output, is_present
from pyspk.records import format_record, read_record

Parsed = TypeVar("Parsed")

RECORD = "chain.json"
FIELDS = {
    "states": str | None,
    "features": dict | None,
    "dim": int,
    "normalisation": Normalisation,
    "ica": bool,
    "trained_on_w_smooth": bool | None,
    "deltas": Deltas | None,
    "splice": Splice | None,
}


def require_no_model(output: Output) -> None:
    if (output.directory / "final.mdl").exists():
        raise InputError(f"{output.directory} holds a model; write to another directory")


def write_chain(output: Output, chain: FeatureChain) -> None:
    """For a directory without a model: one with a model has its own chain, which must stay."""
    require_no_model(output)
    _write_record(output, chain, None, Path())


def write_model_chain(output: Output, chain: FeatureChain, states: str, folder: Path) -> None:
    """`states` names the model, so that one which another tool puts in its place is noticed."""
    _write_record(output, chain, states, folder)
    others = ("ica.mat", "projection.mat", "final.mat", "splice_opts", "delta_opts")
    output.supersede(str(folder / name) for name in others)
    if projection := chain.folded().projection:
        output.write(folder / "splice_opts", projection.splice.kaldi_options() + "\n")
        output.write(folder / "final.mat", encode_matrix(projection.matrix))
    else:
        output.write(folder / "delta_opts", chain.deltas.kaldi_options() + "\n")


def _write_record(output: Output, chain: FeatureChain, states: str | None, folder: Path) -> None:
    fields = {
        "states": states,
        "features": chain.source,
        "dim": chain.dim,
        "normalisation": dataclasses.asdict(chain.normalisation),
        "ica": chain.w_si is not None,
        "trained_on_w_smooth": chain.trained_on_w_smooth,
        "deltas": dataclasses.asdict(chain.deltas),
        "splice": dataclasses.asdict(chain.projection.splice) if chain.projection else None,
    }
    output.write(folder / RECORD, format_record(fields))
    output.write(folder / "cmvn_opts", chain.normalisation.kaldi_options() + "\n")
    if chain.w_si is not None:
        output.write(folder / "ica.mat", encode_matrix(chain.w_si))
    if chain.projection:
        output.write(folder / "projection.mat", encode_matrix(chain.projection.matrix))


def read_chain(directory: Path) -> FeatureChain:
    return _read_record(directory)[0]


def _read_record(directory: Path) -> tuple[FeatureChain, str | None]:
    """The chain, and the states of the model that it was written for."""
    made_by = "each of pyspk's training steps"
    fields = read_record(directory / RECORD, made_by, "features", **FIELDS)
    options = fields["normalisation"]
    normalisation = Normalisation(**options | {"skip_dims": tuple(options["skip_dims"])})
    with concerning(directory / RECORD):
        if normalisation.scope not in ("speaker", "utterance"):
            raise InputError("the scope of the normalisation is speaker or utterance")
        deltas = Deltas.parse(Deltas(**fields.get("deltas") or {}).kaldi_options())  # its limits
    dim = fields["dim"]
    w_si = read_matrix(directory / "ica.mat") if fields["ica"] else None
    if w_si is not None and w_si.shape != (dim, dim):
        raise InputError(f"{directory}/ica.mat has the size {w_si.shape}, not {(dim, dim)}")
    projection = None
    if splice := fields.get("splice"):
        projection = Projection(Splice(**splice), read_matrix(directory / "projection.mat"))
        if projection.matrix.shape[1] - projection.splice.width * dim not in (0, 1):
            raise InputError(f"{directory}/projection.mat does not fit the spliced frames")
    own_ica = bool(fields.get("trained_on_w_smooth"))
    chain = FeatureChain(fields["features"], dim, normalisation, w_si, projection, own_ica, deltas)
    return chain, fields.get("states")


def read_model_chain(directory: Path, model_dim: int, states: str) -> FeatureChain:
    """Our record, or in a directory of Kaldi's, what its steps/decode.sh would do."""
    theirs = _read_kaldi_files(directory, model_dim)
    chain = theirs
    if is_present(directory / RECORD):
        chain, made_for = _read_record(directory)
        if made_for != states or not _is_same_to_kaldi(chain.folded(), theirs):
            raise InputError(
                f"{directory}: {RECORD} disagrees with the tree, final.mat or the *_opts files. "
                f"If Kaldi trained this model, delete {RECORD}"
            )
    if chain.output_dim != model_dim:
        raise InputError(
            f"{directory}: features have {chain.output_dim} dimensions, not {model_dim}"
        )
    return chain


def _read_kaldi_files(directory: Path, model_dim: int) -> FeatureChain:
    def options(name: str, parse: Callable[[str], Parsed]) -> Parsed:
        text = read_text(directory / name) if is_present(directory / name) else ""
        with concerning(directory / name):
            return parse(text)

    if is_present(directory / "online_cmvn"):
        raise InputError(f"{directory}: a model that needs online CMVN is not supported")
    normalisation = options("cmvn_opts", Normalisation.parse)
    if not is_present(directory / "final.mat"):
        deltas = options("delta_opts", Deltas.parse)
        return FeatureChain(None, model_dim // (deltas.order + 1), normalisation, deltas=deltas)
    splice, matrix = options("splice_opts", Splice.parse), read_matrix(directory / "final.mat")
    dim, spare_columns = divmod(matrix.shape[1], splice.width)
    if spare_columns > 1:
        raise InputError(f"{directory}/final.mat does not fit {splice.kaldi_options()}")
    return FeatureChain(None, dim, normalisation, projection=Projection(splice, matrix))


def _is_same_to_kaldi(ours: FeatureChain, theirs: FeatureChain) -> bool:
    if ours.normalisation.kaldi_options() != theirs.normalisation.kaldi_options():
        return False
    if not (ours.projection and theirs.projection):
        return (ours.projection, ours.deltas) == (theirs.projection, theirs.deltas)
    first, second = ours.projection.matrix, theirs.projection.matrix
    fits = (ours.projection.splice, first.shape) == (theirs.projection.splice, second.shape)
    return fits and np.allclose(first, second, atol=1e-4 * abs(first).max())
