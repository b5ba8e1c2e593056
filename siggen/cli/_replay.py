"""``siggen replay``: redo a run's analysis, or play it again and compare."""

import argparse

from siggen.cli._output import Result
from siggen.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the folder of a run, or of a stored fit")
    parser.add_argument(
        "--model", metavar="M", help="FILE.py:NAME, where the analysis used your own equations"
    )
    parser.add_argument("--bench", metavar="B", help="play the same samples here, and test for a change")
    parser.add_argument(
        "--out", metavar="DIR", help="with --bench, the folder for the new run (default: beside RUN)"
    )


def run(args: argparse.Namespace) -> Result:
    from siggen import storage, workflow

    if args.bench is None:
        if args.out:
            raise InputError("--out is for the run that --bench records; an offline replay writes nothing.")
        redone = workflow.replay(args.run, args.model)
        return Result(str(redone), redone.to_dict(), int(redone.same is False))
    out = args.out or storage.folder_beside(args.run, "again")
    change = workflow.play_again(args.run, args.bench, out)
    return Result(f"{change}\nThe new run is in {out}.", change.to_dict() | {"run": str(out)})
