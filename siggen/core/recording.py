"""What a recorder delivered, before it is put on the signal's time grid."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from siggen.core.checks import Array


@dataclass(frozen=True)
class Channel:
    """One recorded channel. A code stands for the value ``gain * code + offset``, in `unit`.

    `role` is the plant's ``output``, its measured ``input``, a sound card's ``loopback`` reference, or a
    ``monitor`` that is kept and not fitted.
    """

    name: str
    unit: str = "V"
    role: Literal["output", "input", "loopback", "monitor"] = "output"
    gain: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, eq=False)
class Recording:
    """The converters' own `codes`, of shape (frames, channels), at `rate` frames a second.

    `start` is the time of the first frame in seconds after the signal's first sample: negative where the
    recording leads. `times` has each frame's true time on that clock, where the host paced them.
    `aligned` is false where `start` is only an estimate.
    """

    codes: NDArray[Any]
    rate: float
    channels: tuple[Channel, ...]
    start: float = 0.0
    times: Array | None = None
    aligned: bool = True
