"""``siggen init``: write a commented experiment file."""

import argparse

from siggen import workflow
from siggen.cli._output import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="experiment.toml", metavar="FILE", help="(experiment.toml)"
    )


def run(args: argparse.Namespace) -> Result:
    workflow.write_template(args.file)
    return Result(f"Wrote {args.file}; try it with 'siggen run {args.file}'.", {"file": args.file})
