"""Our own small JSON files, each of which carries its format version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyspk.errors import InputError, concerning
from pyspk.output import is_present, read_bytes

FORMAT_VERSION = 1


def require_version(found: object, expected: int) -> None:
    if found != expected:
        raise InputError(f"format version {found}; this pyspk reads {expected}")


def format_record(fields: Mapping[str, object]) -> str:
    return json.dumps({"version": FORMAT_VERSION, **fields}, indent=2, allow_nan=False) + "\n"


def read_record(path: Path, made_by: str, *required: str) -> dict[str, Any]:
    """Reads a record that the step `made_by` writes, and that has the `required` fields."""
    if not is_present(path):
        raise InputError(f"{path} is missing; {made_by} makes it")
    try:
        fields = dict(json.loads(read_bytes(path)))
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: not a JSON object: {error}") from None
    with concerning(path):
        require_version(fields.pop("version", None), FORMAT_VERSION)
    for name in required:
        if name not in fields:
            raise InputError(f"{path}: the field {name} is missing")
    return fields
