"""Open a bench by its name."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from siggen.core.errors import InputError
from siggen.core.files import Place

if TYPE_CHECKING:
    from siggen.bench import Bench, CableCheck


def connect(bench: Place) -> Bench:
    """Open a bench file, a simulated ``sim:PLANT?option=value&...``, or a recorded ``replay:RUN``.

    Use it as a context manager, which leaves the output safe and releases the instruments.

    >>> from siggen import Signal
    >>> with connect("sim:cable?via=text&noise=0") as bench:
    ...     bench.play(Signal([0.5, -0.25], rate=10)).data.y.ravel().round(3)
    array([ 0.  ,  0.5 , -0.25])
    """
    name = os.fspath(bench)
    if name.startswith("sim:"):
        from siggen import simulators

        return simulators.connect(name)
    if name.startswith("replay:"):
        from siggen.workflow._recorded import RecordedBench

        return cast("Bench", RecordedBench(name.removeprefix("replay:")))
    from siggen.bench import Bench, read_setup

    return Bench(read_setup(name), name)


def check(bench: Place) -> CableCheck:
    """Measure gain, offset, delay, noise and clock error of a bench with a cable in place of the plant."""
    from siggen.bench import check_cable

    if os.fspath(bench).startswith("replay:"):
        raise InputError("A recorded run has no cable to check; give a bench file.")
    with connect(bench) as opened:
        return check_cable(opened)
