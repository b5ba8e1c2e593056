"""Plain-text tables, for results that print themselves."""

from collections.abc import Sequence


def table(heading: Sequence[str], rows: Sequence[Sequence[str]], align: str = "") -> str:
    """Columns under a ruled heading. `align` has "<" or ">" for each; the first is left, the rest right.

    >>> print(table(["name", "value"], [["k", "4.0"]]))
    name  value
    ----  -----
    k       4.0
    """
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    sides = (align or "<").ljust(len(widths), ">")
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True)
        ).rstrip()
        for line in lines
    )
