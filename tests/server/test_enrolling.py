"""Calls on names that have no voice, and what a call's speech can become."""

import weakref

import pytest

from streamer import EnrollmentError
from streamer.server.settings import CallSettings
from streamer.store import Draft
from streamer.store.enrolling import PendingEnrollment
from streamer.transports.messages import MAX_CLAIMS, Enroll, Refused, Start, Stored
from tests.server.rig import heard, pcm, until

ALICE = Start(encoding="s16le", claim="alice")
DAVE = Start(encoding="s16le", claim="dave", allow_unenrolled=True, watchlist="fraudsters")
ADD = Enroll("alice", mode="add")


@pytest.fixture
def with_hub(with_hub):
    return lambda scenario, **settings: with_hub(scenario, calls=CallSettings(allow_enrollment=True, **settings))


def answers(events):
    return [getattr(event, "code", "stored") for event in events if isinstance(event, Stored | Refused)]


async def ended(call):
    call.end()
    return await call.outcome


def test_a_mistyped_claim_is_corrected_and_each_name_counts(with_hub):
    async def scenario(hub):
        call, events = await heard(hub, DAVE)
        assert events[-1].reason == "not_enrolled"
        call.enroll(Enroll("dave", "form 7"))
        for name in ("alcie", "alice"):
            call.claim(name)
        assert ((await ended(call)).speaker, answers(events)) == ("alice", ["claim_changed"])
        store = hub.roster.store
        assert [store.attempts.count(name) for name in ("dave", "alcie", "alice")] == [1, 1, 0]
        logged = store.audit.entries(call_id=call.id, action="verify")
        assert [entry.name for entry in logged] == ["alice", "alcie", "dave"]

    with_hub(scenario)


@pytest.mark.parametrize("names", [["bob", "alice"], [*map(str, range(MAX_CLAIMS - 1)), "alice"]])
def test_a_correction_is_no_way_to_try_many_voices(with_hub, names):
    async def scenario(hub):
        call, _ = await heard(hub, DAVE)
        for name in names:
            call.claim(name)
        assert (await ended(call)).code == "claim_changed"

    with_hub(scenario)


def test_consent_after_plenty_of_speech_enrolls_at_once(with_hub):
    async def scenario(hub):
        call, events = await heard(hub, DAVE, "bob")
        call.audio(pcm("bob", "enroll").tobytes())
        stored = await call.enroll(Enroll("dave", "form 7", groups=("gold",)))
        assert (stored.groups, stored.lookalikes) == (["gold"], ["bob"])
        assert await call.enroll(Enroll("dave", "form 7")) is stored
        assert ((await ended(call)).reason, answers(events)) == ("not_enrolled", ["stored"])
        assert hub.roster.store.attempts.count("dave") == 0

    with_hub(scenario)


@pytest.mark.parametrize(("least", "answer"), [(5, "stored"), (12, "too_short")])
def test_an_enrollment_needs_the_speech_that_the_settings_ask_for(with_hub, least, answer):
    async def scenario(hub):
        call, events = await heard(hub, DAVE)
        assert await call.enroll(Enroll("dave", "form 7")) is None
        assert ((await ended(call)).reason, answers(events)) == ("not_enrolled", [answer])

    with_hub(scenario, min_enrollment_seconds=least)


def test_two_voices_enroll_no_customer_but_an_operator_can_list_them(with_hub):
    async def scenario(hub):
        call, events = await heard(hub, DAVE)
        call.audio(pcm("bob").tobytes())
        call.enroll(Enroll("dave", "form 7"))
        await ended(call)
        for overruled in (False, True):
            await call.enroll(Enroll("case 1", watchlists=("fraudsters",), allow_several_voices=overruled))
        assert answers(events) == ["several_voices", "several_voices", "stored"]

    with_hub(scenario)


def test_a_refused_enrollment_leaves_the_verdict_and_costs_no_attempt(with_hub):
    async def scenario(hub):
        call, events = await heard(hub, ALICE)
        for request in (Enroll("alice", "form 7"), Enroll("a\nb", "form 7"), Enroll("bob", mode="add")):
            await call.enroll(request)
        assert (await ended(call)).verdict == "accept"
        assert answers(events) == ["already_enrolled", "bad_name", "not_accepted"]
        assert hub.roster.store.attempts.count("alice") == 0

    with_hub(scenario)


def test_a_call_is_added_only_if_its_accept_stands_to_the_end(with_hub):
    async def scenario(hub):
        for last_words, interrupted, answer in (
            ("bob", False, "not_accepted"),
            ("alice", True, "not_accepted"),
            ("alice", False, "stored"),
        ):
            call, events = await heard(hub, ALICE)
            assert await call.enroll(ADD) is None
            call.audio(pcm(last_words, "enroll").tobytes())
            call.end("broken" if interrupted else "end", interrupted=interrupted)
            await call.outcome
            assert answers(events) == [answer]
        assert [one.call_id for one in hub.roster.store.speakers.recordings("alice")] == [None, call.id]

    with_hub(scenario)


def test_a_listed_fraudster_is_not_enrolled_by_a_request_that_was_waiting(with_hub):
    async def scenario(hub):
        call, events = await heard(hub, DAVE)
        await call.enroll(Enroll("dave", "form 7"))
        await call.enroll(Enroll("case 1", watchlists=("fraudsters",)))
        await ended(call)
        assert answers(events) == ["stored", "watchlisted"]

    with_hub(scenario)


def test_a_call_that_failed_can_be_listed_but_not_enrolled(with_hub):
    async def scenario(hub):
        call, _ = await heard(hub, ALICE, "bob")
        call.claim("bob")
        assert (await call.outcome).code == "claim_changed"
        call = hub.call_to_enroll(call.id)
        assert (await call.enroll(Enroll("dave", "form 7"))).code == "interrupted"
        assert (await call.enroll(Enroll("case 1", watchlists=("fraudsters",)))).lookalikes == ["bob"]

    with_hub(scenario)


@pytest.mark.parametrize("seconds", [0, 300])
def test_a_calls_speech_goes_when_its_time_is_up_or_its_speaker_is_erased(with_hub, seconds):
    async def scenario(hub):
        call, _ = await heard(hub, ALICE)
        await call.enroll(Enroll("alice", "form 7"))
        held, call_id = weakref.ref(call._stream.call), call.id
        await ended(call)
        if seconds:
            assert hub.call_to_enroll(call_id) is call
            hub.roster.store.opt_outs.add("alice", actor="test")
        await until(lambda: hub.call_to_enroll(call_id) is None)
        await until(lambda: held() is None)

    with_hub(scenario, keep_ended_seconds=seconds)


def test_a_site_can_learn_from_every_strong_accept_and_from_no_other_call(with_hub):
    async def scenario(hub):
        for voice in ("bob", "alice"):
            call, events = await heard(hub, ALICE, voice)
            await ended(call)
        await until(lambda: answers(events))
        assert [one.call_id for one in hub.roster.store.speakers.recordings("alice")] == [None, call.id]

    with_hub(scenario, learn_from_accepts=True)


def test_calls_are_scored_against_the_stores_voices(with_hub, engine):
    async def scenario(hub):
        _, result = await hub.judge(ALICE, [pcm("alice")], via="test")
        call = engine.verify(hub.roster.voiceprint("alice"), cohort=hub.roster.cohort())
        call.feed(pcm("alice"))
        assert (result.cohort_size, result.llr) == (3, pytest.approx(call.finish().llr, abs=1e-3))

    with_hub(scenario)


def test_twenty_calls_after_a_false_accept_do_not_walk_the_voiceprint_to_the_impostor(with_hub):
    """The worst has happened already: one of the impostor's recordings is among the speaker's."""

    async def scenario(hub):
        speakers, (speech, _) = hub.roster.store.speakers, hub.roster.speech("bob")
        speakers.save(Draft("alice", speech.tobytes()), mode="add", extends=hub.roster.speech("alice")[1], actor="test")
        for number in range(20):
            call = hub.start(ALICE, lambda event: None, via="test")
            call.end_with([pcm("bob")[2000 * number :][: 6 * 8000]])
            await call.outcome
            assert (await call.enroll(ADD)).code in ("different_voice", "not_accepted")
        assert len(speakers.recordings("alice")) == 2
        with pytest.raises(EnrollmentError, match="voice"):  # whatever the verdicts were
            pending = PendingEnrollment(hub.roster, "alice", mode="add")
            pending.enrollment.feed(pcm("bob"), sample_rate=8000)
            pending.commit(actor="test")
        speakers.remove_recording("alice", 2, actor="test")
        assert (await hub.judge(ALICE, [pcm("bob")], via="test"))[1].verdict == "reject"

    with_hub(scenario, max_attempts=0)
