"""Streaming speaker verification for telephone calls."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamer.errors import AudioError, EnrollmentError, ModelError, StreamerError

if TYPE_CHECKING:
    from streamer.engine.call import Call
    from streamer.engine.engine import Engine
    from streamer.engine.enrollment import Enrolled, Enrollment
    from streamer.engine.events import Result, Update
    from streamer.engine.voiceprint import Group, Recording, Voiceprint

__all__ = [
    "AudioError",
    "Call",
    "Engine",
    "Enrolled",
    "Enrollment",
    "EnrollmentError",
    "Group",
    "ModelError",
    "Recording",
    "Result",
    "StreamerError",
    "Update",
    "Voiceprint",
]

# Loaded on first use, so that `streamer --help` does not wait for numpy.
_HOMES = {
    "Call": "call",
    "Engine": "engine",
    "Enrolled": "enrollment",
    "Enrollment": "enrollment",
    "Group": "voiceprint",
    "Recording": "voiceprint",
    "Result": "events",
    "Update": "events",
    "Voiceprint": "voiceprint",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'streamer' has no attribute {name!r}")
        return getattr(import_module(f"streamer.engine.{_HOMES[name]}"), name)
