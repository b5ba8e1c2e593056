"""The generator families. Each is what sets it apart from `Generator`."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from siggen.core.errors import InputError
from siggen.instruments import _scpi
from siggen.instruments._device import Fault
from siggen.instruments._generator import Generator
from siggen.instruments._instrument import Settings

_MICROHERTZ = 1e-6


class Keysight33500(Generator):
    """Keysight 33500B and 33600A."""

    models = r"(AGILENT|KEYSIGHT)[^,]*,33(5\d\dB|6\d\dA)"
    codes = (-32767, 32767)
    least_points = 32
    most_points = 2**20
    most_rate = 40e6  # with the filter off, on the slowest model
    together = True
    amplitude_is_span = True
    load_header = "OUTP{c}:LOAD"
    constant: ClassVar[Settings] = {"SOUR{c}:BURS:STAT": "OFF", "SOUR{c}:FUNC": "DC"}
    burst: ClassVar[Settings] = {
        "SOUR{c}:BURS:MODE": "TRIG",
        "SOUR{c}:BURS:NCYC": 1,
        "TRIG{c}:SOUR": "BUS",
        "SOUR{c}:BURS:STAT": "ON",
        "OUTP:SYNC": "ON",
    }

    def fit_to_model(self) -> None:
        if self.model.startswith("336"):
            self.most_points = 2**22

    def upload(self, channel: int, codes: NDArray[Any], rate: float) -> None:
        source = f"SOUR{channel}"
        self.link.write(f"{source}:DATA:VOL:CLE")
        self.set("FORM:BORD", "SWAP")
        self.link.upload(f"{source}:DATA:ARB:DAC SIGGEN,", _scpi.block(codes.astype("<i2").tobytes()))
        self.check("the upload")
        self.set_all(
            {f"{source}:FUNC:ARB": "SIGGEN", f"{source}:FUNC": "ARB", f"{source}:FUNC:ARB:FILT": "OFF"}
        )
        self.set(f"{source}:FUNC:ARB:SRAT", rate)
        _expect_points(self, f"{source}:FUNC:ARB:POIN?", len(codes))


class RigolDG1000Z(Generator):
    """Rigol DG1022Z, DG1032Z and DG1062Z. The older DG1022 has other commands."""

    models = r"RIGOL[^,]*,DG10\d2Z$"
    codes = (0, 16383)
    most_points = 8_000_000
    most_rate = 60e6
    load_header = ":OUTP{c}:IMP"
    constant: ClassVar[Settings] = {":SOUR{c}:BURS": "OFF", ":SOUR{c}:FUNC": "DC"}
    burst: ClassVar[Settings] = {
        ":SOUR{c}:BURS:MODE": "TRIG",
        ":SOUR{c}:BURS:NCYC": 1,
        ":SOUR{c}:BURS:TRIG:SOUR": "MAN",
        ":SOUR{c}:BURS:IDLE": "FPT",
        ":SOUR{c}:BURS": "ON",
        ":OUTP{c}:SYNC": "ON",
    }
    trigger = ":SOUR{c}:BURS:TRIG"

    def fit_to_model(self) -> None:
        if self.model == "DG1022Z":
            self.most_points, self.most_rate = 2_000_000, 20e6

    def upload(self, channel: int, codes: NDArray[Any], rate: float) -> None:
        source = f":SOUR{channel}"
        self.set(f"{source}:FUNC:ARB:MODE", "SRATE")
        packets = np.array_split(codes.astype("<u2"), -(-len(codes) // 16384))  # even, so that none is short
        for i, packet in enumerate(packets, start=1):
            flag = "END" if i == len(packets) else "CON"
            self.link.upload(f"{source}:TRAC:DATA:DAC16 VOLATILE,{flag},", _scpi.block(packet.tobytes()))
            self.link.query("*OPC?")
        self.check("the upload")
        self.set_all({f"{source}:FUNC:ARB:MODE": "SRATE", f"{source}:FUNC:ARB:SRAT": rate})


class SiglentSDG2000X(Generator):
    """Siglent SDG2000X. Its headers end in a key, as in ``C1:BSWV AMP``."""

    models = r"SIGLENT[^,]*,SDG2\d\d2X"
    codes = (-32768, 32767)
    most_points = 8_000_000
    most_rate = 75e6
    load_header = "C{c}:OUTP LOAD"
    open_circuit = "HZ"
    output = "C{c}:OUTP"
    amplitude = "C{c}:BSWV AMP"
    offset = "C{c}:BSWV OFST"
    basics: ClassVar[Settings] = {"C{c}:OUTP PLRT": "NOR"}
    constant: ClassVar[Settings] = {"C{c}:BTWV STATE": "OFF", "C{c}:BSWV WVTP": "DC"}
    burst: ClassVar[Settings] = {
        "C{c}:BTWV STATE": "ON",
        "C{c}:BTWV GATE_NCYC": "NCYC",
        "C{c}:BTWV TIME": 1,
        "C{c}:BTWV TRSR": "MAN",
        "C{c}:SYNC": "ON",
        "C{c}:SRATE MODE": "TARB",  # burst mode may have undone it
    }
    trigger = "C{c}:BTWV MTRIG"

    def send(self, header: str, value: str) -> None:
        self.link.write(f"{header}{',' if ' ' in header else ' '}{value}")
        self.link.query("*OPC?")

    def get(self, header: str) -> str:
        command, _, key = header.partition(" ")
        return _scpi.pairs(self.link.query(f"{command}?")).get(key, "nothing").removesuffix(".bin")

    def upload(self, channel: int, codes: NDArray[Any], rate: float) -> None:
        """The data have no block header, and some links cut them short, so they are read back whole."""
        data = codes.astype("<i2").tobytes()
        offset = self.number(f"C{channel}:BSWV OFST")
        levels = f"FREQ,{rate / len(codes):.9g},AMPL,{self.least_amplitude},OFST,{offset},PHASE,0"
        self.link.upload(f"C{channel}:WVDT WVNM,siggen,{levels},LENGTH,{len(data)},WAVEDATA,", data)
        self.link.query("*OPC?")
        if self.link.download("WVDT? USER,siggen", length=_stored_length) != data:
            raise Fault(
                "corrupt_block",
                f"{self.model} stored other data than it was sent; reach it by VXI-11 (TCPIP::HOST::INSTR).",
            )
        self.errors()  # reading back queues a spurious -108
        self.set_all(
            {"C{c}:BSWV WVTP": "ARB", "C{c}:ARWV NAME": "siggen", "C{c}:SRATE MODE": "TARB"}, channel
        )
        self.set("C{c}:SRATE VALUE", rate, channel)


class TektronixAFG(Generator):
    """Tektronix AFG3000 and AFG31000. It has no sample rate, only a frequency in whole microhertz."""

    models = r"TEKTRONIX,AFG3\d{3,4}"
    codes = (0, 16382)
    least_amplitude = 0.1
    most_points = 131_072
    most_rate = 25e6  # a tenth of its fixed clock, which points are repeated to fit
    together = True
    load_header = "OUTP{c}:IMP"
    output = "OUTP{c}:STAT"
    amplitude = "SOUR{c}:VOLT:AMPL"
    constant: ClassVar[Settings] = {"SOUR{c}:BURS:STAT": "OFF", "SOUR{c}:FUNC:SHAP": "DC"}
    burst: ClassVar[Settings] = {
        "SOUR{c}:BURS:MODE": "TRIG",
        "SOUR{c}:BURS:NCYC": 1,
        "TRIG:SEQ:SOUR": "EXT",
        "SOUR{c}:BURS:STAT": "ON",
    }
    trigger = "TRIG:SEQ:IMM"

    def fit_to_model(self) -> None:
        if re.match(r"AFG3(25\d|115\d|125\d)", self.model):
            self.peak = 5.0
        elif self.model.startswith("AFG3011"):
            self.peak = 20.0
        else:
            self.least_amplitude = 0.02

    def errors(self) -> list[str]:
        self.link.query("*ESR?")
        return super().errors()

    def padded(self, points: int, rate: float) -> int:
        lengths = np.arange(super().padded(points, rate), min(2 * points + 16, self.most_points) + 1)
        frequency = rate / lengths / _MICROHERTZ
        drift = np.abs(np.rint(frequency) / frequency - 1) * points
        if drift.min() > 0.01:
            raise InputError(
                f"{self.model} sets its frequency in microhertz, and would drift by {drift.min():.2g} points "
                "over this signal; shorten it."
            )
        return int(lengths[np.argmax(drift <= max(drift.min(), 1e-3))])

    def upload(self, channel: int, codes: NDArray[Any], rate: float) -> None:
        memory = "EMEM" if channel == self.channels[0] else "EMEM2"
        self.link.upload(f"DATA:DATA {memory},", _scpi.block(codes.astype(">u2").tobytes()))
        self.check("the upload")
        _expect_points(self, f"DATA:POIN? {memory}", len(codes))
        self.set("SOUR{c}:FUNC:SHAP", memory, channel)
        self.set("SOUR{c}:FREQ:FIX", round(rate / len(codes), 6), channel)


def _expect_points(generator: Generator, query: str, points: int) -> None:
    stored = _scpi.number(generator.link.query(query))
    if stored != points:
        raise Fault("short_block", f"{generator.model} was sent {points} points and holds {stored:g}.")


def _stored_length(read: Callable[[int], bytes]) -> int:
    head = b""
    while not head.endswith(b"WAVEDATA,") and len(head) < 200 and (byte := read(1)):
        head += byte
    found = re.search(rb"LENGTH, *(\d{1,8})B.*WAVEDATA,$", head)
    if not found:
        raise Fault("corrupt_block", f"the stored waveform was due, and {head[:60]!r} came.")
    return int(found[1])
