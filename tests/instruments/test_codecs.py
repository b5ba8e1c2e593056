import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import siggen
from siggen.core.recording import Channel
from siggen.instruments import Fault, Waveform, _scpi
from siggen.instruments._frames import Decoder, Frame, Info
from siggen.instruments._paced import fill
from siggen.instruments._reference import Reference

FRAMES = st.builds(Frame, st.binary(min_size=1, max_size=1), st.integers(0, 255), st.binary(max_size=120))


@given(st.binary(max_size=2000), st.sampled_from([b"", b"DAT2,", b":CURVE "]))
def test_a_block_is_read_by_its_count(payload, prefix):
    stream = io.BytesIO(prefix + _scpi.block(payload) + b"\n")
    assert stream.read(_scpi.block_length(stream.read)) == payload


@pytest.mark.parametrize(
    "head", [b"", b"\n", b"#", b"#0", b"#x", b"#31", b"#2+1", b"#9999999999", b"a" * 99 + b"#11"]
)
def test_a_bad_block_header_is_named(head):
    with pytest.raises(Fault, match="Corrupt block"):
        _scpi.block_length(io.BytesIO(head).read)


def test_preambles_follow_each_makers_formula():
    fields = "0,0,10,1,0.5,-2,4,0.25,3,127"
    assert _scpi.preamble(fields)[1] == (-2 - 4 * 0.5, 0.5, 0.25, 3 - 127 * 0.25)
    assert _scpi.preamble(fields, origin_in_codes=True)[1].offset == -(3 + 127) * 0.25


@given(st.lists(st.floats().map(str) | st.text(max_size=3), min_size=9, max_size=11).map(",".join))
@example("0,0,10,1,0,0,0,1,0,0")
def test_a_preamble_is_usable_or_refused(reply):
    with suppress(Fault):
        scaling = _scpi.preamble(reply)[1]
        assert np.isfinite(scaling).all()
        assert scaling.step > 0


@pytest.mark.parametrize(
    ("wanted", "reply"), [("EMEM2", "EMEM"), ("EMEM", "EMEM2"), ("CHAN1", "CHAN12"), ("ON", "0"), ("ARB", "")]
)
def test_settings_that_differ_do_not_agree(wanted, reply):
    assert not _scpi.agrees(wanted, reply)


def test_the_checksum_is_crc_16_ccitt():
    assert Frame(b"1", ord("2"), b"3456789").encode()[-3:-1].hex() == "29b1"  # its published check value


@given(st.lists(FRAMES, max_size=5), st.integers(1, 50))
@example([Frame(b"\xdb", 0xDC, b"\xc0\xdb\xdd\xdb\xdc")], 1)
def test_frames_survive_any_splitting(frames, size):
    data, decoder = b"".join(frame.encode() for frame in frames), Decoder()
    assert [f for at in range(0, len(data), size) for f in decoder.feed(data[at : at + size])] == frames


@given(FRAMES, st.integers(0, 999), st.integers(0, 7))
def test_a_flipped_bit_is_noticed_and_the_next_frame_is_read(frame, at, bit):
    data = bytearray(frame.encode())
    data[1 + at % (len(data) - 2)] ^= 1 << bit
    *damaged, last = Decoder().feed(bytes(data) + frame.encode())
    assert (set(damaged), last) == ({None}, frame)


@given(st.binary(max_size=40))
def test_a_boards_description_is_usable_or_refused(payload):
    with suppress(Fault):
        assert Info.parse(b"\x01" + payload).buffer >= 32


def test_a_text_command_stays_text():
    assert (
        fill("{value.__class__} {0} {value:>999} {channel}", 2, 1.0) == "{value.__class__} {0} {value:>999} 2"
    )


@given(st.floats(10, 9000), st.sampled_from([1.0, -0.3]), st.integers(100, 5000))
def test_the_reference_finds_the_delay_to_a_fiftieth_of_a_frame(delay, gain, block):
    reference = Reference()
    played = np.pad(reference.frames(0, 16384), (0, 16384))
    heard = np.fft.irfft(np.fft.rfft(played) * np.exp(-2j * np.pi * np.fft.rfftfreq(32768) * delay))[:16000]
    heard = gain * heard + np.random.default_rng(0).normal(0, 1e-4, 16000)
    for at in range(0, 16000, block):
        reference.hear(heard[at : at + block])
    assert (reference.delay, reference.gain) == pytest.approx((delay, gain), abs=0.02)


def wave(values, hold, periods=1):
    return Waveform(
        siggen.Signal(values, 1, hold), periods, [Channel("u")], np.zeros(1), -np.ones(1), np.ones(1)
    )


@given(st.integers(1, 15), st.floats(16, 200))
def test_a_band_limited_period_is_evaluated_at_any_rate(line, ratio):
    volts = wave(0.9 * np.sin(2 * np.pi * line * np.arange(32) / 32), "bandlimited", 2).smooth(ratio, 1.2)
    frames = np.arange(10, int(64 * ratio) - 10)
    expected = 0.9 * np.sin(2 * np.pi * line * frames / ratio / 32)
    np.testing.assert_allclose(volts(10, len(frames))[:, 0], expected, atol=5e-5)


@given(st.floats(16, 100))
def test_a_sound_cards_filter_does_not_overshoot_a_held_signal(ratio):
    frames = wave([1, -1, 1, 1, -1], "zoh").smooth(ratio, 1.2)(-50, 700)[:, 0]
    analogue = np.fft.irfft(np.fft.rfft(frames), 16 * 700) * 16
    assert 0.999 < np.abs(analogue).max() < 1.0005
    assert frames.sum() / ratio == pytest.approx(1, abs=1e-4)


def test_the_fuzzers_target(script):
    parse = script("study_fuzz").parse

    @given(st.binary(max_size=300))
    @example(b"")  # a finding: the head of a Siglent's stored waveform was awaited for ever
    def check(data):
        parse(data)

    check()
