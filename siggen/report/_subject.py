"""What a report is about, and the blocks that its sections are made of."""

import base64
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from siggen.core.data import Data
from siggen.core.run import Run

DPI = 160
MOST_ROWS = 200  # of a table
NO_FIT = "There is no fit."
NO_DATA = "The data that were fitted are not at hand."


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A `fit` of `records`, which came from `runs` or other `sources`. Any of them may be absent.

    `scores` are the validation's figures, and `validated_on` says in words on what. `validation` is its free
    run, where that is at hand. `held` is whether the intervals held when the fit was stored. `campaign` is a
    campaign's account of its rounds. `units` are the parameters', and `remarks` stand under the verdict.
    """

    title: str
    fit: Any = None
    records: Sequence[Data] = ()
    runs: Sequence[Run] = ()
    sources: Sequence[str] = ()
    scores: Mapping[str, Any] | None = None
    validated_on: str = ""
    validation: Any = None
    held: bool | None = None
    campaign: Mapping[str, Any] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    remarks: Sequence[str] = ()

    @property
    def longest(self) -> Data:
        return max(self.records, key=len)

    def unit(self, channel: str) -> str:
        return self.records[0].units.get(channel, "") if self.records else ""

    def setting(self, name: str) -> Any:
        """An entry of the first run's provenance, or None."""
        return self.runs[0].provenance.get(name) if self.runs else None


class Picture(NamedTuple):
    """A PNG in base 64, `width` inches wide, and what it shows."""

    png: str
    width: float
    caption: str


class Table(NamedTuple):
    """Rows of text. The columns whose numbers are in `left` hold words, and the others figures."""

    heading: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)


Block = str | Picture | Table


def is_ode(fit: Any) -> bool:
    """Whether `fit` is of equations. To ask for its class would load JAX."""
    return fit is not None and fit.family == "ode"


def picture(figure: Any, caption: str) -> Picture:
    """Pixels keep the page's size independent of the data, and leave no way for a name to become markup."""
    buffer = io.BytesIO()
    width, height = figure.get_size_inches()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have every name in full
        figure.savefig(buffer, format="png", dpi=DPI * min(1, 10 / width, 16 / height))
    return Picture(base64.b64encode(buffer.getvalue()).decode(), float(width), caption)


def rounded(value: float, std: float) -> str:
    """`value` down to the second digit of its standard error.

    >>> rounded(4.01234, 0.031), rounded(0.00091234, 2.2e-6), rounded(1234.5, 310)
    ('4.012', '0.0009123', '1230')
    """
    if not (math.isfinite(value) and value and 0 < std < math.inf):
        return f"{value:.6g}"
    size = math.floor(math.log10(abs(value)))
    place = min(max(math.floor(math.log10(std)) - 1, size - 11), size)
    if -7 < size < 6:
        return f"{round(value, -place):.{max(-place, 0)}f}"
    return f"{value:.{size - place}e}"


def ratio(above: str, below: str) -> str:
    """The unit `above` per `below`, where both are known.

    >>> ratio("m/s", "V"), ratio("V", "V"), ratio("K", "l/min"), ratio("V", "")
    ('m/s/V', 'V/V', 'K/(l/min)', '')
    """
    return f"{above}/{below if below.isalnum() else f'({below})'}" if above and below else ""
