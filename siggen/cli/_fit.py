"""``siggen fit``: fit a model to runs or to users' files."""

import argparse
from pathlib import Path

from siggen import workflow
from siggen.cli._batch import add_batch_arguments, batch_result
from siggen.cli._output import Result
from siggen.cli._reading import add_reading_arguments, reading_options
from siggen.cli._settings import add_settings

TABLE = "fits.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="runs, tables, patterns or folders of them, fitted together"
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
    batch = parser.add_argument_group("a batch, which any of these flags asks for")
    batch.add_argument("--each", action="store_true", help="fit every run on its own, one row a run")
    add_batch_arguments(batch, f"{TABLE}, in --out if that is given")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> Result:
    settings, reading = dict(args.settings), reading_options(args)
    if args.each or any(flag is not None for flag in (args.table, args.workers, args.scheduler)):
        table = args.table or str(Path(args.out or ".", TABLE))
        places = {"table": table, "out": args.out, "workers": args.workers, "scheduler": args.scheduler}
        batch = workflow.fit_each(args.files, args.model, args.validate, settings, **places, **reading)
        return batch_result(batch, table, args)
    analysis = workflow.fit_files(
        workflow.find_runs(args.files), args.model, args.validate, None, settings, **reading
    )
    if args.out:
        analysis.save(args.out)
    if args.plot:
        analysis.plot(args.plot)
    written = [f"Wrote {place}" for place in (args.out, args.plot) if place]
    return Result("\n".join([str(analysis), *written]), analysis.to_dict())
