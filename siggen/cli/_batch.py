"""The flags and the result that ``siggen fit --each`` and ``siggen study`` share."""

import argparse
from typing import Any

from siggen.cli._output import Result


def add_batch_arguments(group: Any, table: str) -> None:
    group.add_argument("--table", metavar="FILE", help=f"the CSV file for the rows, which resumes ({table})")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="local processes (one a core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="a Dask cluster, as in tcp://10.0.0.5:8786")


def batch_result(batch: Any, table: Any, args: argparse.Namespace) -> Result:
    """The exit status is 1 if any row failed."""
    if args.plot:
        batch.plot(args.plot)
    written = [f"Wrote {place}" for place in (table, args.plot) if place]
    return Result(
        "\n".join([str(batch), *written]), {"table": table, **batch.to_dict()}, int(bool(batch.failed))
    )
