"""A synthetic corpus: the three demo voices at several speeds, each speed standing for another speaker."""

from streamer.demo import VOICES
from streamer.training.augment import at_speed
from streamer.training.corpus import LabeledAudio
from tests.parts import clip


def corpus(speeds):
    return [
        LabeledAudio(at_speed(clip(voice, session, 8000), speed), f"{voice} at {speed}", session)
        for voice in VOICES
        for speed in speeds
        for session in ("enroll", "call")
    ]
