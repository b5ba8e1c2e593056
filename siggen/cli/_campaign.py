"""``siggen campaign``: rounds of design, play and fit, until the precision is reached."""

import argparse

from siggen import workflow
from siggen.cli import _run
from siggen.cli._output import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _run.add_arguments(parser)
    parser.epilog = "Without a model it probes the plant. To resume, repeat the command with the same --out."
    parser.add_argument("--precision", type=float, metavar="F", help="standard error over value (0.01)")
    parser.add_argument("--budget", type=float, metavar="S", help="the most bench time, in seconds")
    parser.add_argument("--rate", type=float, metavar="HZ")
    parser.add_argument("--limits", type=float, nargs=2, metavar=("LOW", "HIGH"), help="of the input")
    parser.add_argument("--keep", type=float, nargs=2, metavar=("LOW", "HIGH"), help="of the output")
    parser.add_argument("--seed", type=int, metavar="N")


def run(args: argparse.Namespace) -> Result:
    names = ("precision", "budget", "rate", "limits", "keep", "seed")
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    plan = workflow.read_plan(args.experiment).overridden(args.bench, args.model)
    campaign = workflow.campaign_of(plan, args.out, **options)
    status = 0 if campaign.status in ("reached", "budget") else 1
    return Result(f"{campaign}\nThe rounds are in {campaign.folder}", campaign.to_dict(), status)
