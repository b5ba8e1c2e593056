"""Open the source and the recorder that a setup names, and keep other processes away from them."""

import hashlib
import os
import pkgutil
import re
import runpy
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from siggen import instruments
from siggen.bench._setup import Audio, Device, Generator, Scope, Serial, Setup, Text, Visa
from siggen.core.errors import InputError
from siggen.instruments import Host, Link, Recorder, Source, Talker


def claim(setup: Setup, stack: ExitStack) -> None:
    """Hold a lock on each device until `stack` closes. The system releases it if the process dies."""
    from filelock import FileLock, Timeout

    for address in dict.fromkeys(map(_plain_address, _addresses(setup))):
        path = Path(tempfile.gettempdir(), f"siggen-{hashlib.sha256(address.encode()).hexdigest()[:16]}.lock")
        try:
            stack.enter_context(FileLock(path, timeout=0, mode=0o666, thread_local=False))
        except (Timeout, PermissionError):
            raise InputError(f"{address} is held by another siggen bench; close that one first.") from None
        stack.callback(_remove, path)


def _remove(lock: Path) -> None:
    """Called while the lock is held: filelock then refuses the removed file to anyone who had opened it.

    On Windows an open file cannot be removed, and filelock removes it on release.
    """
    with suppress(OSError):
        lock.unlink()


def open_devices(
    setup: Setup, host: Host, stack: ExitStack, secure: Callable[[Source], None], library: Any = None
) -> Recorder:
    """Open the source, pass it to `secure` before anything else can fail, and return the recorder."""
    source, recorder = setup.source, setup.recorder
    played, recorded = ([wire.channel or 0 for wire in wires] for wires in (setup.input, setup.output))
    there, here = _addresses(setup)
    shared = type(source) is type(recorder) and (there == here or not isinstance(source, Serial))

    def opened(out: Any, into: Any) -> Any:
        kind = out or into
        if isinstance(kind, Visa):
            device = _instrument(kind, played if out else recorded, host, stack)
        elif isinstance(kind, Audio):
            device = _card(out, into, (there, here), (played, recorded), host, library)
        elif isinstance(kind, Serial):
            dac, adc = (s and instruments.Pins(c, s.volts) for s, c in ((out, played), (into, recorded)))
            options: dict[str, Any] = {"baud": kind.baud, "timeout": kind.timeout, "watchdog": kind.watchdog}
            device = instruments.Board(
                there if out else here, host, dac, adc, setup.volts(setup.safe), **options
            )
        else:
            supply = out and _talker(out, there, played, "set", host, stack)
            link = supply.link if supply and there == here else None
            device = instruments.Paced(
                host, supply, into and _talker(into, here, recorded, "read", host, stack, link)
            )
        stack.callback(device.close)
        return device

    first = opened(source, recorder if shared else None)
    secure(first)
    return first if shared else opened(None, recorder)


def _addresses(setup: Setup) -> tuple[Any, Any]:
    """Where the source and the recorder are. One of the source's kind is by default the same device."""

    def given(device: Device) -> Any:
        found = (getattr(device, key, None) for key in ("address", "port", "device"))
        return next((address for address in found if address is not None), None)

    there, here = given(setup.source), given(setup.recorder)
    if here is None and type(setup.source) is type(setup.recorder):
        here = there
    for section, device, address in (("source", setup.source, there), ("recorder", setup.recorder, here)):
        if address is None:
            key = {Audio: "device", Serial: "port"}.get(type(device), "address or port")
            raise InputError(f"[{section}] lacks its {key}; `siggen devices` lists them.")
    return there, here


def _plain_address(address: str | int) -> str:
    """One spelling for each device. A host on the network is one instrument, whatever the protocol."""
    text = re.sub(r"(?i)^(TCPIP|USB|GPIB)0::", r"\1::", str(address))
    host = re.match(r"(?i)TCPIP\d*::(?!127\.|localhost)([^:]+)::", text)
    return (host[1] if host else os.path.realpath(text) if text.startswith("/") else text).lower()


def _instrument(section: Visa, channels: list[int], host: Host, stack: ExitStack) -> Any:
    if section.driver:
        _load_driver(section.driver)
    link = Link(section.address, host, section.timeout, section.library)
    stack.callback(link.close)
    if isinstance(section, Generator):
        return instruments.Generator.identify(link, channels, load=section.load, memory=section.memory)
    assert isinstance(section, Scope)
    return instruments.Scope.identify(link, channels, trigger=section.trigger, probe=section.probe)


def _load_driver(name: str) -> None:
    try:
        _DRIVERS.append(runpy.run_path(name) if name.endswith(".py") else pkgutil.resolve_name(name))
    except (OSError, ImportError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot load the driver {name}: {error}.") from None


_DRIVERS: list[object] = []  # a class that nothing refers to would be forgotten


def _card(
    out: Audio | None,
    into: Audio | None,
    devices: tuple[Any, Any],
    channels: tuple[list[int], list[int]],
    host: Host,
    library: Any,
) -> Any:
    sides = [side for side in (out, into) if side]
    loopback = [side.loopback for side in sides if side.loopback]
    if len(loopback) == 1:
        raise InputError(
            "A loopback joins one card's output and input; give it in [source] and in [recorder]."
        )
    if len(rates := {side.rate for side in sides} - {None}) > 1:
        raise InputError("[source] and [recorder] give the sound card different rates; give one.")
    played, heard = (
        instruments.Jacks(device, wired, side.volts) if side else None
        for side, device, wired in zip((out, into), devices, channels, strict=True)
    )
    return instruments.Card(
        host,
        played,
        heard,
        loopback=(loopback[0], loopback[1]) if loopback else None,
        rate=rates.pop() if rates else None,
        lowest=max(side.lowest * (side.coupling == "ac") for side in sides),
        timeout=sides[0].timeout,
        library=library,
    )


def _talker(
    section: Text,
    address: str,
    channels: list[int],
    key: str,
    host: Host,
    stack: ExitStack,
    link: Link | None = None,
) -> Talker:
    command = getattr(section, key)
    if link is None:
        options: dict[str, Any] = {
            "write_termination": section.ending,
            "read_termination": section.ending[-1],
        }
        if section.port:
            address, options["baud_rate"] = f"ASRL{address.removeprefix('COM')}::INSTR", section.baud
        link = Link(address, host, section.timeout, section.library, **options)
        link.boot = section.boot if section.port else 0
        stack.callback(link.close)
    return Talker(
        link, channels, command, section.setup, section.answers, section.confirm, section.on, section.off
    )
