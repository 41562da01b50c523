"""`streamer send` and the bridges, with ffmpeg and sipp as the PBX."""

import json
import os
import socket
import subprocess
import time
import uuid
from pathlib import Path

import psutil
import pytest

from streamer.demo import clip_path
from streamer.store import open_store
from tests.parts import free_port, program, require, wav_bytes
from tests.server.rig import pcm, wait_until
from tests.transports.packets import ffmpeg, frame, rtp_packet

CAPTURES = Path("/usr/share/sip-tester")
CALLEE = """<?xml version="1.0"?>
<scenario name="speak, then press a key">
  <recv request="INVITE"/>
  <nop><action><exec play_pcap_audio="{captures}/g711a.pcap"/></action></nop>
  <pause milliseconds="2000"/>
  <nop><action><exec play_pcap_audio="{captures}/dtmf_2833_1.pcap"/></action></nop>
  <pause milliseconds="300"/>
</scenario>
"""


def test_send_exits_with_the_verdict(shared, rig):
    def send(voice, *options, broker=shared.broker.url):
        return rig.run("send", clip_path(voice, "call"), "--speed", 50, "--broker", broker, *options)

    genuine, impostor = send("bob", "--group", "household"), send("bob", "--claim", "alice", "--json")
    unknown = send("bob", "--claim", "nobody")
    no_broker = send("bob", "--claim", "bob", broker=f"mqtt://127.0.0.1:{free_port()}")
    no_daemon = send("bob", "--claim", "bob", broker=rig.broker().url)
    assert (genuine.status(), impostor.status()) == (0, 1)
    assert genuine.out.startswith("accept: this is bob")
    events = [json.loads(line)["event"] for line in impostor.out.splitlines()]
    assert (events[0], set(events[1:-1]), events[-1]) == ("ready", {"update"}, "result")
    for process, cause in ((unknown, "nobody"), (no_broker, "Connection refused"), (no_daemon, "No worker")):
        assert process.status() == 2
        [line] = process.err.splitlines()
        assert cause in line


def test_rtp_streams_from_ffmpeg_get_the_claims_made_for_their_ports(shared, rig, peer):
    _, port = rig.bridge(shared.broker, "rtp", "--idle-seconds", 1, "--l16-payload-type", 97, "--sample-rate", 16000)
    streams = []
    for voice, codec, rate in (("alice", "pcm_mulaw", 8000), ("bob", "pcm_alaw", 8000), ("alice", "pcm_s16be", 16000)):
        source = free_port()
        peer.say(f"rtp-127.0.0.1-{source}", "claim", {"claim": "alice"})
        url = f"rtp://127.0.0.1:{port}?localaddr=127.0.0.1&localrtpport={source}&localrtcpport=0&rtcpport={port}"
        command = [program("ffmpeg"), "-v", "error", "-readrate", "10", "-i", clip_path(voice, "call")]
        command += ["-ar", str(rate), "-c:a", codec, "-f", "rtp", url]
        streams.append((source, voice, subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)))

    for source, voice, process in streams:
        assert process.wait() == 0
        prefix = f"rtp-127.0.0.1-{source}-"
        [result] = wait_until(lambda p=prefix: [e for e in peer.events(None, "result", "error") if p in e["call_id"]])
        assert result["verdict"] == ("accept" if voice == "alice" else "reject")
        assert result["seconds"] == pytest.approx(len(pcm(voice)) / 8000, abs=0.1)


def test_a_sip_call_from_sipp_is_heard_without_its_key_presses(shared, rig, peer):
    require(os.geteuid() == 0 and CAPTURES.exists(), "sipp needs root to play its captures")
    _, port = rig.bridge(shared.broker, "rtp", "--idle-seconds", 1, "--claim", "alice")
    (scenario := rig.folder / "callee.xml").write_text(CALLEE.format(captures=CAPTURES))
    sip = free_port()
    offer = f"v=0\r\nc=IN IP4 127.0.0.1\r\nm=audio {port} RTP/AVP 8 101\r\n"
    invite = (
        "INVITE sip:a@127.0.0.1 SIP/2.0\r\nVia: SIP/2.0/UDP 127.0.0.1;branch=z9hG4bK1\r\n"
        "From: <sip:b@127.0.0.1>;tag=1\r\nTo: <sip:a@127.0.0.1>\r\nCall-ID: 1\r\nCSeq: 1 INVITE\r\n"
        "Content-Type: application/sdp\r\n"
        f"Content-Length: {len(offer)}\r\n\r\n{offer}"
    )
    command = [program("sipp"), "-sf", scenario, "-m", "1", "-nostdin", "-p", str(sip), "-mp", str(free_port())]
    command += ["-i", "127.0.0.1", "-bind_local", "-ci", "127.0.0.1", "-timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=rig.folder) as sipp:
        wait_until(lambda: any(c.laddr.port == sip for c in psutil.Process(sipp.pid).net_connections("udp")), "sipp")
        with socket.socket(type=socket.SOCK_DGRAM) as caller:
            caller.sendto(invite.encode(), ("127.0.0.1", sip))

    [result] = wait_until(lambda: [e for e in peer.events(None, "result", "error") if e["call_id"].startswith("rtp-")])
    assert result["speaker"] is None
    assert 1 < result["seconds"] < 4


def test_audiosocket_keeps_its_claim_and_its_audio_when_the_worker_dies(rig):
    peer = rig.peer(broker := rig.broker())
    workers = {name: rig.daemon(broker, "--share", "site", "--worker", name, wait=False) for name in "ab"}
    process, port = rig.bridge(broker, "audiosocket")
    for worker in workers.values():
        worker.wait_for_log("online")
    with socket.create_connection(("127.0.0.1", port)) as stranger:
        stranger.sendall(frame(0x10, bytes(320)))
        assert stranger.recv(1) == b""
    assert "not AudioSocket" in process.wait_for_log("stream closed")[0]["cause"]

    call_id, audio = uuid.uuid4(), pcm("alice", sample_rate=16000).tobytes()
    frames = [frame(0x12, audio[first : first + 640]) for first in range(0, len(audio), 640)]
    data = frame(0x01, call_id.bytes) + b"".join(frames[:9]) + frame(0x03, b"5") + b"".join(frames[9:]) + frame(0x00)
    with socket.create_connection(("127.0.0.1", port)) as asterisk:
        asterisk.sendall(data[:50_001])
        worker = peer.wait(str(call_id), "ready")["worker"]
        peer.say(call_id, "claim", {"claim": "alice"})
        workers[worker].stop()
        assert peer.wait(f"{call_id}.retry1", "ready")["worker"] != worker
        asterisk.sendall(data[50_001:])
        result = peer.outcome(f"{call_id}.retry1")
    assert result["speaker"] == "alice"
    assert result["seconds"] == pytest.approx(len(audio) / 32000, abs=0.1)
    process.process.terminate()
    assert process.status() == 0


def test_a_first_caller_is_claimed_and_enrolled_under_their_streams_name(shared, rig, peer):
    _, port = rig.bridge(shared.broker, "rtp", "--idle-seconds", 1, "--allow-unenrolled")
    with socket.socket(type=socket.SOCK_DGRAM) as pbx:
        pbx.connect(("127.0.0.1", port))
        stream = f"rtp-127.0.0.1-{pbx.getsockname()[1]}"
        peer.say(stream, "claim", {"claim": "bridged", "metadata": {"ticket": 17}})
        peer.say(stream, "enroll", {"enroll": "bridged", "consent": "form 7"})
        peer.call(b"", claim="bob")  # by its end the bridge has both
        audio = ffmpeg(wav_bytes(pcm("bob") / 32768, 8000), "-f", "mulaw")
        for sequence, first in enumerate(range(0, len(audio), 1400)):
            pbx.send(rtp_packet(sequence, audio[first : first + 1400]))
            time.sleep(0.005)
    [result] = wait_until(lambda: [one for one in peer.events(None, "result", "error") if stream in one["call_id"]])
    assert (result["reason"], result["metadata"]) == ("not_enrolled", {"ticket": 17})
    assert [one["event"] for one in peer.events(result["call_id"], "enrolled", "refused")] == ["enrolled"]
    with open_store(shared.store) as store:
        store.speakers.delete("bridged", actor="test")
