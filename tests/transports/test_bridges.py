"""The bridges' rules that turn on time, with a clock of the test's own and no broker."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from streamer.transports.audiosocket import Frame, is_encoded
from streamer.transports.bridges import audiosocket, rtp, switchboard
from streamer.transports.messages import Findings, Start
from streamer.transports.mqtt.broker import Broker
from tests.parts import clip
from tests.transports.packets import g711, rtp_packet

SPEECH = (clip("alice", "call", 8000) * 32767).astype(np.int16)


class Call:
    """Takes the place of a call on the broker, and notes what it is given."""

    def __init__(self, call_id, start):
        self.id, self.start, self.claims, self.packets, self.broken = call_id, start, [], [], None
        self.history = SimpleNamespace(findings=Findings("reject"))
        self.audio, self.enrolls, self.metadata = self.packets.append, [], None

    @property
    def has_final_claim(self):
        return bool(self.claims) and not self.start.allow_unenrolled

    def enroll(self, request):
        self.enrolls.append(request.enroll)

    def claim(self, name, metadata):
        self.claims += [name] * (name not in self.claims)

    def end(self, *, broken):
        self.broken = broken


class Pbx:
    def __init__(self, monkeypatch):
        self.now, self.calls = 0.0, []
        for module in (rtp, switchboard):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(switchboard, "OutgoingCall", self._open)
        self.switchboard = switchboard.Switchboard(Broker("mqtt://127.0.0.1"))
        self.streams = rtp._Streams(self.switchboard, Start(encoding="rtp"))

    def _open(self, gateway, call_id, start, on_event, replay_bytes):
        self.calls.append(Call(call_id, start))
        return self.calls[-1]

    def send(self, data, port=5004):
        self.streams.datagram_received(data, ("127.0.0.1", port))

    def speak(self, source=1, first=0, port=5004):
        for sequence in range(first, first + 5):
            self.now += 0.02
            self.send(rtp_packet(sequence, bytes(160), source=source), port)

    def wait(self, seconds):
        self.now += seconds
        self.streams.close_silent(10)

    def claim(self, name):
        self.switchboard._on_request("rtp-127.0.0.1-5004", "claim", json.dumps({"claim": name}).encode())

    def enroll(self, name, **fields):
        message = {"enroll": name, "consent": "form 7", **fields}
        self.switchboard._on_request("rtp-127.0.0.1-5004", "enroll", json.dumps(message).encode())

    def claims(self):
        return [call.claims for call in self.calls]


@pytest.fixture
def pbx(monkeypatch):
    return Pbx(monkeypatch)


@pytest.mark.parametrize("silences", [[4], [11, 0], [11, 4]])
@pytest.mark.parametrize("source", [1, 2])
def test_a_claim_after_a_hang_up_goes_to_neither_caller(pbx, silences, source):
    pbx.speak()
    for seconds in silences:
        pbx.wait(seconds)
    pbx.claim("alice")
    pbx.speak(source)
    pbx.claim("bob")
    assert pbx.claims() == [[], ["bob"]]


def test_a_port_takes_early_claims_again_once_it_has_rested(pbx):
    pbx.speak()
    pbx.wait(11)
    pbx.wait(6)
    pbx.claim("alice")
    pbx.speak(source=2)
    assert pbx.claims() == [[], ["alice"]]


def test_a_claim_on_hold_counts_when_the_stream_goes_on(pbx):
    pbx.speak()
    pbx.wait(5)
    pbx.claim("alice")
    pbx.speak(first=5)
    assert (pbx.claims(), len(pbx.calls[0].packets)) == ([["alice"]], 10)


def test_after_a_long_hold_the_next_call_has_the_claim_and_the_findings(pbx):
    pbx.speak()
    pbx.claim("alice")
    pbx.wait(300)
    pbx.speak(first=5)
    assert (pbx.claims(), pbx.calls[1].start.earlier) == ([["alice"], ["alice"]], Findings("reject"))


def test_a_claim_on_a_port_with_two_streams_goes_to_neither(pbx):
    for first in (0, 5):
        pbx.speak(1, first)
        pbx.speak(2, first)
    pbx.claim("alice")
    assert pbx.claims() == [[], []]


@pytest.mark.parametrize(("gap", "broken"), [(0, True), (4, False)])
def test_a_source_that_another_takes_over_from_did_not_hang_up(pbx, gap, broken):
    pbx.speak(1)
    pbx.wait(gap)
    pbx.speak(2)
    pbx.wait(11)
    assert [call.broken for call in pbx.calls] == [broken, False]


@pytest.mark.parametrize("law", ["mulaw", "alaw"])
def test_audio_without_rtp_headers_opens_no_call_and_is_logged(pbx, law, caplog):
    data = g711(SPEECH, law)
    for start in range(0, len(data), 160):
        pbx.send(data[start : start + 160])
    pbx.streams.report_dropped()
    assert not pbx.calls
    assert "not an RTP stream" in caplog.records[-1].cause


def test_one_sender_cannot_take_every_slot(pbx):
    for source in range(600):
        pbx.send(rtp_packet(source, bytes(160), source=source))
    assert not pbx.calls
    for source in range(600):
        pbx.speak(source)
    pbx.speak(port=5006)
    assert len(pbx.calls) == rtp.MAX_STREAMS_OF_A_SENDER + 1


@pytest.mark.parametrize(
    ("size", "gap", "queued", "rate", "logged"),
    [
        (320, 0.02, 0, 8000, False),
        (640, 0.02, 0, 16000, True),
        (1920, 0.02, 0, 48000, True),
        (640, 0.04, 0, 8000, False),
        (640, 0.04, 20, 8000, False),
        (640, 0.001, 0, 8000, True),
    ],
)
def test_wideband_frames_labelled_8_khz_are_known_by_their_pace(pbx, caplog, size, gap, queued, rate, logged):
    audio = audiosocket._Audio(pbx.switchboard, Start(encoding="s16le"), "call")
    for index in range(120):
        audio.add(Frame(0x10, bytes(size)), max(index, queued) * gap)
    audio.flush()
    [call] = pbx.calls
    assert (call.start.sample_rate, len(b"".join(call.packets))) == (rate, 120 * size)
    assert ("sample rate in doubt" in caplog.messages) == logged


def test_g711_is_told_from_samples_however_loud_they_are():
    def share(data):
        return np.mean([is_encoded(data[start : start + 1600]) for start in range(0, len(data), 1600)])

    assert min(share(g711(SPEECH, law)) for law in ("mulaw", "alaw")) > 0.7
    for gain in (0.01, 1, 10, 100):
        assert share((SPEECH * float(gain)).clip(-32768, 32767).astype("<i2").tobytes()) == 0


def test_an_enrollment_under_a_ports_name_never_goes_to_the_next_caller(pbx):
    pbx.enroll("listed too early", watchlists=["fraud"])
    pbx.enroll("before")
    pbx.speak()
    pbx.enroll("during")
    pbx.wait(11)
    pbx.wait(20)
    pbx.enroll("in doubt")
    pbx.enroll("fraudster", watchlists=["fraud"])
    pbx.speak(source=2)
    assert [call.enrolls for call in pbx.calls] == [["before", "during", "fraudster"], []]
