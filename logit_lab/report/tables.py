"""A table of text cells, written as Markdown, LaTeX or HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from logit_lab.report import escaping


@dataclass(frozen=True)
class TextTable:
    """Rows of formatted cells."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: "l" or "r" for each column.
    align: str

    def markdown(self) -> str:
        """Return a pipe table."""
        header, *rows = ([escaping.markdown(cell) for cell in row] for row in (self.header, *self.rows))
        rule = [":--" if side == "l" else "--:" for side in self.align]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))

    def latex(self) -> str:
        """Return a `tabular` with booktabs rules."""
        header, *rows = (" & ".join(map(escaping.latex, row)) + r" \\" for row in (self.header, *self.rows))
        return "\n".join(
            [
                rf"\begin{{tabular}}{{{self.align}}}",
                r"\toprule",
                header,
                r"\midrule",
                *rows,
                r"\bottomrule",
                "\\end{tabular}\n",
            ]
        )

    def html(self) -> str:
        """Return a `table` element."""

        def line(tag: str, row: Sequence[str]) -> str:
            sides = ("left" if side == "l" else "right" for side in self.align)
            cells = (
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "\n".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.header)}</thead><tbody>\n{body}\n</tbody></table>"
