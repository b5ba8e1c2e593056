"""``--set NAME=VALUE``, for the options that differ from one family or kind to the next."""

import argparse
from typing import Any


def add_settings(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument(
        "--set",
        dest="settings",
        nargs="+",
        action="extend",
        default=[],
        type=_pair,
        metavar="NAME=VALUE",
        help=help,
    )


def _pair(text: str) -> tuple[str, Any]:
    """A value is read as in an experiment file; a bare word is text."""
    import tomllib

    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value
