"""The hub without a transport."""

import asyncio
import time

import msgspec
import pytest

from streamer import AudioError, StreamerError
from streamer.server.calls.records import RECENT_CALLS, TRACE_POINTS, ScoreHistory
from streamer.transports.messages import Start
from tests.server.rig import pcm

ALICE = Start(encoding="s16le", claim="alice")


def test_a_recording_is_judged_like_a_live_call_and_both_are_recorded(with_hub):
    async def scenario(hub):
        events = []
        call = hub.start(ALICE, events.append, via="test", call_id="live")
        call.audio(pcm("alice").tobytes())
        await call.caught_up()
        assert (call.backlog, list(hub.records.live)) == (0, ["live"])
        call.end()
        live, (_, judged) = await call.outcome, await hub.judge(ALICE, [pcm("alice")], via="upload")

        assert (judged.verdict, judged.llr) == ("accept", pytest.approx(live.llr, abs=1e-3))
        assert [record.via for record in hub.records] == ["test", "upload"]
        for record in hub.records:
            assert [point.seconds for point in record.trace.points()] == [update.seconds for update in events[1:-1]]
            assert sum(record.cluster_posteriors) == pytest.approx(1, abs=1e-3)
            assert record.boundaries[0] < record.boundaries[1] < record.state.llr

    with_hub(scenario)


def test_a_recording_that_breaks_off_is_no_accept_and_costs_an_attempt(with_hub):
    def recording():
        yield pcm("alice")
        raise AudioError("The file is cut short.")

    async def scenario(hub):
        with pytest.raises(StreamerError, match="cut short"):
            await hub.judge(ALICE, recording(), via="upload")
        [record] = hub.records
        assert (record.state, record.failure.code) == (None, "bad_audio")
        assert hub.roster.store.attempts.count("alice") == 1

    with_hub(scenario)


def test_an_engine_that_cannot_keep_up_refuses_new_calls_and_finishes_open_ones(with_hub, replay_engine, monkeypatch):
    def slowly(pairs, feed_many=replay_engine.feed_many):
        time.sleep(0.4)
        return feed_many(pairs)

    async def scenario(hub):
        monkeypatch.setattr(replay_engine, "feed_many", slowly)
        call = hub.start(ALICE, lambda event: None, via="test")
        call.audio(pcm("alice").tobytes())
        while hub.batcher.load.now < 1:
            call.audio(bytes(160))
            await asyncio.sleep(0.01)
        with pytest.raises(StreamerError) as refusal:
            hub.start(ALICE, lambda event: None, via="test")
        monkeypatch.undo()
        call.end()
        assert (refusal.value.code, (await call.outcome).verdict) == ("overloaded", "accept")
        assert (await hub.judge(ALICE, [pcm("alice")], via="upload"))[1].verdict == "accept"

    with_hub(scenario)


def test_only_the_latest_calls_are_remembered(with_hub):
    async def scenario(hub):
        for number in range(RECENT_CALLS + 5):
            hub.note_refusal(str(number), StreamerError("No."), via="test")
        assert [record.call_id for record in hub.records] == [str(number + 5) for number in range(RECENT_CALLS)]

    with_hub(scenario)


def test_a_long_trace_is_thinned_evenly(engine, voiceprints):
    update, trace = engine.verify(voiceprints["alice"], sample_rate=8000).feed(pcm("alice"))[0], ScoreHistory()
    for second in range(1000):
        trace.add(msgspec.structs.replace(update, seconds=second))
    assert len(trace.points()) <= TRACE_POINTS
    assert [point.seconds for point in trace.points()] == list(range(0, 1000, 8))
    assert trace.points()[0].route == update.route


def test_a_short_recording_does_not_wait_for_a_long_one(with_hub):
    async def scenario(hub):
        def until_the_other_has_its_result():
            while not short.done():
                yield pcm("alice")[:80]

        long = asyncio.create_task(hub.judge(ALICE, until_the_other_has_its_result(), via="upload"))
        short = asyncio.create_task(hub.judge(ALICE, [pcm("alice")], via="upload"))
        assert (await short)[1].verdict == "accept"
        assert (await long)[1].ended_by == "end"

    with_hub(scenario)
