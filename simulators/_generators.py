"""The command sets of four generator families."""

import math
import re

import numpy as np

from siggen.simulators._generator import SimulatedGenerator
from siggen.simulators._scpi import Call, ScpiError, block, number, word


class Keysight33522B(SimulatedGenerator):
    """Its amplitude spans the data's own extremes. The quirk "full_scale" has it span the DAC's instead."""

    identity = "Agilent Technologies,33522B,SIM0000001,3.03-1.19-2.00-52-00"
    no_error = '+0,"No error"'
    memory = 2**20

    def declare(self) -> None:
        super().declare()
        self._stored: dict[tuple[int, str], np.ndarray] = {}
        arb = "[:SOURce#]:FUNCtion:ARBitrary"
        self.declare_levels(":OUTPut#:LOAD")
        self.defaults(arb="EXP_RISE")
        self.choice("[:SOURce#]:FUNCtion", "function", "SINusoid|DC|ARBitrary")
        self.choice(":FORMat:BORDer", "order", "NORMal|SWAPped")
        self.choice(f"{arb}:FILTer", "filter", "STEP|NORMal|OFF")
        self.ranged(f"{arb}:SRATe", "rate", 4e4, 1e-6, 250e6)
        self.choice(":TRIGger#:SOURce", "trigger", "IMMediate|EXTernal|TIMer|BUS")
        self.switch(":OUTPut:SYNC", "sync", True)
        self.on("[:SOURce#]:DATA:VOLatile:CLEar", self._clear)
        self.on("[:SOURce#]:DATA:VOLatile:FREE?", lambda call: f"{self._free(call.channel):+d}")
        self.on("[:SOURce#]:DATA:ARBitrary:DAC", lambda call: self._store(call, "i2", 32767))
        self.on("[:SOURce#]:DATA:ARBitrary", lambda call: self._store(call, "f4", 1))
        self.on(arb, self._select)
        self.on(f"{arb}?", lambda call: f'"{self["arb", call.channel]}"')
        self.on(f"{arb}:POINts?", lambda call: f"{len(self['shape', call.channel]):+d}")
        self.on("*TRG", lambda call: self.trigger([c for c in (1, 2) if self["trigger", c] == "BUS"]))

    def waits(self, channel: int) -> bool:
        return self["trigger", channel] in ("BUS", "EXT")

    def _free(self, channel: int) -> int:
        return self.memory - sum(len(data) for (c, _), data in self._stored.items() if c == channel)

    def _clear(self, call: Call) -> None:
        self._stored = {key: data for key, data in self._stored.items() if key[0] != call.channel}

    def _store(self, call: Call, dtype: str, full: int) -> None:
        name, *listed = call.words
        if not re.fullmatch(r"[A-Za-z]\w{0,11}", name):
            raise ScpiError(-224)
        if (call.channel, name.upper()) in self._stored:
            raise ScpiError(786)
        if len(listed) > 65536:
            raise ScpiError(-223)
        order = "<" if self["order"] == "SWAP" else ">"
        data = (
            np.array([number(text) for text in listed])
            if listed
            else self.codes(call, order + dtype, 8, 2**24)
        )
        if not 8 <= len(data) <= self._free(call.channel) or not np.abs(data.astype(float)).max() <= full:
            raise ScpiError(-222)
        self._stored[call.channel, name.upper()] = data / full

    def _select(self, call: Call) -> None:
        name = call.words[0].upper()
        if (data := self._stored.get((call.channel, name))) is None:
            raise ScpiError(785)
        span = 2 if "full_scale" in self.quirks else np.ptp(data) or 2
        self["arb", call.channel], self["shape", call.channel] = name, 2 * data / span


class RigolDG1062Z(SimulatedGenerator):
    """Values beyond its range are clamped without an error, and an upload ends burst mode."""

    identity = "Rigol Technologies,DG1062Z,SIM0000002,03.01.12"
    switch_words = ("OFF", "ON")
    clamps_silently = True

    def declare(self) -> None:
        super().declare()
        self._packets: list[np.ndarray] = []
        self.defaults(load=math.inf, amplitude=5.0)
        self.declare_levels(":OUTPut#:IMPedance")
        self.choice("[:SOURce#]:FUNCtion[:SHAPe]", "function", "SINusoid|DC|USER")
        self.choice("[:SOURce#]:FUNCtion:ARBitrary:MODE", "mode", "FREQ|SRATE")
        self.ranged("[:SOURce#]:FUNCtion:ARBitrary:SRATe", "rate", 2e7, 1e-6, 60e6)
        self.choice("[:SOURce#]:BURSt:TRIGger:SOURce", "trigger", "INTernal|EXTernal|MANual")
        self.choice("[:SOURce#]:BURSt:IDLE", "idle", "FPT|TOP|CENTER|BOTTOM")
        self.switch(":OUTPut#:SYNC", "sync")
        self.on("[:SOURce#][:TRACe]:DATA:DAC16", self._packet)
        self.on("[:SOURce#]:BURSt:TRIGger[:IMMediate]", lambda call: self.trigger([call.channel]))

    def waits(self, channel: int) -> bool:
        return self["trigger", channel] != "INT"

    def points_per_second(self, channel: int) -> float:
        repeating = self["frequency", channel] * len(self["shape", channel])
        return float(self["rate", channel] if self["mode", channel] == "SRATE" else repeating)

    def _packet(self, call: Call) -> None:
        try:
            memory, flag = call.words
            word(memory, "VOLATILE")
            codes = self.codes(call, "<u2", 8, 16384)
            self._packets.append(codes)
            if codes.max() > 16383:
                raise ScpiError(-222)
            last = word(flag, "CON|END") == "END"
        except (ScpiError, ValueError):
            self._packets.clear()
            raise ScpiError(-220) from None
        if last:
            self["shape", call.channel] = np.concatenate(self._packets) / 16383 * 2 - 1
            self["function", call.channel], self["burst", call.channel] = "USER", False
            self._packets.clear()


class SiglentSDG2082X(SimulatedGenerator):
    """Bad keys are ignored and excess values clamped, all with a clean error queue.

    Quirks: "line_feed_ends_upload", "upload_swallows_command" and "burst_ends_tarb".
    """

    identity = "Siglent Technologies,SDG2082X,SIM0000003,2.01.01.35R3B2"
    clamps_silently = True

    def declare(self) -> None:
        super().declare()
        self._stored: dict[str, bytes] = {}
        self.defaults(load=math.inf, amplitude=4.0, arb="StairUp", mode="DDS", trigger="INT", sync=False)
        for header in ("OUTP", "BSWV", "ARWV", "SRATE", "BTWV", "SYNC", "WVDT"):
            self._declare_list(header)
        self.on(":WVDT?", self._read_back)

    def waits(self, channel: int) -> bool:
        return self["trigger", channel] != "INT"

    def points_per_second(self, channel: int) -> float:
        repeating = self["frequency", channel] * len(self["shape", channel])
        return float(self["rate", channel] if self["mode", channel] == "TARB" else repeating)

    def raw_span(self, buffer: bytearray) -> tuple[int, int] | None:
        found = re.match(rb"\s*C\d:WVDT [^\n]{0,300}?WAVEDATA,", buffer, re.IGNORECASE)
        if not found:
            return None
        length = re.search(rb"LENGTH,(\d{1,8})", found[0])
        line_end = buffer.find(b"\n", found.end())
        stop = line_end if line_end >= 0 else len(buffer)
        if length and "line_feed_ends_upload" not in self.quirks:
            stop = found.end() + int(length[1])
            if "upload_swallows_command" in self.quirks and int(length[1]) > 900:
                stop = following if (following := buffer.find(b"\n", stop + 1)) >= 0 else len(buffer)
        return found.end(), stop

    def _declare_list(self, header: str) -> None:
        def assign(call: Call) -> None:
            words = call.words
            if words[0].upper() in ("ON", "OFF", "MTRIG"):
                words = ["", *words]
            for key, value in zip(words[::2], [*words[1::2], ""], strict=False):
                try:
                    self._assign(call, f"{header} {key.upper()}".strip(), value)
                except ScpiError as error:
                    if error.args[0] == -101:
                        raise

        self.on(f":C#:{header}", assign)
        self.on(
            f":C#:{header}?", lambda call: f"C{call.channel}:{header} {self._listing(header, call.channel)}"
        )

    def _assign(self, call: Call, key: str, value: str) -> None:
        c = call.channel
        match key:
            case "OUTP" | "SYNC" | "BTWV STATE":
                name = {"OUTP": "output", "SYNC": "sync"}.get(key, "burst")
                self[name, c] = word(value, "ON|OFF") == "ON"
                if self["burst", c] and "burst_ends_tarb" in self.quirks:
                    self["mode", c] = "DDS"
            case "OUTP LOAD":
                self["load", c] = math.inf if value.upper() == "HZ" else self.clamp(number(value), 50, 1e5)
            case "OUTP PLRT":
                self["polarity", c] = "NORM" if word(value, "NOR|INVT") == "NOR" else "INV"
            case "BSWV WVTP":
                self["function", c] = word(value, "SINe|DC|ARB")
            case "BSWV AMP" | "BSWV OFST" | "WVDT AMPL" | "WVDT OFST":
                self.set_level("amplitude" if "AMP" in key else "offset", c, number(value.rstrip("Vv")))
            case "BSWV FRQ" | "WVDT FREQ":
                self["frequency", c] = self.clamp(number(value), 1e-6, 2e7)
            case "WVDT WVNM" if call.data is not None and len(call.data) >= 16:
                self._stored[value] = call.data
            case "ARWV NAME" if value.endswith(".bin"):
                raise ScpiError(-101)
            case "ARWV NAME" if value in self._stored:
                data = self._stored[value]
                self["shape", c] = (np.frombuffer(data, "<i2", len(data) // 2) + 0.5) / 32767.5
                self["arb", c], self["mode", c] = value, "DDS"
            case "SRATE MODE" if not (self["burst", c] and "burst_ends_tarb" in self.quirks):
                self["mode", c] = word(value, "TARB|DDS")
            case "SRATE VALUE":
                self["rate", c] = self.clamp(number(value), 1e-6, 75e6)
            case "BTWV TIME" if self["burst", c]:
                self["cycles", c] = self.clamp(number(value), 1, 1e6)
            case "BTWV TRSR" if self["burst", c]:
                self["trigger", c] = word(value, "INT|EXT|MAN")
            case "BTWV" if value.upper() == "MTRIG" and self["trigger", c] == "MAN":
                self.trigger([c])

    def _listing(self, header: str, c: int) -> str:
        def state(name: str) -> str:
            return "ON" if self[name, c] else "OFF"

        function = {"SIN": "SINE"}.get(self["function", c], self["function", c])
        levels = f"AMP,{self.level('amplitude', c):g}V,OFST,{self.level('offset', c):g}V"
        wave = f"WVTP,{function},FRQ,{self['frequency', c]:g}HZ,{levels},PHSE,0"
        burst = f",TRSR,{self['trigger', c]},TIME,{self['cycles', c]:g},GATE_NCYC,NCYC,CARR,{wave}"
        load = "HZ" if self["load", c] == math.inf else f"{self['load', c]:g}"
        polarity = "NOR" if self["polarity", c] == "NORM" else "INVT"
        return {
            "OUTP": f"{state('output')},LOAD,{load},PLRT,{polarity}",
            "BSWV": wave,
            "ARWV": f"NAME,{self['arb', c]}.bin",
            "SRATE": f"MODE,{self['mode', c]}"
            + f",VALUE,{self['rate', c]:.12g}Sa/s" * (self["mode", c] == "TARB"),
            "BTWV": f"STATE,{state('burst')}" + burst * self["burst", c],
            "SYNC": state("sync"),
        }.get(header, "")

    def _read_back(self, call: Call) -> bytes | None:
        name = call.words[-1]
        if name not in self._stored:
            return None
        self.queue.append(-108)
        data = self._stored[name]
        return f"WVDT POS, /Local, WVNM, {name}, LENGTH, {len(data)}B, TYPE, 6, WAVEDATA,".encode() + data


class TektronixAFG31052(SimulatedGenerator):
    """It has no sample rate: the frequency, in whole microhertz, is that of the whole waveform."""

    identity = "TEKTRONIX,AFG31052,SIM0000004,SCPI:99.0 FV:1.6.1"
    digits = 4

    def declare(self) -> None:
        super().declare()
        self._memories = {name: np.full(1000, 8191, ">u2") for name in ("EMEM1", "EMEM2")}
        self.defaults(amplitude=2.0)
        self.declare_levels(":OUTPut#:IMPedance")
        self.choice(":TRIGger[:SEQuence]:SOURce", "trigger", "TIMer|EXTernal")
        self.on("[:SOURce#]:FUNCtion[:SHAPe]", self._select)
        self.on(
            "[:SOURce#]:FUNCtion[:SHAPe]?",
            lambda call: self["function", call.channel].replace("EMEM1", "EMEM"),
        )
        self.on(":DATA[:DATA]", self._store)
        self.on(":DATA[:DATA]?", lambda call: block(self._memories[word(call.text, "EMEMory#")].tobytes()))
        self.on(":DATA:POINts?", lambda call: str(len(self._memories[word(call.text, "EMEMory#")])))
        for pattern in ("*TRG", ":TRIGger[:SEQuence]:IMMediate"):
            self.on(pattern, lambda call: self.trigger([1, 2]))

    def waits(self, channel: int) -> bool:
        return self["trigger"] == "EXT"

    def points_per_second(self, channel: int) -> float:
        return float(round(self["frequency", channel], 6) * len(self["shape", channel]))

    def _store(self, call: Call) -> None:
        name, codes = word(call.words[0], "EMEMory#"), self.codes(call, ">u2", 2, 131072)
        if codes.max() > 16382 or name not in self._memories:
            raise ScpiError(-222)
        self._memories[name] = codes
        for channel in (1, 2):
            if self["function", channel] == name:
                self._select(Call(channel, name, None))

    def _select(self, call: Call) -> None:
        name = self["function", call.channel] = word(call.text, "SINusoid|DC|EMEMory#")
        if name in self._memories:
            self["shape", call.channel] = self._memories[name] / 8191 - 1
