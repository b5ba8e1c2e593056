"""Transfers to and from a plain loopback instrument, and a whole play on simulated ones."""

import itertools
import re
import socket
import struct
import threading
import zlib
from binascii import crc_hqx
from contextlib import suppress
from functools import cache

import numpy as np

from jobs import Job

VISA = {"read_termination": "\n", "write_termination": "\n", "timeout": 60_000}
RATE = 1000
CLIPPING = "sim:cable?clip=0.8&seed=1"


class Loopback:
    """An instrument that does as little as it can, in a thread of this process.

    It keeps the last upload, answers a query with what was last set, and sends `record` for its data.
    """

    def __init__(self, identity, record=b""):
        self.stored, self.arrived = b"", threading.Semaphore(0)
        self.record = b"#9%09d%b\n" % (len(record), record)
        self.settings = {b"*IDN": identity, b"SYST:ERR": b"0"}
        self.settings[b":WAV:PRE"] = b"1,0,%d,1,1e-6,0,0,1e-4,0,32768" % (len(record) // 2)
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"TCPIP::127.0.0.1::{listener.getsockname()[1]}::SOCKET"
        threading.Thread(target=self.serve, args=(listener,), daemon=True).start()

    def serve(self, listener):
        connection = listener.accept()[0]
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection.makefile("rb", 2**16) as stream, suppress(OSError):
            while line := stream.readline():
                header, _, value = line[:64].strip().partition(b" ")
                if header.endswith(b"DATA:ARB:DAC"):
                    if block := re.match(rb"[^,]*, ?#(\d)", line[:64]):
                        start = block.end() + int(block[1])
                        line += stream.read(start + int(line[block.end() : start]) + 1 - len(line))
                        self.settings[b"SOUR1:FUNC:ARB:POIN"] = b"%d" % ((len(line) - start) // 2)
                    self.stored = line
                    self.arrived.release()
                elif header == b":WAV:DATA?":
                    connection.sendall(self.record)
                elif header.endswith(b"?"):
                    connection.sendall(self.settings[header[:-1]] + b"\n")
                else:
                    self.settings[header] = value

    def uploaded(self):
        data = self.stored.partition(b",")[2].lstrip()[:-1]
        if data[:1] == b"#":
            return np.frombuffer(data[2 + int(data[1:2]) :], "<i2")
        return np.array(data.split(b","), dtype=int)


def resource(address):
    import pyvisa

    return pyvisa.ResourceManager("@py").open_resource(address, **VISA)


@cache
def codes(size):
    return np.random.default_rng(size).integers(-32767, 32768, size, dtype="<i2")


def uploading(sender):
    """`sender(address, codes)` returns what sends them. The work ends when they have arrived."""

    def side(size):
        sink = Loopback(b"Keysight Technologies,33522B,0,0")
        send = sender(sink.address, codes(size))

        def work():
            send()
            sink.arrived.acquire()
            return sink.uploaded

        return work

    return side


@uploading
def upload(address, values):
    """The driver's whole upload: it also clears, selects, sets the rate and reads all that back."""
    from siggen.instruments import Generator, Host, Link

    generator = Generator.identify(Link(address, Host()), [1])
    return lambda: generator.upload(1, values, 1e6)


@uploading
def upload_pymeasure(address, values):
    from pymeasure.instruments.agilent import Agilent33500

    generator, listed = Agilent33500(address, visa_library="@py", **VISA), values.tolist()
    return lambda: generator.data_arb("SIGGEN", listed, data_format="DAC")


@uploading
def upload_pyvisa(address, values):
    link = resource(address)
    return lambda: link.write_binary_values("DATA:ARB:DAC SIGGEN,", values, "h")


def scope(size):
    return Loopback(b"KEYSIGHT TECHNOLOGIES,DSO-X 2024A,0,0", codes(size // 2).tobytes()).address


def read(size):
    """The driver's whole transfer, with its settings and the preamble."""
    from siggen.instruments import Host, Link, Scope

    driver = Scope.identify(Link(scope(size), Host()), [1])
    return lambda: driver.fetch(1)[0]


def read_pyvisa(size):
    link = resource(scope(size))
    return lambda: link.query_binary_values(":WAV:DATA?", "H", container=np.array)


def levels(size):
    return np.random.default_rng(size).uniform(-1, 1, size)


def playing(via, name, sizes, rate=RATE, **baselines):
    """A cable's response. Readings by text commands come just before each step, and so one row later."""
    address = f"sim:cable?noise=0&via={via}"

    def play(size):
        import siggen

        bench, signal = siggen.connect(address), siggen.Signal(levels(size), rate)
        return lambda: bench.play(signal).data.y[:, 0]

    return Job(
        f"play on a simulated {name}",
        sizes,
        lambda answer, size: np.abs(answer[via == "text" :][:size] - levels(size)).max() < 0.01,
        play,
        f"play u.npy --rate {rate} --bench {address} --out {{out}}",
        lambda found: np.load(f"{found['folder']}/y.npy")[:, 0],
        lambda size: np.save("u.npy", levels(size)),
        baselines={f"a {name} script": side for name, side in baselines.items()},
    )


def rig_of(**options):
    from siggen import Limits
    from siggen.simulators import CABLE
    from siggen.simulators._options import Options
    from siggen.simulators._rig import Rig

    return Rig(CABLE, Limits(-1, 1), Options.of({"noise": 0} | options))


def play_by_hand(size, **options):
    """The same simulated generator and scope. No script here has read-backs, limits or a stored run."""
    rig, u = rig_of(**options), levels(size)
    rig.recorder.slowest, rig.recorder.depth = np.inf, min(200 * (size + 20), 2_000_000)
    generator, recorder = (resource(rig.document[side]["address"]) for side in ("source", "recorder"))
    scale = 1.1 * size / RATE / 10

    def wait(query, reply):
        while recorder.query(query) != reply:
            rig.clock.sleep(scale)

    def work():
        generator.write("OUTP1 OFF;:OUTP1:LOAD INF;:DATA:VOL:CLE;:FORM:BORD SWAP")
        generator.write_binary_values("DATA:ARB:DAC W,", np.rint(32767 * np.r_[0, u, -1, 1]), "h")
        generator.query(
            f"FUNC:ARB W;:FUNC ARB;:FUNC:ARB:FILT OFF;SRAT {RATE};:VOLT 6.4;:TRIG:SOUR BUS;:BURS:STAT ON;"
            ":OUTP1 ON;*OPC?"
        )
        recorder.write(
            f":CHAN1:SCAL 0.3;:ACQ:TYPE HRES;:TIM:SCAL {scale};POS {5 * scale};"
            ":TRIG:SWE NORM;EDGE:SOUR EXT;LEV 1;:SING"
        )
        wait(":AER?", "+1")
        generator.query("*TRG;*OPC?")
        wait(":OPER:COND?", "+0")
        generator.write("OUTP1 OFF")
        recorder.write(":WAV:POIN:MODE RAW;:WAV:POIN MAX;FORM WORD;BYT LSBF")
        *_, step, start, _, gain, level, middle = recorder.query_ascii_values(":WAV:PRE?")
        volts = (recorder.query_binary_values(":WAV:DATA?", "H", container=np.array) - middle) * gain + level
        return np.interp((np.arange(size) + 1.5) / RATE, start + step * np.arange(len(volts)), volts)

    return work


def card_by_hand(size):
    """48 frames a sample, as siggen takes. A step on the loopback channel marks the start."""
    card, frames = rig_of(via="audio").card, np.repeat(0.8 * levels(size), 48)
    played = np.pad(np.c_[frames, np.full(len(frames), 0.5)], ((0, 8192), (0, 0)))

    def work():
        blocks = []

        def callback(heard, out, count, *_):
            out[:] = played[len(blocks) * count :][:count]
            blocks.append(heard.copy())

        stream = card.Stream(48 * RATE, (card.inputs, card.outputs), callback)
        stream.start()
        while sum(map(len, blocks[-1:])) * len(blocks) < len(frames) + 4096:
            card.sleep(10)
        stream.close()
        heard = np.vstack(blocks)
        return heard[np.argmax(heard[:, -1] > 0.25) + 24 :: 48, 0] * 4

    return work


def board_by_hand(size):
    """The protocol of docs/serial-protocol.md, with no check of what comes back."""
    import serial

    rig = rig_of(via="serial")
    port, numbers = serial.serial_for_url(rig.document["source"]["port"], timeout=5), itertools.count()
    data = np.rint((3.2 * np.r_[levels(size), 0] + 4.096) * 8000).astype("<u2").tobytes()

    def send(kind, payload=b""):
        body = kind + bytes([next(numbers) % 256]) + payload
        body += crc_hqx(body, 0xFFFF).to_bytes(2, "big")
        port.write(b"\xc0" + body.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0")

    def work():
        send(b"S")
        send(b"C", struct.pack("<BB4H", 1, 1, 60_000, 32768, 0, 65535))
        send(b"G", struct.pack("<I", 10**9 // RATE))
        sent, heard, unread = 0, bytearray(), b""
        while len(heard) < len(data):
            while sent < min(len(heard) + 8000, len(data)):
                send(b"D", data[sent : (sent := sent + 120)])
            *frames, unread = (unread + port.read(port.in_waiting or 1)).split(b"\xc0")
            for frame in filter(lambda frame: frame[:1] == b"r", frames):
                heard += frame.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")[2:-2]
        send(b"S")
        return np.frombuffer(heard, "<u2")[1:] / 8000 - 4.096

    return work


def supply_by_hand(size):
    rig = rig_of(via="text")
    supply, meter = (resource(rig.document[side]["address"]) for side in ("source", "recorder"))

    def work():
        readings = []
        for level in np.r_[levels(size), 0]:
            readings.append(meter.query_ascii_values("READ?")[0])
            supply.query(f"VOLT {3.2 * level:.4f};:OUTP ON;*OPC?")
            rig.clock.sleep(0.01)
        return np.array(readings)

    return work


def check(size):
    from siggen import workflow

    return lambda: workflow.check("sim:cable").paths[0].gain


def check_by_hand(size):
    """Gain and offset only: no delay, noise or clock error."""
    play = play_by_hand(size, noise=0.005)
    return lambda: np.polyfit(levels(size), play(), 1)[0]


def record(size):
    import siggen

    with siggen.connect("sim:cable") as bench:
        bench.play(siggen.Signal(levels(size), RATE), out="run")


def again(size):
    from siggen import workflow

    return lambda: workflow.play_again("run", CLIPPING).changed


def again_by_hand(size):
    """An F test of the difference against a cubic in the input, which takes the noise to be white."""
    from scipy.stats import f

    play, before = play_by_hand(size, noise=0.005, clip=0.8), np.load("run/y.npy")[:size, 0]

    def work():
        difference = play() - before
        left = np.polyfit(levels(size), difference, 3, full=True)[1][0]
        return f.sf((difference @ difference - left) / 4 / (left / (size - 4)), 4, size - 4) < 1e-3

    return work


def devices(size):
    from siggen import instruments

    return lambda: [found.kind for found in instruments.devices()[0]]


def devices_by_hand(size):
    import sounddevice
    from serial.tools.list_ports import comports

    return lambda: ["audio"] * len(sounddevice.query_devices()) + ["serial"] * len(comports())


def serving(plant):
    """The time until a client has its first answer."""

    def side(size):
        from siggen import simulators

        def work():
            with simulators.serve(plant) as rig:
                port = int(rig.document["source"]["address"].split("::")[2])
                with socket.create_connection(("127.0.0.1", port)) as client:
                    client.sendall(b"*IDN?\n")
                    return "33522B" in client.recv(100).decode()

        return work

    return Job(
        f"simulate {plant}",
        (1,),
        lambda answered, size: answered,
        side,
        f"simulate {plant} --seconds 0",
        lambda found: found["source"].startswith("TCPIP::127.0.0.1::"),
    )


JOBS = [
    *(
        Job(
            f"upload points, beside {name}",
            (10_000, 1_000_000),
            lambda answer, size: np.array_equal(answer, codes(size)),
            upload,
            peers={name: peer},
        )
        for name, peer in (("PyMeasure", upload_pymeasure), ("pyvisa", upload_pyvisa))
    ),
    Job(
        "read a record of so many bytes",
        (100_000, 10_000_000),
        lambda answer, size: zlib.crc32(answer) == zlib.crc32(codes(size // 2)),
        read,
        peers={"pyvisa": read_pyvisa},
    ),
    playing("visa", "generator and scope", (400, 40_000), pyvisa=play_by_hand),
    playing("audio", "sound card", (400, 40_000), sounddevice=card_by_hand),
    playing("serial", "serial DAC", (400, 10_000), pyserial=board_by_hand),
    playing("text", "supply and meter", (100, 2_000), rate=100, pyvisa=supply_by_hand),
    Job(
        "check a cable",
        (1000,),
        lambda gain, size: abs(gain - 1) < 0.003,
        check,
        "check sim:cable",
        lambda found: found["channels"][0]["gain"],
        baselines={"a pyvisa script": check_by_hand},
    ),
    Job(
        "replay on a bench",
        (400, 40_000),
        lambda changed, size: changed,
        again,
        f"replay run --bench {CLIPPING} --out {{out}}",
        lambda found: found["changed"],
        record,
        baselines={"a pyvisa script": again_by_hand},
    ),
    Job(
        "devices",
        (1,),
        lambda kinds, size: [kind for kind in kinds if kind != "visa"] == devices_by_hand(size)(),
        devices,
        "devices",
        lambda found: [device["kind"] for device in found["devices"]],
        baselines={"sounddevice and pyserial": devices_by_hand},
    ),
    serving("cable"),
    serving("duffing"),
]
