"""What the two kinds of campaign share: what they are asked, and what they have found."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from siggen.core.limits import Limits
from siggen.workflow._ledger import Ledger


class Brief(NamedTuple):
    """The arguments of `campaign`. `limits` are those of the input, and `room` is that of the output."""

    precision: float | Mapping[str, float]
    rate: Any
    limits: Limits
    room: Any
    samples: int
    band: Any
    seed: int


class Strategy(ABC):
    """Plays rounds through a `ledger`. The other attributes become those of the `Campaign`."""

    precision: dict[str, float]

    def __init__(self, ledger: Ledger, brief: Brief) -> None:
        self.ledger, self.bench, self.brief = ledger, ledger.bench, brief
        self.fit: Any = None
        self.rounds: list[dict[str, Any]] = []
        self.findings: dict[str, Any] = {}

    @abstractmethod
    def pursue(self) -> tuple[str, str]:
        """Play rounds until there is a status and a verdict."""

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """The keywords of `fit_files` that repeat the last fit."""

    def _note_round(self, relative: dict[str, float]) -> None:
        where = {"round": len(self.ledger.runs), "seconds": self.ledger.seconds}
        self.rounds.append({**where, "worst": max(relative.values()), "relative": relative})
