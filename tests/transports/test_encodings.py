import struct
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import AudioError
from streamer.transports.audiosocket import split_frames
from streamer.transports.encodings import decoder_for
from streamer.transports.messages import Start
from tests.parts import wav_bytes
from tests.transports.packets import ffmpeg, rtp_packet, rtp_stream

RAMP = np.arange(-8000, 8000, 16, dtype=np.int16)


def decode(encoding, packets, **fields):
    decoder = decoder_for(Start(encoding=encoding, **fields))
    return np.concatenate([*(decoder.decode([packet]) for packet in packets), decoder.flush()]).tolist()


def numbered(sequence, source=1):
    """An L16 packet of three samples, each of them its own number."""
    return rtp_packet(sequence, struct.pack("!3h", *[sequence % 32768] * 3), 96, source)


def heard(packets):
    return decode("rtp", packets, l16_payload_type=96)[::3]


@pytest.mark.parametrize(("encoding", "name"), [("pcmu", "mulaw"), ("pcma", "alaw")])
def test_g711_is_what_ffmpeg_makes_of_every_byte(encoding, name):
    expected = ffmpeg(bytes(range(256)), "-f", "s16le", given=("-f", name))
    assert decode(encoding, [bytes(range(256))]) == np.frombuffer(expected, "<i2").tolist()


@given(cuts=st.lists(st.integers(0, 2000)))
def test_s16le_may_be_cut_inside_a_sample(cuts):
    data, edges = RAMP.tobytes(), [0, *sorted(cuts), 2000]
    assert decode("s16le", [data[a:b] for a, b in pairwise(edges)]) == RAMP.tolist()


@given(
    first=st.sampled_from([0, 30000, 65500]),
    fates=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 4)), min_size=1, max_size=80),
)
def test_rtp_gives_what_arrived_once_and_in_order(first, fates):
    """Each packet comes 0, 1 or 2 times, and up to four places late."""
    arrivals = sorted(
        (index + delay, first + index) for index, (copies, delay) in enumerate(fates) for _ in range(copies)
    )
    expected = [sequence % 32768 for sequence in sorted({sequence for _, sequence in arrivals})]
    assert heard([numbered(sequence) for _, sequence in arrivals]) == expected


def test_rtp_drops_a_very_late_packet_and_follows_a_sender_that_starts_again():
    early, late = list(range(1000, 1020)), list(range(10))
    assert heard(map(numbered, [*early[:5], *early[6:], 1005, *late])) == [*early[:5], *early[6:], *late]
    assert heard([*map(numbered, early), *(numbered(sequence, source=2) for sequence in late)]) == early + late


def test_two_rtp_sources_are_not_mixed():
    both = [packet for index in range(20) for packet in (numbered(index), numbered(500 + index, source=2))]
    assert heard(both) == list(range(20))


def test_rtp_skips_its_headers_extras_and_whatever_is_not_audio():
    header = struct.pack("!BBHII", 0xB2, 0x80 | 96, 4, 0, 1) + bytes(8) + struct.pack("!HH", 0xBEDE, 1) + bytes(4)
    dressed = header + struct.pack("!3h", 4, 4, 4) + b"\0\0\3"
    key, comfort_noise, report = (
        rtp_packet(2, b"\1\x0a\0\xa0", 101),
        rtp_packet(3, b"\x40", 13),
        b"\x80\xc9\0\1" + bytes(4),
    )
    assert decode("rtp", [numbered(1), key, comfort_noise, report, dressed], l16_payload_type=96) == [1, 1, 1, 4, 4, 4]


@pytest.mark.parametrize(
    ("payload_type", "payload"),
    [
        (101, b"\1\x8a\0\xa0\2\x0a\0\xa0"),
        (101, b"\x0b\x8a\0\xa0" * 8),
        (101, b"\1\x0a\0\xa0\0"),
        (101, b"\1"),
        (19, b"\x40"),
        (105, b"\x40" + b"\x7f" * 12),
    ],
)
def test_rtp_skips_any_number_of_key_presses_and_comfort_noises(payload_type, payload):
    between = [rtp_packet(sequence, payload, payload_type) for sequence in range(2, 99)]
    assert heard([numbered(1), *between, numbered(99)]) == [1, 99]


@pytest.mark.parametrize(("payload_type", "before", "count"), [(111, 9, 50), (111, 0, 2), (9, 9, 1), (10, 0, 1)])
def test_rtp_audio_that_cannot_be_decoded_is_never_passed_over(payload_type, before, count):
    foreign = [rtp_packet(before + index, bytes(range(100, 160)), payload_type) for index in range(count)]
    with pytest.raises(AudioError, match=f"type {payload_type} cannot"):
        heard([*map(numbered, range(before)), *foreign])


@pytest.mark.parametrize(
    ("payload_type", "size", "fields", "rate"),
    [(10, 320, {}, 8000), (11, 320, {}, 8000), (11, 1460, {}, 44100), (10, 1460, {"l16_payload_type": 10}, 8000)],
)
def test_the_static_types_of_l16_carry_asterisks_slin_too(payload_type, size, fields, rate):
    decoder = decoder_for(Start(encoding="rtp", **fields))
    packets = rtp_stream(RAMP.astype(">i2").tobytes(), size=size, payload_type=payload_type)
    assert [*decoder.decode(packets), *decoder.flush()] == RAMP.tolist()
    assert decoder.sample_rate == rate


@pytest.mark.parametrize(
    ("codec", "scale", "tolerance"), [("pcm_s16le", 1, 0), ("pcm_f32le", 32768, 0), ("pcm_alaw", 1, 256)]
)
def test_wav_from_a_pipe_has_extra_chunks_and_no_length(codec, scale, tolerance):
    packet = ffmpeg(RAMP.tobytes(), "-c:a", codec, "-f", "wav", given=("-f", "s16le"))
    assert np.multiply(decode("wav", [packet]), scale) == pytest.approx(RAMP, abs=tolerance)


@pytest.mark.parametrize(
    ("packets", "cause"),
    [
        ([wav_bytes(np.zeros((10, 2)))], "2 channels"),
        ([wav_bytes(np.zeros(10))[:30]], "cut short"),
        ([wav_bytes(np.zeros(10), 16000), wav_bytes(np.zeros(10), 8000)], "changed from 16000 to 8000"),
    ],
)
def test_wav_that_would_be_misread_is_refused(packets, cause):
    with pytest.raises(AudioError, match=cause):
        decode("wav", packets)


@given(changes=st.dictionaries(st.integers(0, 51), st.integers(0, 255), max_size=4), length=st.integers(0, 52))
def test_a_damaged_packet_is_an_audio_error_or_no_more_samples_than_bytes(changes, length):
    for encoding, whole in (("wav", wav_bytes(np.zeros(4))), ("rtp", rtp_packet(1, bytes(40)))):
        with suppress(AudioError):
            assert (
                len(decode(encoding, [bytes(changes.get(i, byte) for i, byte in enumerate(whole))[:length]])) <= length
            )


@given(cuts=st.lists(st.integers(0, 30)))
def test_an_audiosocket_read_may_end_anywhere(cuts):
    data, frames, rest = b"\x01\0\x10" + bytes(16) + b"\x10\0\4abcd" + b"\x03\x00\x015", [], b""
    for a, b in pairwise([0, *sorted(cuts), 30]):
        whole, rest = split_frames(rest + data[a:b])
        frames += whole
    assert (frames, rest) == ([(0x01, bytes(16)), (0x10, b"abcd"), (0x03, b"5")], b"")
