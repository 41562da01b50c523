"""A Wyoming speech-to-text service that adds the speaker to another's transcripts. It needs the `wyoming` extra."""

from streamer.server.wyoming.service import serve_wyoming

__all__ = ["serve_wyoming"]
