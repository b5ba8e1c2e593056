"""``siggen fit``: fit a model to runs or to users' files."""

import argparse

from siggen import workflow
from siggen.cli._output import Result
from siggen.cli._reading import add_reading_arguments, reading_options
from siggen.cli._settings import add_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="runs or tables of one plant, fitted together"
    )
    parser.add_argument(
        "--model",
        default="auto",
        metavar="M",
        help="a family (auto, arx, oe, ...), a built-in plant or FILE.py:NAME",
    )
    parser.add_argument("--validate", type=float, default=0.3, metavar="F", help="the share held back (0.3)")
    add_settings(parser, "an order or option of the family, as in --set na=2 nb=2")
    parser.add_argument(
        "--out", metavar="DIR", help="store the fit and its plot here; it may be the run's folder"
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="draw measured against simulated output (PNG, SVG or PDF)"
    )
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> Result:
    settings = dict(args.settings)
    analysis = workflow.fit_files(
        args.files, args.model, args.validate, None, settings, **reading_options(args)
    )
    if args.out:
        analysis.save(args.out)
    if args.plot:
        analysis.plot(args.plot)
    written = [f"Wrote {place}" for place in (args.out, args.plot) if place]
    return Result("\n".join([str(analysis), *written]), analysis.to_dict())
