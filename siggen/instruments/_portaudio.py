"""PortAudio through sounddevice: loading it, choosing a device, and closing a stream that may hang."""

import atexit
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from siggen import instruments
from siggen.core.errors import InputError

_CLOSING = 2.0  # seconds


def load() -> Any:
    try:
        import sounddevice
    except (OSError, ImportError) as error:
        raise InputError(
            f"Sound cards need the PortAudio library ({error}); on Debian or Ubuntu run "
            "'sudo apt install libportaudio2', and elsewhere 'pip install sounddevice'."
        ) from None
    return sounddevice


def find(library: Any, name: str | int, direction: str, channels: int) -> dict[str, Any]:
    """The one device that `name` matches. Its words may include the host API, as in "Scarlett WASAPI"."""
    try:
        device = library.query_devices(name, direction)
    except (ValueError, library.PortAudioError) as error:
        listed = "; ".join(str(error).splitlines())
        raise InputError(f"Cannot choose the sound card: {listed}. `siggen devices` lists them.") from None
    if channels > (most := device[f"max_{direction}_channels"]):
        raise InputError(
            f"{device['name']} has {most} {direction} channels, and channel {channels} is asked for."
        )
    return device


def open_stream(
    library: Any, sides: dict[str, tuple[int, int]], rate: float, callback: Callable[..., None]
) -> Any:
    """Start a stream on `sides`, which maps "input" and "output" to (device, channels).

    The callback takes (input or None, output or None, frames, status).
    """
    for direction, (device, channels) in sides.items():
        try:
            getattr(library, f"check_{direction}_settings")(device, channels, "float32", samplerate=rate)
        except library.PortAudioError as error:
            raise InputError(
                f"The sound card refuses {rate:g} Hz on its {direction}: {error}; set `rate`."
            ) from None
    devices, counts = zip(*sides.values(), strict=True)
    stream = getattr(library, "Stream" if len(sides) == 2 else f"{direction.capitalize()}Stream")

    def relay(*arguments: Any) -> None:
        *buffers, frames, _, status = arguments
        named = dict(zip(sides, buffers, strict=True))
        callback(named.get("input"), named.get("output"), frames, status)

    try:
        opened = stream(
            samplerate=rate,
            blocksize=0,
            device=devices if len(sides) == 2 else devices[0],
            channels=counts if len(sides) == 2 else counts[0],
            dtype="float32",
            latency="high",
            callback=relay,
        )
        opened.start()
    except library.PortAudioError as error:
        raise instruments.Fault("disconnect", f"cannot open the sound card: {error}.") from error
    return opened


def close_stream(library: Any, stream: Any) -> None:
    """Once its server has died, closing a stream never returns, and nor does PortAudio's own exit handler."""

    def close() -> None:
        with suppress(library.PortAudioError):
            stream.close()

    thread = threading.Thread(target=close, daemon=True)
    thread.start()
    thread.join(_CLOSING)
    if thread.is_alive():
        atexit.unregister(library._exit_handler)
