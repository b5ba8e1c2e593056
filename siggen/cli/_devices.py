"""``siggen devices``: list sound cards, serial ports and instruments."""

import argparse

from siggen.cli._output import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--network", action="store_true", help="also search the local network, by broadcast")


def run(args: argparse.Namespace) -> Result:
    from siggen import instruments
    from siggen.core.text import table

    found, notes = instruments.devices(args.network)
    listing = table(["kind", "address", "description"], found, "<<<") if found else "No devices were found."
    return Result("\n".join([listing, *notes]), {"devices": [one._asdict() for one in found], "notes": notes})
