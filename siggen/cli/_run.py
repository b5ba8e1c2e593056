"""``siggen run``: design, play, fit and validate."""

import argparse

from siggen import workflow
from siggen.cli._output import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("experiment", nargs="?", metavar="EXPERIMENT.toml", help="as 'siggen init' writes it")
    parser.add_argument("--bench", metavar="B", help="a bench file or sim:PLANT (sim:duffing)")
    parser.add_argument("--model", metavar="M", help="a built-in plant, FILE.py:NAME or a family")
    parser.add_argument("--out", metavar="DIR", help="the folder for the results (a new one under runs/)")


def run(args: argparse.Namespace) -> Result:
    outcome = workflow.run(workflow.read_plan(args.experiment).overridden(args.bench, args.model), args.out)
    return Result(str(outcome), outcome.to_dict())
