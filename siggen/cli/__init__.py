"""The command line: arguments in, text out."""

from siggen.cli._main import main

__all__ = ["main"]
