"""Plain text: its encoding, and tables for results that print themselves."""

import math
from collections.abc import Sequence
from typing import Any

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def encoding_of(start: bytes) -> str | None:
    """The encoding of a file that starts so, or None if it is not text.

    >>> encoding_of("20 °C".encode("utf-16")), encoding_of(b"20 C")
    ('UTF-16', 'utf-8')
    """
    import chardet

    found = chardet.detect(start, max_bytes=len(start) + 1, include_encodings=ENCODINGS)["encoding"]
    return "utf-8" if found == "ascii" else found


def as_builtin(value: Any) -> Any:
    """What a JSON encoder writes for an array, and for any other value that it does not know."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def percent(share: float) -> str:
    """Two digits, or whole percents; nothing for a share that is not finite.

    >>> percent(0.00472), percent(1.512), percent(float("inf"))
    ('0.47%', '151%', '')
    """
    return f"{100 * share:{'.2g' if share < 0.995 else '.0f'}}%" if math.isfinite(share) else ""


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
