"""All of a file is heard, or it is refused; and a pipe gives what the same file gives."""

import struct
import subprocess
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.errors import AudioError
from streamer.transports.files import read_audio
from streamer.transports.formats import containers
from tests.parts import program
from tests.transports.sounds import RATE, TONE, WAV, Pipe, assert_is_the_tone, convert

# A command that ends in `-` writes to a pipe, and so cannot go back to fill in lengths.
STATED_LENGTH = [
    "sox a.wav",
    "sox -e gsm a.wav",
    "sox -e ima-adpcm a.wav",
    "sox -B a.wav",
    "sox -B -b 24 a.wav",
    "sox -B -e float a.wav",
    "sox a.w64",
    "sox a.aifc",
    "sox a.aiff",
    "sox a.caf",
    "ffmpeg -rf64 always a.wav",
    "ffmpeg -c:a alac a.caf",
    "ffmpeg a.m4a",
    "ffmpeg -movflags frag_keyframe+empty_moov -frag_duration 500000 -f mp4 -",
]
OPEN_ENDED = [
    "sox -t wav -",
    "sox -e gsm -t wav -",
    "sox -t aiff -",
    "sox -t au -",
    "sox -B a.sph",
    "ffmpeg -f aiff -",
    "ffmpeg -f w64 -",
    "ffmpeg -f caf -",
    "ffmpeg -f webm -",
    "ffmpeg -rf64 always -f wav -",
]
CHAINABLE = [
    "ffmpeg a.mp3",
    "ffmpeg -q:a 5 -write_id3v1 1 -metadata title=Call a.mp3",
    "ffmpeg -write_xing 0 -id3v2_version 0 a.mp3",
    "ffmpeg a.aac",
    "ffmpeg a.flac",
    "ffmpeg a.opus",
]
OTHERS = ["sox -L a.au", "ffmpeg a.wma"]
ALL = STATED_LENGTH + OPEN_ENDED + CHAINABLE + OTHERS

PICTURE = np.random.default_rng(0).bytes(0x4000)
ID3V1 = b"TAG" + b"Call".ljust(125, b"\0")
ID3V2 = b"ID3\x03\x00\x00\x00\x01\x00\x00" + PICTURE
APE_HEADER, APE_FOOTER = (
    struct.pack("<8s4I8x", b"APETAGEX", 2000, len(PICTURE) + 32, 1, flags) for flags in (0xA0000000, 0x80000000)
)


@pytest.fixture(scope="module")
def written_by(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")

    @cache
    def write(command):
        tool, *options = command.split()
        source = "-t raw -r 8000 -b 16 -e signed -" if tool == "sox" else "-v error -y -f s16le -ar 8000 -i -"
        done = subprocess.run(
            [program(tool), *source.split(), *options], input=WAV[44:], cwd=folder, capture_output=True, check=True
        )
        return done.stdout or (folder / options[-1]).read_bytes()

    return write


def read(data):
    """The samples and the rate, which a pipe must give too."""
    (samples, rate), (piped, _) = read_audio(data), read_audio(Pipe(data))
    assert np.array_equal(samples, piped)
    return samples, rate


def assert_refused(data, message):
    for source, options in ((data, {}), (data, {"max_seconds": 600}), (Pipe(data), {})):
        with pytest.raises(AudioError, match=message):
            read_audio(source, **options)


def with_sizes(riff, data):
    return WAV[:4] + struct.pack("<I", riff) + WAV[8:40] + struct.pack("<I", data) + WAV[44:]


@pytest.mark.parametrize("command", ALL)
def test_each_container_is_read_whole(written_by, command):
    assert_is_the_tone(*read(written_by(command)))


@pytest.mark.parametrize("command", STATED_LENGTH + OPEN_ENDED)
def test_joined_files_are_refused(written_by, command):
    assert_refused(2 * written_by(command), "several files joined")


@pytest.mark.parametrize("command", CHAINABLE)
def test_joined_streams_are_heard_to_the_end(written_by, command):
    samples, rate = read(2 * written_by(command))
    assert_is_the_tone(samples[: len(samples) // 2], rate)
    assert_is_the_tone(samples[len(samples) // 2 :], rate)


@pytest.mark.parametrize("command", ALL)
def test_an_appended_file_of_another_kind_is_never_passed_over(written_by, command):
    assert_refused(written_by(command) + WAV, "several files joined|damaged")


@pytest.mark.parametrize("command", STATED_LENGTH)
def test_a_cut_file_is_refused(written_by, command):
    data = written_by(command)
    assert_refused(data[: len(data) * 7 // 10], "cut short")


@pytest.mark.parametrize("command", ["sox a.wav", "sox a.aiff", "ffmpeg a.m4a", "ffmpeg a.mp3", "ffmpeg a.aac"])
@pytest.mark.parametrize(
    "after", [bytes(5000), ID3V1, ID3V2, APE_HEADER + PICTURE + APE_FOOTER + ID3V1], ids=["zeros", "v1", "v2", "ape"]
)
def test_padding_and_tags_after_the_audio_change_nothing(written_by, command, after):
    assert np.array_equal(read(written_by(command) + after)[0], read(written_by(command))[0])


def test_tags_and_zeros_between_joined_mp3_files_change_nothing(written_by):
    mp3 = written_by("ffmpeg -write_xing 0 -id3v2_version 0 a.mp3")
    assert np.array_equal(read(ID3V2 + mp3 + ID3V1 + bytes(700) + ID3V2 + mp3)[0], read(2 * mp3)[0])


def test_chunks_around_the_audio_change_nothing():
    odd, notes = b"note\x03\0\0\0abc", b"LIST" + struct.pack("<I", len(PICTURE)) + PICTURE
    assert np.array_equal(read(WAV[:36] + odd + b"\0" + WAV[36:] + odd + notes)[0], read(WAV)[0])


def test_a_format_chunk_after_the_audio():
    assert_is_the_tone(*read_audio(WAV[:12] + WAV[36:] + WAV[12:36]))


@pytest.mark.parametrize(
    ("riff", "data"),
    [(0, 0), (2**32 - 1, 2**32 - 1), (36, 0), (36, 80000), (10**6, 80000), (80036, 10**6), (80080, 80044)],
)
def test_wrong_sizes_that_hide_no_audio_do_not_matter(riff, data):
    assert np.array_equal(read(with_sizes(riff, data))[0], read(WAV)[0])


@given(data=st.integers(1, 79000), riff_agrees=st.booleans())
def test_a_header_that_understates_the_length_is_refused(data, riff_agrees):
    assert_refused(with_sizes(36 + (data if riff_agrees else 80000), data), "past the end that its header states")


def test_matroska_with_flac_inside_is_one_file(written_by):
    assert_is_the_tone(*read(written_by("ffmpeg -c:a flac a.mka")))


def test_a_second_audio_track_is_refused(tmp_path):
    assert_refused(convert(tmp_path / "two.mka", "-map 0 -map 0").read_bytes(), "2 audio tracks")


def test_a_header_outranks_the_suffix():
    assert np.allclose(read_audio(WAV, name="call.ulaw")[0], TONE, atol=1e-4)


def test_a_pipe_that_must_be_held_has_a_limit(written_by, monkeypatch):
    monkeypatch.setattr(containers, "MAX_HELD_BYTES", 1000)
    with pytest.raises(AudioError, match="Give it as a file"):
        read_audio(Pipe(written_by("ffmpeg a.m4a")))


def test_endless_chunks_are_refused():
    with pytest.raises(AudioError, match="more than 200,000 chunks"):
        read_audio(WAV[:36] + b"JUNK\0\0\0\0" * 200_001 + WAV[36:])


@settings(max_examples=150)
@given(
    command=st.sampled_from(ALL),
    changes=st.dictionaries(st.integers(0, 127), st.sampled_from([0, 1, 127, 255]), max_size=3),
    length=st.sampled_from([5, 14, 30, 60, None]),
)
def test_a_damaged_header_gives_audio_or_an_audio_error(written_by, command, changes, length):
    data = bytearray(written_by(command))
    for place, value in changes.items():
        data[place] = value
    with suppress(AudioError):
        samples, rate = read_audio(data[:length], max_seconds=60, channel=1)
        assert rate >= RATE and np.abs(samples).max() <= 1
