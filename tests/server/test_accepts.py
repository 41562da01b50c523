"""No call is accepted under a name that is locked, deleted or replaced."""

import pytest

from streamer import StreamerError
from streamer.server.calls import erasures, upkeep
from streamer.store import MAX_ATTEMPTS, Draft, StoreError
from streamer.transports.messages import Failure, Findings, Start
from tests.server.rig import heard, pcm, until
from tests.store.people import sql

CLAIM, HOUSEHOLD, ALONE = (
    Start(encoding="s16le", **whom) for whom in ({"claim": "alice"}, {"group": "household"}, {"group": "alone"})
)


def accepts(events):
    return [event for event in events if getattr(event, "verdict", None) == "accept"]


def delete(hub, name="alice"):
    hub.roster.store.speakers.delete(name, actor="test")


def replace(hub):
    hub.roster.store.speakers.save(Draft("alice", hub.roster.speech("bob")[0].tobytes()), mode="replace", actor="test")


def delete_and_enroll(hub):
    delete(hub)
    replace(hub)


@pytest.fixture
def no_polling(monkeypatch):
    monkeypatch.setattr(erasures, "POLL_SECONDS", 3600)


@pytest.mark.parametrize("start", [ALONE, HOUSEHOLD, Start(encoding="s16le")])
def test_identification_never_accepts_a_locked_name(with_hub, start):
    async def scenario(hub):
        store = hub.roster.store
        store.groups.add("alone", ["alice"], actor="test")
        for _ in range(MAX_ATTEMPTS):
            store.attempts.begin("alice")
        call, events = await heard(hub, start, everyone=True)
        assert ((await call.outcome).code, accepts(events)) == ("locked", [])
        with pytest.raises(StreamerError, match="Too many claims on alice"):
            await hub.judge(start, [pcm("alice")], via="test", everyone=True)
        await hub.audit_writer.flush(5)
        assert [(e.action, e.details["error"]) for e in store.audit.entries("alice", limit=2)] == [
            ("identify", "locked")
        ] * 2
        assert (await hub.judge(HOUSEHOLD, [pcm("bob")], via="test"))[1].speaker == "bob"
        store.attempts.unlock("alice", actor="test")
        assert (await hub.judge(start, [pcm("alice")], via="test", everyone=True))[1].speaker == "alice"
        assert store.attempts.count("alice") == 0

    with_hub(scenario)


def test_a_group_of_one_counts_as_a_claim_except_from_a_room(with_hub):
    async def scenario(hub):
        attempts = hub.roster.store.attempts
        hub.roster.store.groups.add("alone", ["alice"], actor="test")
        for start, counted, count in ((HOUSEHOLD, True, 0), (ALONE, False, 0), (ALONE, True, 1)):
            call = hub.start(start, lambda event: None, via="test", counts_lone_member=counted)
            call.end()
            await call.outcome
            assert attempts.count("alice") == count

    with_hub(scenario)


def test_an_identification_that_cannot_ask_about_the_lock_fails(with_hub, monkeypatch):
    def away(*_, **__):
        raise StoreError("The store is away.")

    async def scenario(hub):
        monkeypatch.setattr(hub.roster.store.attempts, "check_unlocked", away)
        call, events = await heard(hub, HOUSEHOLD)
        assert ((await call.outcome).code, accepts(events)) == ("store_unavailable", [])

    with_hub(scenario)


@pytest.mark.parametrize("change", [delete, replace, delete_and_enroll])
@pytest.mark.parametrize("start", [CLAIM, HOUSEHOLD])
def test_a_call_that_ends_just_after_its_speaker_has_gone_is_not_accepted(with_hub, no_polling, start, change):
    async def scenario(hub):
        call, events = await heard(hub, start)
        await until(lambda: accepts(events))
        change(hub)
        call.end()
        assert (await call.outcome).code == "changed_meanwhile"

    with_hub(scenario)


def test_a_speaker_who_went_before_speaking_is_never_named_by_an_accept(with_hub, no_polling):
    async def scenario(hub):
        events = []
        call = hub.start(HOUSEHOLD, events.append, via="test")
        await until(lambda: events)
        replace(hub)
        call.audio(pcm("alice").tobytes())
        assert ((await call.outcome).code, accepts(events)) == ("changed_meanwhile", [])

    with_hub(scenario)


def test_an_open_call_loses_its_accept_unasked_and_others_go_on(with_hub):
    async def scenario(hub):
        late, events = await heard(hub, Start(encoding="s16le"))
        late.claim("alice")
        other, _ = await heard(hub, HOUSEHOLD, "bob")
        await until(lambda: accepts(events))
        delete(hub)
        assert (await late.outcome).code == "changed_meanwhile"
        other.end()
        assert (await other.outcome).speaker == "bob"

    with_hub(scenario)


def test_more_speech_or_another_group_leaves_an_accept(with_hub):
    async def scenario(hub):
        call, _ = await heard(hub, CLAIM)
        speech, revision = hub.roster.speech("alice")
        more = Draft("alice", speech.tobytes() * 2, groups=["new"])
        hub.roster.store.speakers.save(more, mode="add", extends=revision, actor="test")
        await hub.erasures.catch_up()
        call.end()
        assert (await call.outcome).verdict == "accept"

    with_hub(scenario)


def test_failures_and_watch_list_hits_lose_an_erased_name_but_a_typo_stays(with_hub):
    async def scenario(hub):
        watched, _ = await heard(hub, Start(encoding="s16le", claim="bob", watchlist="fraudsters"), "carol")
        watched.end()
        assert (await watched.outcome).watchlist_match == "carol"
        for fields in ({"claim": "carol", "watchlist": "nobody"}, {"enroll": "carol"}, {"claim": "alcie"}):
            call = hub.start(Start(encoding="s16le", **fields), lambda event: None, via="test")
            assert isinstance(await call.outcome, Failure)
        await hub.erasures.catch_up()
        delete(hub, "carol")
        await hub.erasures.catch_up()
        assert "carol" not in repr(list(hub.records))
        assert [record.claim for record in hub.records if not record.erased] == ["bob", "alcie"]

    with_hub(scenario)


def test_the_daemon_finishes_an_erasure_that_was_held_up(with_hub, monkeypatch):
    monkeypatch.setattr(upkeep, "SCRUB_SECONDS", 0.01)

    async def scenario(hub):
        store = hub.roster.store
        store.speakers.save(Draft("alice", b"new speech"), mode="replace", scrub=False, actor="test")
        await until(lambda: sql(store, "SELECT erasures, erasures_scrubbed FROM streamer") == [(1, 1)])

    with_hub(scenario)


def test_a_retry_that_fails_is_logged_with_the_hit_that_came_before_it(with_hub):
    async def scenario(hub):
        for _ in range(MAX_ATTEMPTS):
            hub.roster.store.attempts.begin("alice")
        await heard(hub, Start(encoding="s16le", claim="alice", earlier=Findings(watchlist_match="carol")))
        await until(lambda: hub.roster.store.audit.entries("carol", action="verify"))
        (entry,) = hub.roster.store.audit.entries("carol", action="verify")
        assert (entry.name, entry.details["error"]) == ("alice", "locked")

    with_hub(scenario)


def test_the_daemon_lets_voices_expire(with_hub):
    async def scenario(hub):
        await until(lambda: [speaker.name for speaker in hub.roster.store.speakers.page().speakers] == ["carol"])

    with_hub(scenario, expire_days=1e-9)
