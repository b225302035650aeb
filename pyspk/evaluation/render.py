"""Writing the report as Markdown and as a web page."""

import base64
import itertools
import re
from collections.abc import Mapping, Sequence
from html import escape

from pyspk.evaluation.blocks import Block, Picture, Table

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
  color: #1a1a1a; background: #fff; overflow-wrap: anywhere; }
h2 { margin-top: 3rem; border-bottom: 2px solid #0072b2; }
h3 { margin: 2.2rem 0 0; }
h3 + p { margin: 0.2rem 0 0.8rem; color: #444; }
nav { display: flex; flex-wrap: wrap; gap: 0 2.5rem; font-size: 14px; }
nav a { display: block; color: #0063a0; text-decoration: none; }
img { width: 100%; min-width: 40rem; }
div { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.6rem; text-align: right; overflow-wrap: normal; }
th { border-bottom: 1px solid #888; vertical-align: bottom; }
td { white-space: nowrap; }
tr:nth-child(odd) td { background: #f3f5f7; }
.text { text-align: left; }
</style>"""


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


def as_html(
    title: str,
    notes: Sequence[str],
    sections: Mapping[str, Sequence[Block]],
    svgs: Mapping[str, bytes],
) -> str:
    """One file that needs no other. `svgs` has each picture, by its name."""
    links, body, places = [], [], itertools.count(1)
    for section, blocks in sections.items():
        shown = [block for block in blocks if isinstance(block, Picture) or block.rows]
        if not shown:
            continue
        body.append(_elements("h2", section))
        links.append(f"<p>{_elements('b', section)}")
        for block, place in zip(shown, places, strict=False):
            heading = escape(block.title)
            links.append(f'<a href="#{place}">{heading}</a>')
            body += [f'<h3 id="{place}">{heading}</h3>', _elements("p", block.caption)]
            if isinstance(block, Picture):
                source = base64.b64encode(svgs[block.name]).decode()
                body.append(
                    f'<div><img alt="{heading}" src="data:image/svg+xml;base64,{source}"></div>'
                )
            else:
                body += _table(block)
    opening = [_elements("title", title), _elements("h1", title), _elements("p", *notes)]
    return "\n".join([_HEAD, *opening, "<nav>", *links, "</nav>", *body, "</html>", ""])


def _table(table: Table) -> list[str]:
    def row(tag: str, cells: Sequence[str]) -> str:
        kinds = itertools.chain([' class="text"'] * table.text_columns, itertools.repeat(""))
        pairs = zip(cells, kinds, strict=False)
        return "<tr>" + "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for cell, kind in pairs)

    rows = [row("th", table.header), *(row("td", cells) for cells in table.rows)]
    return ["<div><table>", *rows, "</table></div>"]


def _plain(text: str) -> str:
    """So that Markdown takes no id or transcript for a link, a tag or the end of a cell."""
    return re.sub(r"[\\`*<\[|]", r"\\\g<0>", text)


def _elements(tag: str, *texts: str) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
