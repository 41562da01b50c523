"""From a call's packets to its samples, for each encoding that a `start` can name."""

from collections.abc import Callable
from itertools import groupby
from typing import cast

import numpy as np

from streamer.arrays import Pcm, Samples
from streamer.audio.g711 import decode_a_law, decode_mu_law
from streamer.errors import AudioError
from streamer.transports import rtp
from streamer.transports.messages import Start
from streamer.transports.wav import parse_wav

_NOTHING: Pcm = np.zeros(0, np.int16)
# Asterisk sends 8 kHz mono on L16's two static types, which stand for 44.1 kHz. Its packets hold 10 to 40 ms.
_SLIN_PACKET_BYTES = (160, 320, 480, 640)
# A few packets of an unknown dynamic type may be signalling. Half a second of them in a row is a codec.
_MAX_UNKNOWN_PACKETS = 25


class Decoder:
    """Decodes one call. `sample_rate` is the declared rate until packets that state their own have been seen."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate = sample_rate
        self._rate_is_settled = False

    def decode(self, packets: list[bytes]) -> Samples:
        raise NotImplementedError

    def flush(self) -> Samples:
        """What was held back in wait for more packets."""
        return _NOTHING

    def _join(self, pieces: list[tuple[Samples, int]]) -> Samples:
        for _, sample_rate in pieces:
            if self._rate_is_settled and sample_rate != self.sample_rate:
                raise AudioError(f"The sample rate changed from {self.sample_rate} to {sample_rate} Hz in mid-call.")
            self.sample_rate, self._rate_is_settled = sample_rate, True
        if len(pieces) <= 1:
            return pieces[0][0] if pieces else _NOTHING
        if len({samples.dtype for samples, _ in pieces}) > 1:
            raise AudioError("The sample format changed in mid-call.")
        return cast(Samples, np.concatenate([samples for samples, _ in pieces]))


class _G711(Decoder):
    def __init__(self, sample_rate: int, expand: Callable[[bytes], Pcm]) -> None:
        super().__init__(sample_rate)
        self._expand = expand

    def decode(self, packets: list[bytes]) -> Samples:
        return self._expand(b"".join(packets))


class _Linear(Decoder):
    _half_sample = b""

    def decode(self, packets: list[bytes]) -> Samples:
        data = self._half_sample + b"".join(packets)
        count = len(data) // 2
        self._half_sample = data[2 * count :]
        return np.frombuffer(data, "<i2", count)


class _Wav(Decoder):
    def decode(self, packets: list[bytes]) -> Samples:
        return self._join([parse_wav(packet) for packet in packets])


class _Rtp(Decoder):
    def __init__(self, sample_rate: int, l16_payload_type: int | None) -> None:
        super().__init__(sample_rate)
        self._reorderer = rtp.Reorderer()
        self._formats: dict[int, tuple[Callable[[bytes], Pcm], int]] = {
            rtp.PCMU: (decode_mu_law, 8000),
            rtp.PCMA: (decode_a_law, 8000),
        }
        self._unknown: list[int] = []  # the types of the packets that were skipped since the last audio
        if l16_payload_type is not None:
            self._formats[l16_payload_type] = (_decode_l16, sample_rate)

    def decode(self, packets: list[bytes]) -> Samples:
        # Key presses and comfort noise take sequence numbers too, so they are dropped only after the reordering.
        parsed = (packet for packet in map(rtp.parse_packet, packets) if not packet.is_rtcp)
        return self._expand([ready for packet in parsed for ready in self._reorderer.push(packet)])

    def flush(self) -> Samples:
        samples = self._expand(self._reorderer.flush())
        if self._unknown and not self._rate_is_settled:
            raise _undecodable(self._unknown[0])
        return samples

    def _expand(self, packets: list[rtp.Packet]) -> Samples:
        pieces: list[tuple[Samples, int]] = []
        for payload_type, run in groupby(filter(self._is_decodable, packets), lambda packet: packet.payload_type):
            expand, sample_rate = self._formats[payload_type]
            pieces.append((expand(b"".join(packet.payload for packet in run)), sample_rate))
        return self._join(pieces)

    def _is_decodable(self, packet: rtp.Packet) -> bool:
        """False for a packet to skip. Audio that would go unheard is an error."""
        payload_type = packet.payload_type
        if payload_type not in self._formats:
            if not packet.is_audio:
                return False
            if payload_type in (rtp.L16_MONO, rtp.L16_STEREO) and len(packet.payload) in _SLIN_PACKET_BYTES:
                self._formats[payload_type] = (_decode_l16, 8000)
            elif payload_type == rtp.L16_MONO:
                self._formats[payload_type] = (_decode_l16, 44100)
            else:
                self._unknown.append(payload_type)
                if payload_type < rtp.FIRST_DYNAMIC or len(self._unknown) >= _MAX_UNKNOWN_PACKETS:
                    raise _undecodable(payload_type)
                return False
        if packet.payload:
            self._unknown.clear()
        return bool(packet.payload)


def _undecodable(payload_type: int) -> AudioError:
    return AudioError(
        f"RTP payload type {payload_type} cannot be decoded. Send PCMU (0), PCMA (8) or mono L16, "
        "whose type is named by l16_payload_type."
    )


def _decode_l16(data: bytes) -> Pcm:
    return np.frombuffer(data, ">i2", len(data) // 2).astype(np.int16)


def decoder_for(start: Start) -> Decoder:
    match start.encoding:
        case "pcmu":
            return _G711(start.sample_rate, decode_mu_law)
        case "pcma":
            return _G711(start.sample_rate, decode_a_law)
        case "s16le":
            return _Linear(start.sample_rate)
        case "wav":
            return _Wav(start.sample_rate)
        case "rtp":
            return _Rtp(start.sample_rate, start.l16_payload_type)
