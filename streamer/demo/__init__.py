"""Synthetic clips of three Piper voices, for `streamer demo` and the tests. None is a recording of a person.

The voices are from rhasspy/piper-voices: alice is en_GB-cori-high, bob is en_US-john-medium and carol is
en_US-ljspeech-medium.
"""

from pathlib import Path
from typing import Literal

VOICES = ("alice", "bob", "carol")


def clip_path(voice: str, purpose: Literal["enroll", "call"]) -> Path:
    return Path(__file__).with_name(f"{voice}-{purpose}.opus")
