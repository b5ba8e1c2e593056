"""Take out of a text file what its writer puts around and among the samples."""

import re
from collections.abc import Callable
from functools import partial, reduce

from siggen.core.errors import InputError
from siggen.storage._delimited import find_separator
from siggen.storage._options import Reading

Cleaner = Callable[[str], str]

# LabVIEW may repeat a block of settings, some of them numbers, before each segment of its table.
_SEGMENT_SETTING = re.compile(r"^(?!X_Value)[A-Za-z*].*", re.MULTILINE)
# A program that takes LabVIEW's tabs for text, and saves the file as CSV, adds commas to its fixed words.
_ADDED = re.compile(r"^(?:LabVIEW Measurement\t+|X_Value\t.*\tComment\t*)(,.*)", re.MULTILINE)
_LAST_COMMAS = re.compile(r"(?<!,),+$", re.MULTILINE)
# Boards print "u:1.5,y:2.5" for a serial plotter.
_LABEL = re.compile(r'(?<![^\s,;])"?([^\W\d]\w{0,40})"? ?[:=] *(?="?[-+.\d])')
# A terminal program puts the time before each line, and Python's print puts brackets around it.
_TERMINAL = re.compile(r"^\[?((?:[-\d/.]+ )?\d\d?:\d\d:\d\d[.\d]*)(?:\] *| -> )", re.MULTILINE)
_BRACKETS = re.compile(r"^[(\[{](.*)[)\]}],?$", re.MULTILINE)


def undecorated(head: str, reading: Reading) -> tuple[str, Cleaner, list[str]]:
    """The start of a file as a plain table, what does the same for later pieces, and the values' labels."""
    if added := _ADDED.findall(head):
        if column := next((cells for cells in added if cells.strip(",")), None):
            raise InputError(
                f"a column ({column[:40]!r}) was added with commas to LabVIEW's table, which has tabs; read "
                "the file as it was first written, or add the column with tabs."
            )
        plain, cleaner, names = undecorated(_LAST_COMMAS.sub("", head), reading)
        return plain, lambda piece: cleaner(_LAST_COMMAS.sub("", piece)), names
    top, mark, rest = head.partition("\nX_Value")
    if head.startswith("LabVIEW") and mark:
        return top + _SEGMENT_SETTING.sub("", mark + rest), partial(_SEGMENT_SETTING.sub, ""), []
    last = [line[:2000] for line in head[-8000:].split("\n")[1:-1][-5:]]
    steps: list[Cleaner] = []
    if last and all(map(_TERMINAL.match, last)):
        last = [_TERMINAL.sub("", line) for line in last]
        separator = reading.separator or find_separator(
            [_LABEL.sub("", one) for one in last], reading.decimal
        )
        steps.append(partial(_TERMINAL.sub, lambda stamp: stamp[1] + separator))
    elif last and all(map(_BRACKETS.match, last)):
        last = [_BRACKETS.sub(r"\1", line) for line in last]
        steps.append(partial(_BRACKETS.sub, r"\1"))
    found = {tuple(_LABEL.findall(line)) for line in last}
    labels = list(found.pop()) if len(found) == 1 and len(last) == 5 else []
    if labels:
        steps.append(partial(_LABEL.sub, ""))

    def cleaned(piece: str) -> str:
        return reduce(lambda text, step: step(text), steps, piece)

    return cleaned(head), cleaned, labels
