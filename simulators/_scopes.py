"""The command sets of four oscilloscope families."""

import re

import numpy as np

from siggen.simulators._scope import SimulatedScope
from siggen.simulators._scpi import Call, ScpiError, number, word

_EXPONENT = "{:+.9E}".format


class _ColonScope(SimulatedScope):
    """The headers on which Keysight and Rigol agree."""

    def declare(self) -> None:
        super().declare()
        self.switch(":CHANnel#:DISPlay", "shown")
        self.choice(":CHANnel#:COUPling", "coupling", "DC|AC")
        self.ranged(":CHANnel#:OFFSet", "offset", 0, -100, 100)
        self.choice(":TIMebase:MODE", "time_mode", "MAIN|ROLL")
        self.choice(":TRIGger:MODE", "trigger_mode", "EDGE")
        self.choice(":TRIGger:SWEep", "sweep", "AUTO|NORMal")
        self.choice(":TRIGger:EDGE:SLOPe", "slope", "POSitive|NEGative")
        self.ranged(":TRIGger:EDGE:LEVel", "trigger_level", 0, -8, 8)
        self.choice(":WAVeform:SOURce", "source", "CHANnel#")
        self.on(":SINGle", lambda call: self.single())
        self.on(":STOP", lambda call: self.stop())
        self.on(":RUN", lambda call: self.run())
        self.on(
            ":ACQuire:SRATe?", lambda call: _EXPONENT(self.points() / self.divisions / self["time_scale"])
        )

    def delay(self) -> float:
        return float(self["delay"])

    @property
    def source(self) -> int:
        return int(self["source"][-1])


class KeysightDSOX2024A(_ColonScope):
    """Eight bits, or twelve in high-resolution mode. `depth` is the length of its record."""

    identity = "AGILENT TECHNOLOGIES,DSO-X 2024A,SIM0000005,02.43.2018020635"
    no_error = '+0,"No error"'
    depth = 100_000

    def declare(self) -> None:
        super().declare()
        self._announced = True
        self.ranged(":CHANnel#:PROBe", "probe", 1, 0.001, 1e4)
        self.ranged(":CHANnel#:SCALe", "scale", 5, 1e-3, 500)
        self.setting(
            ":TIMebase:SCALe", "time_scale", 1e-4, lambda t: self.clamp(number(t), 2e-9, self.slowest)
        )
        self.ranged(":TIMebase:POSition", "delay", 0, -1e9, 1e9)
        self.choice(":TIMebase:REFerence", "reference", "CENTer")
        self.choice(":ACQuire:TYPE", "type", "NORMal|HRESolution")
        self.choice(":TRIGger:EDGE:SOURce", "trigger_source", "CHANnel#|EXTernal")
        self.choice(":WAVeform:POINts:MODE", "mode", "NORMal|RAW|MAXimum")
        self.choice(":WAVeform:FORMat", "format", "BYTE|WORD")
        self.choice(":WAVeform:BYTeorder", "order", "MSBFirst|LSBFirst")
        self.switch(":WAVeform:UNSigned", "unsigned", True)
        self.setting(
            ":WAVeform:POINts",
            "asked",
            1000,
            lambda t: 2**31 if "MAX" in t.upper() else max(int(number(t)), 100),
        )
        self.on(":TRIGger:FORCe", lambda call: self.force())
        self.on(":AER?", self._arm_event)
        self.on(":OPERegister:CONDition?", lambda call: "+0" if self.state() == "stopped" else "+8")
        self.on(":ACQuire:POINts?", lambda call: f"{self.depth:+d}")
        self.on(":WAVeform:PREamble?", self._preamble)
        self.on(":WAVeform:DATA?", self._data)

    def points(self) -> int:
        return self.depth

    def single(self) -> None:
        super().single()
        self._announced = False

    def _arm_event(self, call: Call) -> str:
        event = not self._announced and self.state() != "filling"
        self._announced |= event
        return f"{event:+d}"

    def _layout(self) -> tuple[int, int, float]:
        """Every how many points one is sent, the codes of the format, and the volts a code."""
        most = min(self["asked"], 62_500 if self["mode"] == "NORM" else 2**31)
        codes = 65536 if self["format"] == "WORD" else 256
        return (
            max(-(-len(self.captured().volts) // most), 1),
            codes,
            10.24 * self["scale", self.source] / codes,
        )

    def _preamble(self, call: Call) -> str:
        (volts, start, step), (every, codes, gain) = self.captured(), self._layout()
        middle = codes // 2 * self["unsigned"]
        fields = (every * step, start, 0, gain, self["offset", self.source], middle)
        return f"{codes > 256:+d},+0,{len(volts[::every]):+d},+1," + ",".join(map(_EXPONENT, fields))

    def _data(self, call: Call) -> bytes:
        every, codes, gain = self._layout()
        grain = max(codes // (4096 if self["type"] == "HRES" else 256), 1)
        steps = np.rint((self.trace(self.source)[::every] - self["offset", self.source]) / gain / grain)
        data = np.clip(steps * grain + codes // 2, 1, codes - 1).astype(int) - codes // 2 * (
            not self["unsigned"]
        )
        order = ">" if self["order"] == "MSBF" else "<"
        return self.record(data.astype(f"{order}u{1 + (codes > 256)}").tobytes(), 8)


class RigolDS1054Z(_ColonScope):
    """It has no external trigger, and its preamble claims 1200 points whatever the depth."""

    identity = "RIGOL TECHNOLOGIES,DS1054Z,SIM0000006,00.04.02.SP4"
    divisions = 12

    def declare(self) -> None:
        super().declare()
        self.ranged(":CHANnel#:PROBe", "probe", 10, 0.01, 1000)
        self.setting(":CHANnel#:SCALe", "scale", 1.0, lambda t: self.stepped(t, 1e-3, 100), _EXPONENT)
        self.setting(
            ":TIMebase[:MAIN]:SCALe", "time_scale", 1e-6, lambda t: self.stepped(t, 5e-9, self.slowest)
        )
        self.ranged(":TIMebase[:MAIN]:OFFSet", "delay", 0, -1e9, 1e9)
        self.choice(":ACQuire:TYPE", "type", "NORMal")
        self.setting(":ACQuire:MDEPth", "depth", "AUTO", self._depth)
        self.choice(":TRIGger:EDGE:SOURce", "trigger_source", "CHANnel#")
        self.choice(":WAVeform:MODE", "mode", "NORMal|RAW")
        self.choice(":WAVeform:FORMat", "format", "BYTE")
        self.setting(":WAVeform:STARt", "first", 1, lambda t: int(number(t)))
        self.setting(":WAVeform:STOP", "last", 1200, lambda t: int(number(t)))
        self.on(":TFORce", lambda call: self.force())
        names = {"running": "WAIT", "filling": "RUN", "ready": "WAIT", "triggered": "TD", "stopped": "STOP"}
        self.on(":TRIGger:STATus?", lambda call: names[self.state()])
        self.on(":WAVeform:PREamble?", self._preamble)
        self.on(":WAVeform:DATA?", self._data)

    def points(self) -> int:
        return 12_000 if self["depth"] == "AUTO" else int(self["depth"])

    def _depth(self, text: str) -> int | str:
        share = (1, 1, 2, 4, 4)[sum(self["shown", channel] for channel in (1, 2, 3, 4))]
        if not self.running:
            raise ScpiError(-221)
        allowed = "|".join(str(12 * 10**power // share) for power in range(3, 7))
        return word(text, f"AUTO|{allowed}")

    def _every(self) -> int:
        return 1 if self["mode"] == "RAW" else max(len(self.captured().volts) // 1200, 1)

    def _vertical(self) -> tuple[float, int]:
        gain = self["scale", self.source] / 25
        return gain, round(self["offset", self.source] / gain)

    def _preamble(self, call: Call) -> str:
        (_, start, step), (gain, origin) = self.captured(), self._vertical()
        return f"0,2,1200,1,{step * self._every():.9e},{start:.9e},0,{gain:e},{origin},127"

    def _data(self, call: Call) -> bytes:
        gain, origin = self._vertical()
        trace = self.trace(self.source)[:: self._every()][self["first"] - 1 : self["last"]]
        if len(trace) > 250_000:
            raise ScpiError(-222)
        return self.record(np.clip(np.rint(trace / gain) + origin + 127, 0, 255).astype("u1").tobytes())


class SiglentSDS1104XE(SimulatedScope):
    """Replies carry headers and units until CHDR OFF, and a record ends in two line feeds."""

    identity = "Siglent Technologies,SDS1104X-E,SIM0000007,7.1.1.3.23"
    divisions = 14
    switch_words = ("OFF", "ON")
    slowest = 100.0

    def declare(self) -> None:
        super().declare()
        self._handlers = [entry for entry in self._handlers if not entry[0].fullmatch(":SYST:ERR?")]
        self.defaults(trigger_source="C1", slope="POS", trigger_level=0.0, every=1, count=0, first=0)
        self.choice(":CHDR", "headers", "SHORT|OFF")
        self.switch(":C#:TRA", "shown")
        self.ranged(":C#:ATTN", "probe", 1, 0.1, 1e4)
        self.choice(":C#:CPL", "input", "D1M")
        self.setting(":C#:VDIV", "scale", 1.0, lambda t: self.stepped(t, 5e-4, 100), "{:.2E}".format)
        self.ranged(":C#:OFST", "offset", 0, -100, 100)
        self.setting(
            ":TDIV", "time_scale", 1e-6, lambda t: self.stepped(t, 1e-9, self.slowest), "{:.2E}".format
        )
        self.ranged(":TRDL", "delay", 0, -1e4, 1e4)
        self.setting(":MSIZ", "depth", "14K", self._depth)
        self.on(
            ":TRSE", lambda call: self.__setitem__("trigger_source", word([*call.words, "", ""][2], "C#"))
        )
        self.on(":TRSE?", lambda call: f"EDGE,SR,{self['trigger_source']},HT,OFF")
        self.on(":C#:TRSL", lambda call: self.__setitem__("slope", word(call.text, "POS|NEG")))
        self.on(":C#:TRSL?", lambda call: self["slope"])
        self.on(":C#:TRLV", lambda call: self.__setitem__("trigger_level", number(call.text.rstrip("Vv"))))
        self.on(":C#:TRLV?", lambda call: f"{self['trigger_level']:.2E}")
        self.on(":TRMD", self._mode)
        self.on(":TRMD?", lambda call: self["sweep"])
        self.on(":STOP", lambda call: self.stop())
        self.on(":FRTR", lambda call: self.force())
        names = {
            "running": "Auto",
            "filling": "Arm",
            "ready": "Ready",
            "triggered": "Trig'd",
            "stopped": "Stop",
        }
        self.on(":SAST?", lambda call: names[self.state()])
        self.on(":SANU?", lambda call: f"{len(self.captured().volts):.6E}")
        self.on(":SARA?", lambda call: f"{1 / step if (step := self.captured().step) else 0:.8E}")
        self.on(":WFSU", self._set_transfer)
        self.on(":C#:WF?", self._data)

    def points(self) -> int:
        return int(float(self["depth"][:-1]) * (1e3 if self["depth"][-1] == "K" else 1e6))

    def delay(self) -> float:
        return float(self["delay"]) * (1 if "delay_is_positive" in self.quirks else -1)

    def event_status(self) -> str:
        status = super().event_status()
        self.queue.clear()
        return status

    def answer(self, header: str, reply: bytes) -> bytes:
        name = header.strip(":?").upper()
        if self["headers"] == "OFF" or name == "*IDN":
            return reply
        unit = {"SARA": "Sa/s", "TDIV": "S", "VDIV": "V", "OFST": "V", "SANU": "pts"}.get(name[-4:], "")
        return f"{name} ".encode() + reply + unit.encode()

    def _depth(self, text: str) -> str:
        paired = any(self["shown", a] and self["shown", a + 1] for a in (1, 3))
        return word(text, "7K|70K|700K|7M" if paired else "14K|140K|1.4M|14M")

    def _mode(self, call: Call) -> None:
        self["sweep"] = word(call.text, "AUTO|NORM|SINGLE")
        if self["sweep"] == "SINGLE":
            self.single()
        else:
            self.run()

    def _set_transfer(self, call: Call) -> None:
        for key, value in zip(call.words[::2], call.words[1::2], strict=False):
            self[{"SP": "every", "NP": "count", "FP": "first"}[word(key, "SP|NP|FP")]] = int(number(value))

    def _data(self, call: Call) -> bytes:
        c = call.channel
        trace = self.trace(c)[self["first"] :: self["every"] or 1][: self["count"] or None]
        codes = np.clip(np.rint((trace + self["offset", c]) * 25 / self["scale", c]), -128, 127)
        return word(call.text, "DAT2").encode() + b"," + self.record(codes.astype("i1").tobytes()) + b"\n"


class TektronixDPO2024(SimulatedScope):
    """Replies carry headers until HEAD OFF. DAT:STOP stays where it was, and *OPC? waits for the capture."""

    identity = "TEKTRONIX,DPO2024B,SIM0000008,CF:91.1CT FV:v1.56"
    slowest = 100.0
    trigger_root, preamble_root = ":TRIGger:A", ":WFMOutpre"
    time_steps: tuple[float, ...] = (1, 2, 4)

    def declare(self) -> None:
        super().declare()
        self._released: list[int] = []
        self.switch(":HEADer", "headers", True)
        self.switch(":SELect:CH#", "shown")
        self.choice(":CH#:COUPling", "coupling", "DC|AC")
        self.setting(":CH#:SCAle", "scale", 1.0, lambda t: self.stepped(t, 2e-3, 50), _EXPONENT)
        self.ranged(":CH#:POSition", "position", 0, -50, 50)
        self.setting(":HORizontal[:MAIn]:SCAle", "time_scale", 4e-6, self._time_scale, _EXPONENT)
        self.choice(f"{self.trigger_root}:MODe", "sweep", "AUTO|NORMal")
        self.choice(f"{self.trigger_root}:EDGE:SLOpe", "slope", "RISe|FALL")
        self.ranged(f"{self.trigger_root}:LEVel", "trigger_level", 0, -8, 8)
        self.choice(":ACQuire:STOPAfter", "stop_after", "RUNSTop|SEQuence")
        self.on(":ACQuire:STATE", self._acquire)
        self.on(":ACQuire:STATE?", lambda call: str(int(self.state() != "stopped")))
        self.on(":TRIGger", lambda call: word(call.text, "FORCe") and self.force())  # type: ignore[func-returns-value]
        names = {"running": "AUTO", "filling": "ARM", "ready": "REA", "triggered": "TRIG", "stopped": "SAV"}
        self.on(":TRIGger:STATE?", lambda call: names[self.state()])
        self.on("*OPC?", lambda call: "1" if self.state() in ("stopped", "running") else None)
        self.on(":ALLEv?", self._events)
        self.choice(":DATa:SOUrce", "source", "CH#")
        self.choice(":DATa:ENCdg", "encoding", "RIBinary|SRIbinary")
        self.setting(":DATa:WIDth", "width", 1, lambda t: int(word(t, "1|2")))
        self.setting(":DATa:STARt", "first", 1, lambda t: int(number(t)))
        self.setting(":DATa:STOP", "last", 2000, lambda t: int(number(t)))
        for field in ("YMUlt", "YOFf", "YZEro", "XINcr", "XZEro", "PT_Off"):
            self._declare_field(field)
        self.on(":CURVe?", self._data)
        self.declare_model()

    def declare_model(self) -> None:
        self.setting(
            ":CH#:PRObe:GAIN",
            "probe",
            10.0,
            lambda t: 1 / self.clamp(number(t), 1e-3, 10),
            lambda p: str(1 / p),
        )
        self.ranged(":CH#:OFFSet", "offset", 0, -100, 100)
        self.setting(
            ":HORizontal:RECOrdlength", "depth", 10**4, lambda t: round(self.stepped(t, 1e3, 1e7, (1,)))
        )
        self.switch(":HORizontal:DELay:MODe", "delayed", True)
        self.ranged(":HORizontal:POSition", "percent", 50, 0, 100)
        self.choice(":TRIGger:A:EDGE:SOUrce", "trigger_source", "CH#|AUX")

    def points(self) -> int:
        return int(self["depth"])

    def delay(self) -> float:
        return 0.0 if self["delayed"] else (50 - self["percent"]) / 10 * self["time_scale"]

    def event_status(self) -> str:
        status = super().event_status()
        self._released, self.queue = self._released + self.queue, []
        return status

    def answer(self, header: str, reply: bytes) -> bytes:
        return f"{header[:-1].upper()} ".encode() * (self["headers"] and header[0] != "*") + reply

    def _time_scale(self, text: str) -> float:
        return self.stepped(text, 2e-9, self.slowest, self.time_steps)

    def _events(self, call: Call) -> str:
        events, self._released = self._released, []
        return (
            ",".join(f'{abs(code)},"Command error"' for code in events)
            or '0,"No events to report - queue empty"'
        )

    def _acquire(self, call: Call) -> None:
        if word(call.text, "ON|RUN|1|OFF|STOP|0") in ("OFF", "STOP", "0"):
            self.stop()
        elif self["stop_after"] == "SEQ":
            self.single()
        else:
            self.run()

    def _fields(self) -> dict[str, float]:
        channel, grain = int(self["source"][-1]), 256 ** (self["width"] - 1)
        _, start, step = self.captured()
        return {
            "YMU": self["scale", channel] / 25 / grain,
            "YOF": 25 * grain * self["position", channel],
            "YZE": self["offset", channel],
            "XIN": step,
            "XZE": start + (self["first"] - 1) * step,
            "PT_O": 0,
        }

    def _declare_field(self, field: str) -> None:
        self.on(
            f"{self.preamble_root}:{field}?",
            lambda call: _EXPONENT(self._fields()[re.sub("[a-z]", "", field)]),
        )

    def _data(self, call: Call) -> bytes:
        fields, grain = self._fields(), 256 ** (self["width"] - 1)
        trace = self.trace(int(self["source"][-1]))[self["first"] - 1 : self["last"]]
        codes = np.clip(np.rint(((trace - fields["YZE"]) / fields["YMU"] + fields["YOF"]) / grain), -127, 127)
        order = ">" if self["encoding"] == "RIB" else "<"
        return self.record((codes * grain).astype(f"{order}i{self['width']}").tobytes())


class TektronixTBS1202B(TektronixDPO2024):
    """The older headers, and 2500 points."""

    identity = "TEKTRONIX,TBS 1202B-EDU,SIM0000009,CF:91.1CT FV:v4.0"
    channels = 2
    slowest = 50.0
    trigger_root, preamble_root = ":TRIGger:MAIn", ":WFMPre"
    time_steps = (1, 2.5, 5)

    def declare_model(self) -> None:
        self.defaults(offset=0.0, depth=2500)
        self.ranged(":CH#:PRObe", "probe", 10, 1, 1000)
        self.ranged(":HORizontal[:MAIn]:POSition", "delay", 0, -1e9, 1e9)
        self.choice(":TRIGger:MAIn:EDGE:SOUrce", "trigger_source", "CH#|EXT")

    def delay(self) -> float:
        return float(self["delay"])
