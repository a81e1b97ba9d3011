"""Lines and tables that read as plain text, and can also be written as Markdown, LaTeX or HTML."""

from collections.abc import Sequence
from html import escape
from typing import Self

from rich.cells import cell_len

from logit_lab.errors import printable
from logit_lab.report import escaping
from logit_lab.report.tables import TextTable

#: A table, or the lines of a paragraph. A paragraph that ends in a colon is the title of what follows.
Part = TextTable | list[str]


class Document(str):
    """The plain text, which is also what a prompt shows."""

    parts: list[Part]

    def __new__(cls, parts: Sequence[Part]) -> Self:
        """Lay out the parts that are not empty."""
        kept = [part for part in parts if part]
        texts = (_aligned(p) if isinstance(p, TextTable) else "\n".join(map(printable, p)) for p in kept)
        document = super().__new__(cls, "".join(text + "\n" * (2 - text.endswith(":")) for text in texts).rstrip())
        document.parts = kept
        return document

    def __getnewargs__(self) -> tuple[list[Part]]:  # type: ignore[override]
        return (self.parts,)

    def __repr__(self) -> str:
        return str(self)

    def markdown(self) -> str:
        """Return the document as Markdown."""
        return "\n".join(
            part.markdown() if isinstance(part, TextTable) else "  \n".join(map(escaping.markdown, part)) + "\n"
            for part in self.parts
        )

    def latex(self) -> str:
        """Return the document as a LaTeX fragment, which needs the booktabs package."""
        return "\n\\medskip\n".join(
            "\\noindent\n"
            + (part.latex() if isinstance(part, TextTable) else " \\\\\n".join(map(escaping.latex, part)) + "\n")
            for part in self.parts
        )

    def html(self) -> str:
        """Return the document as an HTML fragment."""
        parts = (p.html() if isinstance(p, TextTable) else f"<p>{'<br>'.join(map(escape, p))}</p>" for p in self.parts)
        # Without these classes, a notebook would typeset what lies between two dollar signs.
        return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(parts) + "\n</div>"

    _repr_html_ = html


def _aligned(table: TextTable) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(cell: str, width: int, side: str) -> str:
        room = " " * (width - cell_len(cell))
        return cell + room if side == "l" else room + cell

    return "\n".join("  ".join(map(pad, row, widths, table.align)).rstrip() for row in rows)
