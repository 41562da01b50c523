"""What the engine knows of a speaker, and of a group of them."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from streamer.arrays import Floats
from streamer.errors import StreamerError


class _Packed(msgspec.Struct):
    model: str
    speech_seconds: float
    key: bytes
    checksum: int


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """Biometric data: guard it like the speech that it came from. Only the `model` that made it can score it."""

    model: str
    speech_seconds: float
    key: Floats = field(repr=False)

    def to_bytes(self) -> bytes:
        key = self.key.astype("<f4").tobytes()
        return msgspec.msgpack.encode(_Packed(self.model, self.speech_seconds, key, zlib.crc32(key)))

    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview) -> "Voiceprint":
        try:
            packed = msgspec.msgpack.decode(data, type=_Packed)
            if zlib.crc32(packed.key) != packed.checksum:
                raise ValueError("they do not match their checksum")
            return Voiceprint(packed.model, packed.speech_seconds, np.frombuffer(packed.key, "<f4"))
        except (msgspec.DecodeError, TypeError, ValueError) as error:
            raise StreamerError(f"These bytes are not a voiceprint: {error}.", code="bad_voiceprint") from error


class Group:
    """Speakers prepared for scoring as one matrix. It never changes, so any number of calls can share it."""

    __slots__ = ("_rows", "keys", "model", "names")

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
        self._rows = {name: row for row, name in enumerate(members)}
        self.keys: Floats = np.array([voiceprint.key for voiceprint in members.values()])
        if not np.isfinite(self.keys).all():
            raise StreamerError("A voiceprint is damaged. Enroll the speaker again.", code="bad_voiceprint")

    def __len__(self) -> int:
        return len(self.names)

    def key(self, name: str) -> Floats:
        key: Floats = self.keys[self._rows[name]]
        return key

    def ranked(self, llrs: Floats, most: int | None) -> list[dict[str, float]]:
        """For each row of ratios (calls, members), the `most` best by name, best first."""
        if most is not None and len(self) > 8 * most:
            chosen = np.argpartition(llrs, -most, axis=1)[:, -most:]
            rows = np.arange(len(llrs))[:, None]
            order = chosen[rows, (-llrs[rows, chosen]).argsort(axis=1)]
        else:
            order = (-llrs).argsort(axis=1)[:, :most]
        name = self.names.__getitem__
        return [
            dict(zip(map(name, best.tolist()), row[best].tolist(), strict=True))
            for row, best in zip(llrs, order, strict=True)
        ]


def check_model(made_by: str, model: str, what: str) -> None:
    if made_by != model:
        raise StreamerError(
            f"{what} was made by model {made_by}, and this engine is {model}. "
            "Make it again from the enrollment speech.",
            code="wrong_model",
        )
