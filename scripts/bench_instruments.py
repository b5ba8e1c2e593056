"""Time an upload against PyMeasure and a download against pyvisa, on a loopback server in another process.

Needs `pip install pymeasure`.
"""

import argparse
import json
import multiprocessing
import socket
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyvisa

from siggen.instruments import Host, Link, block


def serve(listener: socket.socket, record: bytes) -> None:
    """Swallow everything. Answer ``DATA?`` with the record, and ``DONE?`` with the bytes since the last."""
    while True:
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            tail, seen = b"", 0
            while data := connection.recv(2**20):
                tail, seen = (tail + data[-6:])[-6:], seen + len(data)
                if tail == b"DATA?\n":
                    connection.sendall(record)
                elif tail == b"DONE?\n":
                    connection.sendall(b"%d\n" % seen)
                    seen = 0


def median_ms(action: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(1e3 * (time.perf_counter() - began))
    return round(statistics.median(times), 1)


def compare(points: int = 10**6, size: int = 10**7, repeats: int = 7) -> dict[str, float]:
    from pymeasure.instruments.agilent import Agilent33500

    random = np.random.default_rng(0)
    codes, payload = random.integers(-32767, 32768, points), random.bytes(size)
    listener = socket.create_server(("127.0.0.1", 0))
    server = multiprocessing.Process(target=serve, args=(listener, block(payload) + b"\n"), daemon=True)
    server.start()
    address = f"TCPIP::127.0.0.1::{listener.getsockname()[1]}::SOCKET"
    link, found = Link(address, Host()), {}

    def upload() -> None:
        link.upload("SOUR1:DATA:ARB:DAC SIGGEN,", block(codes.astype("<i2").tobytes()))
        assert int(link.query("DONE?")) > 2 * points

    def download() -> None:
        assert link.download("DATA?") == payload

    found["upload_siggen_ms"], found["read_siggen_ms"] = (
        median_ms(upload, repeats),
        median_ms(download, repeats),
    )
    link.close()
    peer = Agilent33500(
        address, visa_library="@py", read_termination="\n", write_termination="\n", timeout=60_000
    )
    resource, listed = peer.adapter.connection, codes.tolist()
    assert isinstance(resource, pyvisa.resources.MessageBasedResource)

    def peer_upload() -> None:
        peer.data_arb("SIGGEN", listed, data_format="DAC")

    def peer_download() -> None:
        assert resource.query_binary_values("DATA?", "B", container=np.array).tobytes() == payload

    found["upload_pymeasure_ms"] = median_ms(peer_upload, repeats)
    assert int(resource.query("DONE?")) > 2 * points * repeats
    found["read_pyvisa_ms"] = median_ms(peer_download, repeats)
    server.kill()
    found["upload_ratio"] = round(found["upload_pymeasure_ms"] / found["upload_siggen_ms"], 1)
    found["read_ratio"] = round(found["read_pyvisa_ms"] / found["read_siggen_ms"], 1)
    return found


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(json.dumps(compare()))
