"""Writing the report's tables as Markdown and as a web page."""

import re
from collections.abc import Sequence
from html import escape

from pyspk.evaluation.tables import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid #ccc; padding: 0.2rem 0.8rem; text-align: right; }
th:first-child, td:first-child { text-align: left; }
"""


def as_markdown(title: str, notes: Sequence[str], tables: Sequence[Table]) -> str:
    """Columns are padded, so that the same text reads well in a terminal."""
    blocks = [f"# {_plain(title)}", *map(_plain, notes)]
    for table in tables:
        header, *rows = ([*map(_plain, row)] for row in (table.header, *table.rows))
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
        lines = []
        for name, *cells in (header, rule, *rows):
            padded = [name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]
            lines.append(f"| {' | '.join(padded)} |")
        blocks += [f"## {_plain(table.title)}", _plain(table.caption), "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def as_html(title: str, notes: Sequence[str], tables: Sequence[Table]) -> str:
    lines = ['<!doctype html><html lang="en"><meta charset="utf-8">', f"<style>{_STYLE}</style>"]
    lines += [_elements("title", title), _elements("h1", title), _elements("p", *notes)]
    for table in tables:
        rows = [_elements("th", *table.header), *(_elements("td", *row) for row in table.rows)]
        lines += [_elements("h2", table.title), _elements("p", table.caption)]
        lines += ["<table>", *(f"<tr>{row}</tr>" for row in rows), "</table>"]
    return "\n".join([*lines, "</html>", ""])


def _plain(text: str) -> str:
    """So that Markdown takes no id or transcript for a link, a tag or the end of a cell."""
    return re.sub(r"[\\`*<\[|]", r"\\\g<0>", text)


def _elements(tag: str, *texts: str) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
