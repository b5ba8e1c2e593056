"""``siggen check``: measure a bench that has a cable in place of the plant."""

import argparse

from siggen.cli._output import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("file", nargs="?", metavar="BENCH", help="a bench file, or sim:cable")
    given.add_argument("--bench", metavar="BENCH", help="the same, as the other commands take it")


def run(args: argparse.Namespace) -> Result:
    from siggen import workflow

    found = workflow.check(args.file or args.bench)
    channels = [path._asdict() for path in found.paths]
    fields = {"channels": channels, "problems": found.problems, "notes": found.notes}
    return Result(str(found), fields, status=1 if found.problems else 0)
