"""The part of Hermes (Rhasspy, Snips) that says when a satellite hears a command."""

from typing import Annotated

import msgspec

from streamer.transports.messages import Text, parse_request

START_LISTENING = "hermes/asr/startListening"
# Whichever comes first ends the command: recognizers that detect its end themselves send textCaptured before any stop.
END_OF_COMMAND = ("hermes/asr/stopListening", "hermes/asr/textCaptured", "hermes/dialogueManager/sessionEnded")


class Session(msgspec.Struct, frozen=True, rename="camel"):
    """What those messages have in common."""

    site_id: Text = "default"
    session_id: Annotated[str, msgspec.Meta(max_length=256)] | None = None
    text: str | None = None  # only textCaptured has it


def audio_topic(site_id: str) -> str:
    """What the site's microphone hears."""
    return f"hermes/audioServer/{site_id}/audioFrame"


def session_audio_topic(site_id: str, session_id: str) -> str:
    """Audio for one session alone, such as a recording that was handed to Rhasspy."""
    return f"hermes/audioServer/{site_id}/{session_id}/audioSessionFrame"


def site_of_audio(topic: str) -> str | None:
    """For either kind of audio topic."""
    return topic.split("/")[2] if topic.startswith("hermes/audioServer/") else None


def parse_session(payload: bytes) -> Session:
    # textCaptured lists every word with its times, so it can be far longer than a request.
    return parse_request(payload, Session, max_bytes=256 << 10)
