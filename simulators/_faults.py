"""Faults by name, and when they strike."""

from dataclasses import dataclass

_LINK = ("disconnect", "unplugged", "timeout", "late_reply", "hang")
_SENSOR = ("failed_sensor", "frozen_sensor", "railed_sensor")

FAULTS = {
    "visa": (*_LINK, "short_block", "corrupt_block", "missed_trigger", "silent_clamp", *_SENSOR),
    "audio": ("disconnect", "xrun", "dropout", *_SENSOR, "missing_sensor"),
    "serial": ("disconnect", "timeout", "late_reply", "lost_frame", "corrupt_frame", "board_reset", *_SENSOR),
    "text": (*_LINK, "silent_clamp", *_SENSOR, "missing_sensor"),
}
"""The faults that each back end can have."""


@dataclass
class Injector:
    """The fault `name` strikes once, when a run has got the share `at` of the way.

    A stream's way is its signal, and that of an SCPI instrument is its commands. `stall` is the length of a
    silence in seconds, and `coin` chooses among a fault's forms.
    """

    name: str | None = None
    at: float = 0.0
    stall: float = 3.0
    coin: int = 0
    armed: bool = False
    struck: bool = False
    commands: int = 0

    def strikes(self, names: str | tuple[str, ...], progress: float = 1.0) -> bool:
        due = self.armed and not self.struck and progress >= self.at
        if due and self.name in ((names,) if isinstance(names, str) else names):
            self.struck = True
            return True
        return False
