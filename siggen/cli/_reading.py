"""The flags that say how a user's file is read, which several commands share."""

import argparse
from typing import Any

_FILE: dict[str, dict[str, Any]] = {
    "time": {"metavar": "C", "help": "the time column, or 'none'"},
    "time-unit": {"metavar": "UNIT", "help": "its unit: s, ms, us, min, ..."},
    "dates": {"choices": ("dmy", "mdy", "ymd"), "help": "the order of day, month and year"},
    "separator": {"metavar": "CHAR", "help": "between columns: a character, 'tab' or 'space'"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark, . or ,"},
    "encoding": {"metavar": "NAME", "help": "of a text file that is neither Unicode nor Western European"},
    "sheet": {"metavar": "NAME", "help": "the worksheet, or the variable or group of a MAT or HDF5 file"},
    "lines": {"nargs": 2, "type": int, "metavar": ("FIRST", "LAST"), "help": "read these lines only"},
    "missing": {"action": "append", "type": float, "metavar": "X", "help": "a number that means no sample"},
    "tag": {"metavar": "C", "help": "the column of tags in a historian's log, or 'none'"},
    "good": {"action": "append", "metavar": "QUALITY", "help": "a quality that means a good reading"},
    "partial": {"action": "store_const", "const": True, "help": "accept fewer rows than the header states"},
}
_TIMING: dict[str, dict[str, Any]] = {
    "rate": {"type": float, "metavar": "HZ", "help": "the sample rate, where the file gives none"},
    "hold": {"choices": ("zoh", "linear", "bandlimited"), "help": "the input between samples"},
}
_DATA: dict[str, dict[str, Any]] = {
    "input": {"action": "append", "metavar": "C", "help": "an input column, by name or by number from 1"},
    "output": {
        "action": "append",
        "metavar": "C",
        "help": "an output column; repeat either flag for several",
    },
    "reference": {"action": "append", "metavar": "C", "help": "the set-point, for data taken under feedback"},
    "input-file": {"metavar": "FILE", "help": "another file that has the input, on the same clock"},
    "window": {
        "action": "append",
        "nargs": 2,
        "metavar": ("FROM", "TO"),
        "help": "use this stretch only: seconds, dates, 'start' or 'end'",
    },
    "where": {
        "action": "append",
        "metavar": "TEST",
        "help": "use the rows where, say, mode=auto or flow>0.5",
    },
    "max-gap": {"type": float, "metavar": "S", "help": "the longest gap to bridge (default: 5 samples)"},
    "filled": {"choices": ("drop", "keep"), "help": "outputs that look held or interpolated by a historian"},
    "keep-times": {"action": "store_const", "const": True, "help": "keep uneven samples, for ODE fits"},
}
_SIGNAL: dict[str, dict[str, Any]] = {
    "column": {"action": "append", "metavar": "C", "help": "a column to play, by name or by number from 1"},
}


def add_reading_arguments(parser: argparse.ArgumentParser, data: bool = True) -> None:
    """Add the flags for files of inputs and outputs or, if `data` is false, for signals."""
    flags = {"what to use": (_DATA if data else _SIGNAL) | _TIMING, "where a file cannot tell": _FILE}
    for title, members in flags.items():
        group = parser.add_argument_group(title)
        for flag, settings in members.items():
            group.add_argument(f"--{flag}", **settings)
    parser.set_defaults(reading=[flag.replace("-", "_") for members in flags.values() for flag in members])


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, as options of `storage.load_experiments` or `storage.read_signal`."""
    return {name: getattr(args, name) for name in args.reading if getattr(args, name) is not None}
