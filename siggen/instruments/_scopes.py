"""The oscilloscope families. Each is what sets it apart from `Scope`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siggen.instruments import _scpi
from siggen.instruments._device import Fault
from siggen.instruments._scope import SYNC_LEVEL, Scope, State
from siggen.instruments._scpi import Scaling

Trace = tuple[NDArray[Any], Scaling]


class KeysightInfiniiVision(Scope):
    """Keysight InfiniiVision X series, in high-resolution mode."""

    models = r"(AGILENT|KEYSIGHT)[^,]*,(DSO|MSO|EDU)-?X"
    scales = tuple(np.arange(10, 100) / 10)
    rails = (0x0100, 0xFF00)
    force = ":TRIG:FORC"

    def set_channel(self, channel: int, scale: float, centre: float) -> None:
        self.set_all({":CHAN{c}:DISP": "ON", ":CHAN{c}:PROB": self.probe, ":CHAN{c}:COUP": "DC"}, channel)
        self.set(":CHAN{c}:SCAL", scale, channel, within=scale / 100)
        self.set(":CHAN{c}:OFFS", centre, channel, within=scale / 20)

    def set_sweep(self, scale: float, points: float) -> None:
        self.set_all({":TIM:MODE": "MAIN", ":TIM:REF": "CENT", ":ACQ:TYPE": "HRES"})
        self.set(":TIM:SCAL", scale, within=scale / 1000)
        self.set(":TIM:POS", scale * (self.divisions / 2 - self.before_trigger), within=scale / 100)
        _set_edge(self)

    def start(self) -> None:
        self.link.write(":STOP")
        self.link.query("*OPC?")
        self.link.query(":AER?")  # reading clears it
        self._armed = False
        self.link.write(":SING")

    def state(self) -> State:
        if not self._armed:
            self._armed = self.number(":AER") == 1
            return "ready" if self._armed else "filling"
        return "ready" if int(self.number(":OPER:COND")) & 8 else "stopped"

    def fetch(self, channel: int) -> Trace:
        self.set_all({":WAV:SOUR": f"CHAN{channel}", ":WAV:POIN:MODE": "RAW"})
        self.link.write(":WAV:POIN MAX")
        self.set_all({":WAV:FORM": "WORD", ":WAV:UNS": "ON", ":WAV:BYT": "LSBF"})
        points, scaling = _scpi.preamble(self.get(":WAV:PRE"))
        return _counted(self, self.link.download(":WAV:DATA?"), "<u2", points), scaling


class RigolDS1000Z(Scope):
    """Rigol DS1000Z and MSO1000Z."""

    models = r"RIGOL[^,]*,(DS|MSO)1\d{3}Z"
    divisions = 12
    rails = (0, 255)
    force = ":TFOR"
    _CHUNK = 250_000
    _ATTEMPTS = 4

    def depths(self) -> Sequence[int]:
        return [12_000 * 10**i // (1, 2, 4, 4)[len(self.shown) - 1] for i in range(4)]

    def set_channel(self, channel: int, scale: float, centre: float) -> None:
        self.set_all({":CHAN{c}:DISP": "ON", ":CHAN{c}:PROB": self.probe, ":CHAN{c}:COUP": "DC"}, channel)
        self.set(":CHAN{c}:SCAL", scale, channel)
        self.set(":CHAN{c}:OFFS", -centre, channel, within=scale / 20)

    def set_sweep(self, scale: float, points: float) -> None:
        for channel in range(1, _channel_count(self.model) + 1):
            if channel not in self.shown:
                self.set(":CHAN{c}:DISP", "OFF", channel)
        self.set_all({":TIM:MODE": "MAIN", ":ACQ:TYPE": "NORM", ":TIM:SCAL": scale})
        self.set(":TIM:OFFS", scale * (self.divisions / 2 - self.before_trigger), within=scale / 100)
        _set_edge(self)
        self.link.write(":RUN")  # the depth changes only while it runs
        self._points = self.depth(points)
        self.set(":ACQ:MDEP", self._points)

    def start(self) -> None:
        self.link.write(":STOP")  # or the "WAIT" of the free run would pass for that of the single shot
        self.link.write(":SING")

    def state(self) -> State:
        states: dict[str, State] = {"WAIT": "ready", "STOP": "stopped"}
        return states.get(self.get(":TRIG:STAT"), "filling")

    def fetch(self, channel: int) -> Trace:
        """The preamble's count of points is wrong in RAW mode, and chunks can come short or empty."""
        self.set_all({":WAV:SOUR": f"CHAN{channel}", ":WAV:MODE": "RAW", ":WAV:FORM": "BYTE"})
        _, scaling = _scpi.preamble(self.get(":WAV:PRE"), origin_in_codes=True)
        chunks = []
        for first in range(0, self._points, self._CHUNK):
            count = min(self._CHUNK, self._points - first)
            self.set_all({":WAV:STAR": first + 1, ":WAV:STOP": first + count})
            for _ in range(self._ATTEMPTS):
                if len(chunk := self.link.download(":WAV:DATA?")) == count:
                    break
            chunks.append(_counted(self, chunk, "u1", count))
        return np.concatenate(chunks), scaling


class SiglentSDS1000XE(Scope):
    """Siglent SDS1000X-E. The trigger stays in the middle, for the sign of its delay is not documented."""

    models = r"SIGLENT[^,]*,SDS1\d{3}X-E"
    divisions = 14
    least_before = 7
    rails = (-128, 127)
    force = "FRTR"

    def errors(self) -> list[str]:
        self.link.pause = 0.02
        self.link.write("CHDR OFF")
        status = int(self.number("*ESR")) & 0b111100  # the four kinds of error
        return [f"event status {status}"] if status else []

    def depths(self) -> Sequence[int]:
        paired = {1, 2} <= set(self.shown) or {3, 4} <= set(self.shown)
        return [(7_000 if paired else 14_000) * 10**i for i in range(4)]

    def set_channel(self, channel: int, scale: float, centre: float) -> None:
        self.set_all(
            {"C{c}:TRA": "ON", "C{c}:ATTN": self.probe, "C{c}:CPL": "D1M", "C{c}:VDIV": scale}, channel
        )
        self.set("C{c}:OFST", -centre, channel, within=scale / 20)

    def set_sweep(self, scale: float, points: float) -> None:
        for channel in range(1, _channel_count(self.model) + 1):
            if channel not in self.shown:
                self.set("C{c}:TRA", "OFF", channel)
        source, depth = "EX" if self.trigger == "ext" else f"C{self.trigger}", self.depth(points)
        self.set_all(
            {
                "TRMD": "NORM",
                "TDIV": scale,
                "TRDL": 0,
                "MSIZ": f"{depth / 1e6:g}M" if depth >= 1e6 else f"{depth // 1000}K",
                "TRSE": f"EDGE,SR,{source},HT,OFF",
                f"{source}:TRSL": "POS",
            }
        )
        self.set(f"{source}:TRLV", SYNC_LEVEL, within=0.1)

    def start(self) -> None:
        self.link.write("STOP")
        self.link.write("TRMD SINGLE")

    def state(self) -> State:
        states: dict[str, State] = {"READY": "ready", "STOP": "stopped"}
        return states.get(self.get("SAST").upper(), "filling")

    def fetch(self, channel: int) -> Trace:
        self.link.write("WFSU SP,0,NP,0,FP,0")
        points = _scpi.number(self.link.query(f"SANU? C{channel}"))
        rate, scale, volts, offset = map(
            self.number, ("SARA", "TDIV", f"C{channel}:VDIV", f"C{channel}:OFST")
        )
        scaling = Scaling(
            -self.before_trigger * scale, 1 / rate if rate else 0, volts / 25, -offset
        ).checked()
        return _counted(self, self.link.download(f"C{channel}:WF? DAT2", b"\n\n"), "i1", points), scaling


class TektronixScope(Scope):
    """Tektronix TBS, MSO and DPO. The TBS1000 has older headers and 2500 points."""

    models = r"TEKTRONIX,(TBS|MSO|DPO|MDO)\d"
    rails = (-32512, 32512)
    force = "TRIG FORC"

    @property
    def _old(self) -> bool:
        return re.match(r"TBS1\d{3}(B|$|-)", self.model) is not None

    def errors(self) -> list[str]:
        self.link.write("HEAD OFF")
        self.link.query("*ESR?")  # releases the events
        events = self.link.query("ALLEV?")
        return [] if _scpi.number(events.partition(",")[0]) == 0 else [events]

    def time_scales(self) -> Sequence[float]:
        return (1, 2.5, 5) if self._old else (1, 2, 4)

    def depths(self) -> Sequence[int]:
        return [2500] if self._old else [10**i for i in range(4, 8)]

    def set_channel(self, channel: int, scale: float, centre: float) -> None:
        probe = (
            {"CH{c}:PRO": self.probe} if self._old else {"CH{c}:PRO:GAIN": 1 / self.probe, "CH{c}:OFFS": 0}
        )
        self.set_all({"SEL:CH{c}": "ON", **probe, "CH{c}:COUP": "DC", "CH{c}:SCA": scale}, channel)
        self.set("CH{c}:POS", -centre / scale, channel, within=0.05)

    def set_sweep(self, scale: float, points: float) -> None:
        self._points, trigger = self.depth(points), "TRIG:MAI" if self._old else "TRIG:A"
        self.set("HOR:SCA", scale)
        if self._old:
            self.set("HOR:POS", scale * (self.divisions / 2 - self.before_trigger), within=scale / 100)
        else:
            self.set_all(
                {"HOR:RECO": self._points, "HOR:DEL:MOD": "OFF", "HOR:POS": round(10 * self.before_trigger)}
            )
        source = f"CH{self.trigger}" if self.trigger != "ext" else "EXT" if self._old else "AUX"
        edge = {"MOD": "NORM", "EDGE:SOU": source, "EDGE:SLO": "RIS"}
        self.set_all({f"{trigger}:{header}": value for header, value in edge.items()})
        self.set(f"{trigger}:LEV", SYNC_LEVEL, within=0.1)
        self.set("ACQ:STOPA", "SEQ")

    def start(self) -> None:
        self.link.write("ACQ:STATE ON")  # *OPC? would now wait for the trigger

    def state(self) -> State:
        if self.number("ACQ:STATE") == 0:
            return "stopped"
        return "ready" if _scpi.agrees("READY", self.get("TRIG:STATE")) else "filling"

    def fetch(self, channel: int) -> Trace:
        self.set_all({"DAT:SOU": f"CH{channel}", "DAT:ENC": "RIB", "DAT:WID": 2})
        self.set_all({"DAT:STAR": 1, "DAT:STOP": self._points})  # a stale end would cut the record short
        prefix = "WFMPRE" if self._old else "WFMO"
        gain, middle, level, step, origin, point = (
            self.number(f"{prefix}:{field}") for field in ("YMU", "YOF", "YZE", "XIN", "XZE", "PT_O")
        )
        scaling = Scaling(origin - point * step, step, gain, level - middle * gain).checked()
        return _counted(self, self.link.download("CURV?"), ">i2", self._points), scaling


def _set_edge(scope: Scope) -> None:
    source = "EXT" if scope.trigger == "ext" else f"CHAN{scope.trigger}"
    scope.set_all(
        {":TRIG:MODE": "EDGE", ":TRIG:SWE": "NORM", ":TRIG:EDGE:SOUR": source, ":TRIG:EDGE:SLOP": "POS"}
    )
    scope.set(":TRIG:EDGE:LEV", SYNC_LEVEL, within=0.1)


def _channel_count(model: str) -> int:
    """Rigol and Siglent end a model's number with it."""
    return 2 if re.search(r"\d{3}2", model) else 4


def _counted(scope: Scope, payload: bytes, dtype: str, points: float) -> NDArray[Any]:
    size = np.dtype(dtype).itemsize
    if len(payload) != points * size:
        raise Fault("short_block", f"{scope.model} sent {len(payload) // size} of {points:.0f} points.")
    return np.frombuffer(payload, dtype)
