import io
import os
import socket
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import AudioError
from streamer.transports.files import open_audio, read_audio
from tests.parts import wav_bytes
from tests.transports.sounds import RATE, TONE, WAV, Pipe, assert_is_the_tone, convert


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("24-bit.wav", "-c:a pcm_s24le -ar 96000 -ac 2"),
        ("8-bit.wav", "-c:a pcm_u8"),
        ("pbx.wav", "-c:a pcm_mulaw"),
        ("voicemail.WAV", "-c:a gsm_ms"),
        ("phone.m4a", "-ar 44100"),
        ("browser.webm", "-c:a libopus -live 1"),
        ("song.mp3", "-ar 22050"),
        ("lossless.flac", ""),
        ("misnamed.wav", "-f ogg -c:a libopus"),
        ("asterisk.ulaw", "-f mulaw"),
        ("asterisk.sln16", "-f s16le -ar 16000"),
        ("asterisk.gsm", ""),
        ("asterisk.g722", "-ar 16000"),
    ],
)
def test_formats(tmp_path, name, options):
    assert_is_the_tone(*read_audio(convert(tmp_path / name, options)))


@pytest.mark.parametrize("length", [b"\0\0\0\0", b"\xff\xff\xff\xff"])
def test_a_wav_file_whose_length_was_never_written(length):
    assert_is_the_tone(*read_audio(WAV[:4] + length + WAV[8:40] + length + WAV[44:]))


def test_tags_in_a_windows_code_page_do_not_matter(tmp_path):
    data = convert(tmp_path / "a.wav", "-metadata title=Jose").read_bytes()
    assert b"Jose" in data
    assert_is_the_tone(*read_audio(data.replace(b"Jose", "José".encode("cp1252"))))


@given(start=st.integers(0, len(TONE) - 1), length=st.integers(1, len(TONE)))
def test_an_excerpt_is_exactly_that_slice(start, length):
    samples, _ = read_audio(WAV, start=start / RATE, end=(start + length) / RATE)
    assert np.array_equal(samples * 32768, np.frombuffer(WAV[44:], "<i2")[start : start + length])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", {}, "is empty"),
        (b"path,speaker\n" * 50, {}, "not an audio file"),
        (WAV[:20], {}, "cut short"),
        (WAV[: len(WAV) // 2], {}, "cut short"),
        (wav_bytes(TONE[:0], RATE), {}, "holds no audio"),
        (wav_bytes(TONE, 4000), {}, "4,000 Hz"),
        (WAV, {"channel": 2}, "no channel 2"),
        (WAV, {"start": 6}, "ends at 5.0 s"),
        (WAV, {"max_seconds": 4}, "limit of 4 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_audio_is_named(data, options, message):
    with pytest.raises(AudioError, match=f"call.wav .*{message}"):
        read_audio(data, name="call.wav", **options)


@pytest.mark.parametrize(("name", "options"), [("a.flac", ""), ("a.m4a", ""), ("a.m4a", "-movflags faststart")])
def test_cut_compressed_files(tmp_path, name, options):
    data = convert(tmp_path / name, options).read_bytes()
    with pytest.raises(AudioError, match="cut short"):
        read_audio(data[: len(data) * 2 // 3])


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (20000, "full scale is 1")])
def test_float_samples_out_of_range(tmp_path, value, message):
    samples = np.append(TONE, np.float32(value))
    with pytest.raises(AudioError, match=message):
        read_audio(convert(tmp_path / "a.wav", "-c:a pcm_f32le", samples.tobytes(), "-f f32le -ar 8000"))


def test_a_playlist_opens_no_other_file_and_no_connection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = convert(tmp_path / "other.mp3")
    with socket.create_server(("127.0.0.1", 0)) as server:
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:5,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in (
            ("list.ffconcat", "ffconcat version 1.0\nfile other.mp3\n"),
            ("local.m3u8", playlist.format(other)),
            ("remote.m3u8", playlist.format(f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3")),
        ):
            (tmp_path / name).write_text(text)
            for source in (tmp_path / name, text.encode()):
                with pytest.raises(AudioError, match="not an audio file"):
                    read_audio(source)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["live.au", "live.wav", "live.aiff"])
def test_a_pipe_is_heard_while_it_is_still_open(tmp_path, name):
    reading, writing = os.pipe()
    os.write(writing, convert(tmp_path / name).read_bytes()[:16000])
    # If the reader waited for more, this ends its wait and the test fails.
    deadline = threading.Timer(20, os.close, [writing])
    deadline.start()
    with io.FileIO(reading) as pipe, open_audio(pipe) as audio:
        heard = np.concatenate([next(audio.chunks) for _ in range(5)])
        assert deadline.is_alive()
        deadline.cancel()
        os.close(writing)
    assert np.allclose(heard, TONE[: RATE // 2], atol=1e-4)


def test_a_long_file_is_never_held_whole(tmp_path):
    (tmp_path / "long.ulaw").write_bytes(bytes(range(256)) * (600 * RATE // 256))
    tracemalloc.start()
    try:
        with open_audio(tmp_path / "long.ulaw") as audio:
            assert sum(map(len, audio.chunks)) == 600 * RATE
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (bytearray, {}),
        (memoryview, {}),
        (bytes, {"end": float("inf")}),
        (bytes, {"end": 1e308, "start": np.float32(0), "sample_rate": np.int64(RATE)}),
        (bytes, {"channel": "left"}),
        (bytes, {"max_seconds": 5}),
    ],
)
def test_other_ways_to_ask_for_the_same_audio(source, options):
    assert np.array_equal(read_audio(source(WAV), **options)[0], read_audio(WAV)[0])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (WAV, {"start": 5, "end": 2}, "not after the start"),
        (WAV, {"start": float("inf")}, "not after the start"),
        (WAV, {"start": -1}, "start must be"),
        (WAV, {"start": "1"}, "start must be"),
        (WAV, {"end": float("nan")}, "end must be"),
        (WAV, {"sample_rate": 0}, "sample rate"),
        (WAV, {"sample_rate": "8000"}, "sample rate"),
        (WAV, {"channel": 0}, "counted from 1"),
        (WAV, {"channel": "middle"}, "not left, right"),
        (WAV, {"channel": "right"}, "no channel 2"),
        (None, {}, "a path, bytes or a file"),
        (TONE, {}, "a path, bytes or a file"),
        (io.StringIO("text"), {}, '"rb"'),
        ("RIFF\0", {}, "not a path"),
    ],
    ids=lambda value: "wav" if value is WAV else None,
)
def test_bad_arguments_are_named(source, options, message):
    with pytest.raises(AudioError, match=message):
        read_audio(source, **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("long.wav", "", "limit of 4 s"),
        ("long.webm", "-c:a libopus -live 1", "limit of 4 s"),
        ("dense.flac", "-t 1 -ar 192000 -ac 8", "limit of 0.25 s for its 1,536,000 samples a second"),
        ("crumbs.flac", "-frame_size 16 -ar 48000", "too many packets"),
    ],
)
def test_a_file_past_the_limit_is_refused_before_any_of_it_is_heard(tmp_path, name, options, message):
    data = convert(tmp_path / name, options).read_bytes()
    with pytest.raises(AudioError, match=message) as refusal, open_audio(data, max_seconds=4, channel=1):
        pass
    assert refusal.value.code == "too_long"
    with pytest.raises(AudioError, match=message):
        read_audio(Pipe(data), max_seconds=4, channel=1)


def test_many_channels_at_a_high_rate_take_little_memory(tmp_path):
    data = convert(tmp_path / "dense.flac", "-ar 192000 -ac 8", wav_bytes(0 * TONE, RATE)).read_bytes()
    tracemalloc.start()
    try:
        with open_audio(data) as audio:
            assert sum(map(len, audio.chunks)) == 5 * 192_000
        assert tracemalloc.get_traced_memory()[1] < 45_000_000
    finally:
        tracemalloc.stop()
