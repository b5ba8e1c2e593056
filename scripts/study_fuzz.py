"""Fuzz the parsers of SCPI blocks, preambles and serial frames. Each may raise `Fault` and nothing else.

Needs `pip install atheris`. Arguments go to libFuzzer, as in -max_total_time=60.
"""

import io
import math
import sys
from contextlib import suppress


def parse(data: bytes) -> None:
    from siggen.instruments import Fault, _frames, _generators, _paced, _scpi

    text = data.decode("latin-1")
    for length in (_scpi.block_length, _generators._stored_length):
        with suppress(Fault):
            assert 0 <= length(io.BytesIO(data).read) <= _scpi.LONGEST_BLOCK
    for origin_in_codes in (False, True):
        with suppress(Fault):
            scaling = _scpi.preamble(text, origin_in_codes)[1]
            assert all(map(math.isfinite, (*scaling, 1 / scaling.step)))
    for wanted in (1.5, "INF", "CHAN1"):
        with suppress(Fault):
            _scpi.agrees(wanted, text)
    _scpi.pairs(text)
    assert not math.isinf(_paced._value(text))
    with suppress(Fault):
        _frames.Info.parse(data)
    whole, decoder = _frames.Decoder().feed(data), _frames.Decoder()
    assert decoder.feed(data[: len(data) // 2]) + decoder.feed(data[len(data) // 2 :]) == whole
    frame = _frames.Frame(b"r", len(data) % 256, data[: _frames.LONGEST_PAYLOAD])
    assert decoder.feed(frame.encode())[-1] == frame


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["siggen.instruments"]):
        parse(b"")
    atheris.Setup(sys.argv, parse)
    atheris.Fuzz()
