"""Line-based text files: `key value` tables, symbol tables and option files."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pyspk.errors import InputError
from pyspk.output import depend_on, read_bytes


def composed(text: str) -> str:
    """One name can be typed as different code points, as accents and Korean are on macOS."""
    return unicodedata.normalize("NFC", text)


def read_text(path: Path) -> str:
    return decode_text(read_bytes(path), path)


def decode_text(content: bytes, path: Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The stripped lines that are not blank, each with its number."""
    depend_on(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from numbered_lines(file)
    except UnicodeDecodeError:
        read_text(path)  # which finds the line
        raise


def numbered_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(map(str.strip, lines), 1) if line)


def read_keyed(
    path: Path, *, fields: int | None = None, allow_empty: bool = False
) -> dict[str, str]:
    """Maps each line's first word to the rest, in file order. The rest has `fields` words."""
    return parse_keyed(read_lines(path), path, fields, allow_empty)


def parse_keyed(
    lines: Iterable[tuple[int, str]],
    path: object,
    fields: int | None = None,
    allow_empty: bool = False,
) -> dict[str, str]:
    table: dict[str, str] = {}
    for number, line in lines:
        key, *rest = line.split(None, 1)
        value = rest[0] if rest else ""
        if table.get(key, value) != value:
            raise InputError(f"{path}:{number}: {key} appears twice, with different values")
        if not value and not allow_empty:
            raise InputError(f"{path}:{number}: nothing follows {key}")
        if fields is not None and len(value.split()) != fields:
            raise InputError(f"{path}:{number}: expected {fields + 1} columns: {line}")
        table[key] = value
    return table


def format_keyed(table: Mapping[str, object]) -> str:
    """Sorts by code point, which for UTF-8 is the byte order that Kaldi needs."""
    text = "".join(f"{key} {table[key]}".rstrip() + "\n" for key in sorted(table))
    if text.count("\n") != len(table) or "\r" in text:  # half a path could read as a command
        line = next(line for key in table if {"\n", "\r"} & set(line := f"{key} {table[key]}"))
        raise InputError(f"a table cannot hold a line break; rename what has one: {line!r}")
    return text


def read_integers(path: Path) -> list[list[int]]:
    rows = []
    for number, line in read_lines(path):
        try:
            rows.append([int(field) for field in line.split()])
        except ValueError:
            raise InputError(f"{path}:{number}: expected whole numbers: {line}") from None
    return rows


def read_symbols(path: Path) -> dict[str, int]:
    symbols = {}
    for symbol, value in read_keyed(path, fields=1).items():
        if not value.isdecimal():
            raise InputError(f"{path}: the id of {symbol} is {value}, not a whole number")
        symbols[symbol] = int(value)
    return symbols


def format_symbols(symbols: Mapping[str, int]) -> str:
    return "".join(f"{symbol} {number}\n" for symbol, number in symbols.items())


def format_rows(rows: Sequence[Sequence[object]]) -> str:
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def read_options(path: Path) -> Iterator[tuple[int, str]]:
    """The line number and text of each `--name=value` in a Kaldi option file."""
    for number, line in read_lines(path):
        if option := line.partition("#")[0].strip():
            yield number, option


def split_option(option: str) -> tuple[str, str]:
    """The name, with underscores, and the value of `--name=value`."""
    if not option.startswith("--"):
        raise InputError(f"expected --name=value: {option}")
    name, has_value, value = option[2:].partition("=")
    return name.strip().replace("-", "_"), value.strip() if has_value else "true"


def read_transcripts(path: Path) -> dict[str, list[str]]:
    return {key: line.split() for key, line in read_keyed(path, allow_empty=True).items()}


def format_transcripts(transcripts: Mapping[str, Sequence[str]]) -> str:
    return format_keyed({key: " ".join(words) for key, words in transcripts.items()})
