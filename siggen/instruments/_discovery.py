"""What is plugged in."""

from typing import NamedTuple

from siggen.core.errors import InputError
from siggen.instruments import _portaudio


class Found(NamedTuple):
    """A device of this `kind` that a bench file reaches by `address`."""

    kind: str
    address: str
    description: str


def devices(network: bool = False) -> tuple[list[Found], list[str]]:
    """The sound cards, serial ports and USB instruments, and sentences on what could not be searched.

    With `network` it also searches the local network, by broadcast.
    """
    found: list[Found] = []
    notes = []
    for search in (_sound_cards, _serial_ports, _all_instruments if network else _usb_instruments):
        try:
            found += search()
        except InputError as error:
            notes.append(str(error))
    return found, notes


def _sound_cards() -> list[Found]:
    library = _portaudio.load()
    return [
        Found(
            "audio",
            f"{card['name']}, {library.query_hostapis(card['hostapi'])['name']}",
            "{max_input_channels} in, {max_output_channels} out, {default_samplerate:g} Hz".format_map(card),
        )
        for card in library.query_devices()
    ]


def _serial_ports() -> list[Found]:
    from serial.tools.list_ports import comports

    return [Found("serial", port.device, port.description) for port in comports()]


def _usb_instruments() -> list[Found]:
    """pyvisa's own listing broadcasts whatever it is asked for, so this asks the USB back end alone."""
    try:
        import usb.core  # noqa: F401  (without it, pyvisa would be loaded for nothing)
        from pyvisa_py.usb import USBInstrSession

        return [Found("visa", address, "USB instrument") for address in USBInstrSession.list_resources()]
    except (ImportError, ValueError, OSError):
        raise InputError(
            "USB instruments were not searched; that needs libusb and 'pip install pyusb'."
        ) from None


def _all_instruments() -> list[Found]:
    import pyvisa

    addresses = pyvisa.ResourceManager("@py").list_resources()
    return [Found("visa", address, "instrument") for address in addresses if not address.startswith("ASRL")]
