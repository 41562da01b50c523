"""The daemon as it runs by default: a call that it has accepted cannot be played again."""

import asyncio

import pytest

from streamer.server.calls import memory
from streamer.server.settings import CallSettings
from streamer.transports.messages import Enroll, Findings, Start
from tests.parts import free_port
from tests.server.rig import fetch, heard, pcm

CLAIM, GROUP = Start(encoding="s16le", claim="alice"), Start(encoding="s16le", group="household")


async def ended(hub, call):
    call.end()
    result = await asyncio.shield(call.outcome)
    await hub.audit_writer.flush(60)
    return result


async def whole_call(hub, start, **options):
    """Its result, and whether it was accepted at any moment."""
    call, events = await heard(hub, start, **options)
    return await ended(hub, call), any(getattr(event, "verdict", None) == "accept" for event in events)


def test_another_worker_refuses_the_replay_and_it_is_counted(rig):
    broker, metrics = rig.broker(), free_port()
    peer, first = rig.peer(broker), rig.daemon(broker, allow_replays=False)
    assert peer.call(pcm("alice"), call_id="monday", claim="alice")["verdict"] == "accept"
    first.process.terminate()
    assert first.status() == 0
    rig.daemon(broker, "--metrics", metrics, "--max-attempts", 1, allow_replays=False)
    result = peer.call(pcm("alice")[8000:] // 4, call_id="again", claim="alice")
    assert (result["verdict"], result["reason"]) == ("undecided", "replayed")
    assert "the call monday, which ended at 20" in result["advice"]
    assert "accept" not in {update["verdict"] for update in peer.events("again", "score")}
    assert "streamer_replays_total 1.0" in fetch(metrics, "/metrics")[1]
    assert peer.call(b"", claim="alice")["code"] == "locked"


@pytest.mark.parametrize("way", ["group", "upload", "late claim"])
def test_a_replay_is_refused_when_the_name_comes_late(with_hub, way):
    async def scenario(hub):
        assert (await whole_call(hub, GROUP))[0].speaker == "alice"
        if way == "upload":
            _, result = await hub.judge(GROUP, [pcm("alice")], via="test")
        else:
            call, _ = await heard(hub, GROUP if way == "group" else Start(encoding="s16le"))
            if way == "late claim":
                call.claim("alice")
            result = await ended(hub, call)
        assert result.reason == "replayed"
        assert "accept" not in list(hub.records)[-1].reached_at
        await hub.audit_writer.flush(60)
        assert hub.roster.store.audit.entries("alice")[0].details["reason"] == "replayed"
        assert len(hub.roster.store.remembered_calls.of("alice")) == 1

    with_hub(scenario, allow_replays=False)


def test_a_retry_may_repeat_its_own_call_but_keeps_a_replay_that_was_found(with_hub):
    async def scenario(hub):
        def retry(**found):
            return Start(encoding="s16le", claim="alice", earlier=Findings(**found))

        await whole_call(hub, CLAIM, call_id="c1")
        assert (await whole_call(hub, retry(), call_id="c1.retry1"))[0].verdict == "accept"
        for start, call_id in ((retry(reason="replayed"), "c1.retry2"), (CLAIM, "c1.retry3"), (retry(), "c2.retry1")):
            result, was_accepted = await whole_call(hub, start, call_id=call_id)
            assert (result.reason, was_accepted) == ("replayed", False)

    with_hub(scenario, allow_replays=False)


@pytest.mark.parametrize(("seconds", "reason"), [(3600, None), (0, "replayed")])
def test_two_satellites_may_hear_one_command_but_no_call_can_wait_for_one(with_hub, monkeypatch, seconds, reason):
    monkeypatch.setattr(memory, "_COMMAND_SECONDS", seconds)

    async def scenario(hub):
        beside = hub.start(GROUP, lambda event: None, via="test")
        await whole_call(hub, GROUP)
        beside.audio(pcm("alice").tobytes())
        assert (await ended(hub, beside)).reason == reason

    with_hub(scenario, allow_replays=False)


def test_a_replay_of_the_enrollment_is_dated_and_teaches_nothing(with_hub):
    async def scenario(hub):
        (recording,) = hub.roster.store.speakers.recordings("alice")
        for request in (Enroll("alice", mode="add"), Enroll("dave", consent="given")):
            call = hub.start(CLAIM, lambda event: None, via="test")
            call.audio(pcm("alice", "enroll").tobytes())
            assert f"enrolled at {recording.recorded_at}" in (await ended(hub, call)).advice
            assert (await call.enroll(request)).code == ("replayed" if request.mode == "new" else "not_accepted")
        assert hub.roster.store.speakers.recordings("alice") == [recording]

    with_hub(scenario, allow_replays=False, calls=CallSettings(allow_enrollment=True, learn_from_accepts=True))
