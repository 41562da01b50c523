"""What the engine knows of a speaker, and of a group of them."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamer.arrays import Floats, Pcm
from streamer.errors import StreamerError


@dataclass(frozen=True, eq=False)
class Recording:
    """One sitting's speech, with the silence removed: 16-bit at 8 kHz, and the same at 16 kHz if it had that band."""

    speech: Pcm = field(repr=False)
    wideband: Pcm | None = field(default=None, repr=False)


class _Packed(msgspec.Struct, rename={"template": "key"}):
    model: str
    speech_seconds: float
    template: bytes
    checksum: int
    speech_fingerprints: tuple[bytes, ...] = ()


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """Biometric data: guard it like the speech that it came from. Only the `model` that made it can score it."""

    model: str
    speech_seconds: float
    template: Floats = field(repr=False)
    speech_fingerprints: tuple[bytes, ...] = field(default=(), repr=False)
    """One for each recording, by which a replay of it is recognized."""

    def to_bytes(self) -> bytes:
        template = self.template.astype("<f4").tobytes()
        checksum = _checksum(template, self.speech_fingerprints)
        return msgspec.msgpack.encode(
            _Packed(self.model, self.speech_seconds, template, checksum, self.speech_fingerprints)
        )

    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview) -> "Voiceprint":
        try:
            packed = msgspec.msgpack.decode(data, type=_Packed)
            if _checksum(packed.template, packed.speech_fingerprints) != packed.checksum:
                raise ValueError("they do not match their checksum")
            template = np.frombuffer(packed.template, "<f4")
            return Voiceprint(packed.model, packed.speech_seconds, template, packed.speech_fingerprints)
        except (msgspec.DecodeError, TypeError, ValueError) as error:
            raise StreamerError(f"These bytes are not a voiceprint: {error}.", code="bad_voiceprint") from error


class Group:
    """Speakers prepared for scoring as one matrix. It never changes, so any number of calls can share it."""

    __slots__ = ("__weakref__", "model", "names", "speech_fingerprints", "templates")

    def __init__(self, members: Mapping[str, Voiceprint], model: str) -> None:
        if not isinstance(members, Mapping):
            raise StreamerError(f"A group is a dict of voiceprints by name, not {type(members).__name__}.")
        if not members:
            raise StreamerError("The group is empty. Enroll someone in it first.", code="empty_group")
        for name, voiceprint in members.items():
            if not isinstance(voiceprint, Voiceprint):
                raise StreamerError(f"{name!r} is a {type(voiceprint).__name__}, not a voiceprint from engine.enroll.")
            check_model(voiceprint.model, model, f"The voiceprint of {name!r}")
        self.model = model
        self.names = tuple(members)
        self.speech_fingerprints = {name: voiceprint.speech_fingerprints for name, voiceprint in members.items()}
        self.templates: Floats = np.array([voiceprint.template for voiceprint in members.values()])
        if not np.isfinite(self.templates).all():
            raise StreamerError("A voiceprint is damaged. Enroll the speaker again.", code="bad_voiceprint")

    def __len__(self) -> int:
        return len(self.names)


def _checksum(template: bytes, speech_fingerprints: tuple[bytes, ...]) -> int:
    return zlib.crc32(b"".join([template, *speech_fingerprints]))


def check_model(made_by: str, model: str, what: str) -> None:
    if made_by != model:
        raise StreamerError(
            f"{what} was made by model {made_by}, and this engine is {model}. "
            "Make it again from the enrollment speech.",
            code="wrong_model",
        )
