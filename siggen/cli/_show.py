"""``siggen show``: what siggen reads in a file or a run."""

import argparse

from siggen.cli._output import Result
from siggen.cli._reading import add_reading_arguments, reading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file of samples, or a run's folder")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> Result:
    from siggen import storage

    view = storage.overview(args.file, **reading_options(args))
    return Result(view.text, view.fields)
