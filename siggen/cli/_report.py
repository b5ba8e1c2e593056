"""``siggen report``: write one self-contained HTML page."""

import argparse
from pathlib import Path

from siggen import workflow
from siggen.cli._output import Result
from siggen.cli._reading import add_reading_arguments, reading_options
from siggen.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="FOLDER", help="a run, a stored fit, a campaign, or a data file")
    parser.add_argument("--out", metavar="FILE", help="the page (report.html in the folder)")
    parser.add_argument(
        "--model", metavar="M", help="your FILE.py:NAME for a stored fit of it; otherwise, the model to fit"
    )
    parser.add_argument(
        "--units", nargs="+", action="extend", default=[], metavar="NAME=UNIT", help="as in --units k=N/m"
    )
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> Result:
    if bare := [text for text in args.units if "=" not in text]:
        raise InputError(f"--units {bare[0]} is not NAME=UNIT; write it as in k=N/m.")
    source, units = Path(args.source), dict(text.split("=", 1) for text in args.units)
    out = args.out or (source / "report.html" if source.is_dir() else f"{source}.html")
    page = workflow.report(source, out, args.model, units, **reading_options(args))
    return Result(f"{page.verdict}\nWrote {out}", {"file": str(out), "verdict": page.verdict})
