"""``siggen study``: simulate a design many times, and compare the fits with their error bars."""

import argparse

from siggen import storage, workflow
from siggen.cli._batch import add_batch_arguments, batch_result
from siggen.cli._output import Result
from siggen.cli._reading import add_reading_arguments, reading_options
from siggen.cli._settings import _pair, add_settings

TABLE = "study.csv"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("signal", metavar="SIGNAL", help="a signal's file, or a run")
    parser.add_argument("--model", required=True, metavar="M", help="a built-in plant or FILE.py:NAME")
    parser.add_argument("--noise", required=True, type=float, nargs="+", metavar="STD", help="of each output")
    parser.add_argument(
        "--truth",
        nargs="+",
        action="extend",
        default=[],
        type=_pair,
        metavar="NAME=VALUE",
        help="true values; the others are drawn from their ranges for each trial",
    )
    parser.add_argument("--trials", type=int, default=200, metavar="N", help="how many to run (200)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="one seed gives one table")
    add_settings(parser, "an option of the ODE fit, as in --set initial=rest")
    parser.add_argument("--plot", metavar="FILE", help="draw the errors' scatter (PNG, SVG or PDF)")
    add_batch_arguments(parser, TABLE)
    add_reading_arguments(parser, data=False)


def run(args: argparse.Namespace) -> Result:
    table = args.table or TABLE
    found = workflow.study(
        storage.read_signal(args.signal, **reading_options(args)),
        args.model,
        args.noise,
        dict(args.truth),
        trials=args.trials,
        seed=args.seed,
        settings=dict(args.settings),
        table=table,
        workers=args.workers,
        scheduler=args.scheduler,
    )
    return batch_result(found, table, args)
