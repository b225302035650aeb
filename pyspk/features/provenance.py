"""The record of how features were made.

It lies beside their archive and not in the data directory. So it follows them through anyone's
subsets and copies, and cannot outlive a feats.scp that another tool wrote anew.
"""

import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pyspk.errors import InputError
from pyspk.kaldi.data_dir import DataDir
from pyspk.kaldi.table import CHECKSUM_DIGITS
from pyspk.output import is_present
from pyspk.records import read_record

log = logging.getLogger(__name__)

# The front end's settings, if it was ours, and an entry for each step that changed its output.
Description = Mapping[str, Any]
PROCESSING_STEPS = ("endpoints", "ica", "vts", "centred")
_IN_OUR_ARCHIVE = re.compile(rf"(.+\.[0-9a-f]{{{CHECKSUM_DIGITS}}})\.ark:\d+(\[[\d:]+\])?")


def record_path(location: str) -> str | None:
    """For a line of feats.scp."""
    match = _IN_OUR_ARCHIVE.fullmatch(location)
    return f"{match[1]}.json" if match else None


def read_description(data: DataDir) -> Description:
    return describe(data.table("feats.scp").values(), data.path)


def describe(locations: Iterable[str], origin: object) -> Description:
    """Empty for features from elsewhere, also when plain ones of ours are among them."""
    by_archive = {location.rpartition(":")[0]: location for location in locations}
    paths = dict.fromkeys(map(record_path, by_archive.values()))
    found = {path: read_record(Path(path), "") for path in paths if path and is_present(Path(path))}
    if not found:
        return {}
    (first_path, first), *others = found.items()
    for path, other in others:
        if other != first:
            raise InputError(
                f"{origin}: the features were made differently; compare {first_path} with {path}"
            )
    if len(found) == len(paths):
        return first
    if steps := processing_of(first):
        raise InputError(f"{origin}: only some of the features went through {steps[0]}")
    return {}


def processing_of(description: Description) -> list[str]:
    return [step for step in PROCESSING_STEPS if description.get(step)]


def require_match(data: DataDir, expected: Description) -> None:
    """Refuses features that were not made as a model's training features were."""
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
        cause = "" if found else "; there is no .json record beside their archive"
        raise InputError(
            f"{data.path}: the features do not suit the model: {'; '.join(differences)}. "
            f"Make them by the same steps as its training features{cause}"
        )
    if ("kind" in expected) != ("kind" in found):
        log.warning("features made elsewhere have no record, so only their size is checked")
