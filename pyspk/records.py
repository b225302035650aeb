"""Our own small JSON files, each of which carries its format version."""

import dataclasses
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from pyspk.errors import InputError, concerning
from pyspk.output import is_present, read_bytes

FORMAT_VERSION = 1


def require_version(found: object, expected: int) -> None:
    if found != expected:
        raise InputError(f"format version {found}; this pyspk reads {expected}")


def format_record(fields: Mapping[str, object]) -> str:
    return json.dumps({"version": FORMAT_VERSION, **fields}, indent=2, allow_nan=False) + "\n"


def read_record(path: Path, made_by: str, *required: str, **kinds: Any) -> dict[str, Any]:
    """Reads a record that the step `made_by` writes, and that has the `required` fields.

    `kinds` gives fields their types, as in `_fits`. Only one that may be None may be missing.
    """
    if not is_present(path):
        raise InputError(f"{path} is missing; {made_by} makes it")
    try:
        fields = dict(json.loads(read_bytes(path)))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a JSON object: {error}") from None
    with concerning(path):
        require_version(fields.pop("version", None), FORMAT_VERSION)
    for name in (*required, *kinds):
        if name not in fields and (name in required or not _fits(None, kinds[name])):
            raise InputError(f"{path}: the field {name} is missing")
        if not _fits(fields.get(name), kinds.get(name, object)):
            raise InputError(f"{path}: the field {name} cannot be {json.dumps(fields[name]):.200}")
    return fields


def _fits(value: Any, kind: Any) -> bool:
    """Whether JSON's `value` stands for the type. An int is a count or an index: never negative."""
    origin, parts = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind):
        types = {field.name: field.type for field in dataclasses.fields(kind)}
        has_names = isinstance(value, dict) and value.keys() == types.keys()
        return has_names and all(_fits(value[name], types[name]) for name in types)
    if origin is UnionType:
        return any(_fits(value, part) for part in parts)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(each, parts[1]) for each in value.values())
    if origin in (list, tuple):
        is_open = origin is list or ... in parts
        has_length = isinstance(value, list) and (is_open or len(value) == len(parts))
        return has_length and all(_fits(each, parts[0]) for each in value)
    if kind is int:
        return type(value) is int and 0 <= value < 2**31
    if kind is float:
        return type(value) in (int, float) and abs(value) <= sys.float_info.max
    return isinstance(value, kind)
