"""The store's side of one call: whom to listen for, the attempt that it costs, and its line in the audit log.

Every method blocks, so each runs on one of the hub's threads.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from streamer import Enrollment, Update, Voiceprint
from streamer.decision.rule import Unclaimed
from streamer.errors import StreamerError
from streamer.server.calls.memory import CallMemory
from streamer.server.calls.stream import CallOpener
from streamer.server.settings import CallSettings
from streamer.store import Attempt, ConflictError, NotFoundError, StoreError
from streamer.store.audit import Detail
from streamer.store.enrolling import PendingEnrollment, lookalikes
from streamer.store.roster import Roster
from streamer.transports.messages import CallResult, Enroll, Failure, Refused, Start, Stored


class RepeatedCallError(StreamerError):
    code = "repeated_call"

    def __init__(self, call_id: str) -> None:
        super().__init__(f"The call id {call_id} has been used already. Each call takes a new one.")


class CallAudit:
    def __init__(
        self, roster: Roster, settings: CallSettings, call_id: str, actor: str, *, counts_lone_member: bool = True
    ) -> None:
        self._roster, self._settings, self._call_id, self._actor = roster, settings, call_id, actor
        self._counts_lone_member, self.engine = counts_lone_member, roster.engine
        self.advice_on = roster.advice_on
        self._identified: str | None = None  # whom an identification has named, or alone could
        self._attempt: Attempt | None = None
        self._identifies = False
        self._revision = 0
        # For each name that the call is about, the revision after which a new voice under it is someone else's.
        # None while no one has that name.
        self.subjects: dict[str, int | None] = {}
        self.confirmed: str | None = None  # the name under which the call may be accepted

    def take(self) -> bool:
        """False if this or another worker has had the call id before."""
        return self._roster.store.take_call(self._call_id, remember_seconds=self._settings.max_seconds + 60)

    def memory(self, start: Start) -> CallMemory | None:
        if self.engine.allow_replays:
            return None
        is_retry = start.earlier is not None
        return CallMemory(self._roster.store, self._call_id, is_retry=is_retry, max_seconds=self._settings.max_seconds)

    def opener(self, start: Start, voice: Voiceprint | Unclaimed | None, *, everyone: bool) -> CallOpener:
        """`voice` is that of the start's claim."""
        roster, engine, settings = self._roster, self.engine, self._settings
        lists = start.watchlist or settings.watchlist or ()
        options: dict[str, Any] = {
            "false_accept_rate": start.false_accept_rate,
            "watchlist": roster.watchlist(*[lists] if isinstance(lists, str) else lists) if lists else None,
            "cohort": roster.site_voices.group(),
            "keep_speech": settings.keeps_speech,
        }
        if start.claim is not None and isinstance(voice, Voiceprint):
            return partial(engine.verify, voice, name=start.claim, **options)
        if start.claim is None and (start.group is not None or everyone):
            self._identifies, self._revision = True, roster.store.revision()
            group = roster.group(start.group)
            if len(group) == 1 and self._counts_lone_member:
                self._identified = group.names[0]
                self.subjects[self._identified] = self._revision
            return partial(engine.identify, group, **options)
        return partial(engine.listen, **options)

    def voice_of(self, claim: str, *, allow_unenrolled: bool) -> Voiceprint | Unclaimed:
        """The name's voiceprint, or why it has none."""
        self._look_up(claim)
        try:
            return self._roster.voiceprint(claim)
        except NotFoundError as error:
            if not allow_unenrolled:
                raise
            return "opted_out" if error.code == "opted_out" else "not_enrolled"

    def begin_attempt(self, claim: str | None, voice: Voiceprint | Unclaimed | None) -> None:
        """To identify in a group of one is to claim its member."""
        attempts, settings = self._roster.store.attempts, self._settings
        if (name := claim or self._identified) is not None:
            begin = partial(attempts.begin, name, limit=settings.max_attempts, window=settings.lock_seconds)
            if isinstance(voice, str):
                begin(enrolled=False)
            else:
                self._attempt, self.confirmed = begin(), name

    def confirm(self, speaker: str) -> None:
        """Raises unless the call may be accepted as this speaker, who must be neither gone nor locked."""
        store, since = self._roster.store, self.subjects.setdefault(speaker, self._revision)
        if self._identifies:
            self._identified = speaker
        try:
            store.speakers.check_unchanged(speaker, since or 0)
            if self._attempt is None:
                store.attempts.check_unlocked(speaker, limit=self._settings.max_attempts)
        except StoreError:
            if speaker != self.confirmed:  # A call that the store has let through goes on while it is away.
                raise
        self.confirmed = speaker

    def late_claim(self, name: str, *, allow_unenrolled: bool) -> Voiceprint | Unclaimed:
        self.begin_attempt(name, voice := self.voice_of(name, allow_unenrolled=allow_unenrolled))
        return voice

    def note_correction(self, mistyped: str) -> None:
        self._record("verify", mistyped, verdict="undecided", corrected=True)

    def begin_enrollment(self, request: Enroll) -> PendingEnrollment:
        name = request.enroll
        if self.subjects.get(name) is None:
            self._look_up(name)
        try:
            pending = PendingEnrollment(
                self._roster,
                name,
                mode=request.mode,
                groups=request.groups,
                watchlists=request.watchlists,
                consent=request.consent,
                call_id=self._call_id,
            )
        except ConflictError as error:
            if error.code == "already_enrolled":
                raise ConflictError(
                    f'{name} is enrolled already. "mode": "add" adds a call that is accepted.'
                ) from None
            raise
        if request.mode == "add":  # to the voice that the call was accepted as, and not to one that has replaced it
            self._roster.store.speakers.check_unchanged(name, self.subjects[name] or 0)
        return pending

    def commit_enrollment(
        self, request: Enroll, pending: PendingEnrollment, enrollment: Enrollment, least_seconds: float | None
    ) -> Stored:
        enrolled = enrollment.finish(least_seconds=least_seconds, allow_several_voices=request.allow_several_voices)
        speaker = pending.save(enrolled, actor=self._actor)
        if request.mode == "add":
            return Stored(speaker.name, speaker.speech_seconds, "add", speaker.groups)
        with suppress(StoreError):  # The speaker is stored, and the answer must say so.
            self._look_up(speaker.name)
        return Stored(
            speaker.name, speaker.speech_seconds, "new", speaker.groups, lookalikes(self._roster, speaker.name)
        )

    def note_refusal(self, refused: Refused, hit: str | None) -> None:
        self._record("enroll_refused", refused.name, error=refused.code, watchlist_match=hit)

    def note_hit(self, state: Update | CallResult, claim: str | None) -> None:
        self._roster.store.audit.record_hit(state, claim=claim, actor=self._actor, call_id=self._call_id)

    def close(self, outcome: CallResult | Failure, claim: str | None, group: str | None, hit: str | None) -> None:
        """`hit` is the call's watch-list match, which a failure does not carry. Safe to repeat if the store fails."""
        store, actor, call_id = self._roster.store, self._actor, self._call_id
        store.attempts.end(self._attempt, accepted=isinstance(outcome, CallResult) and outcome.verdict == "accept")
        if isinstance(outcome, Failure):
            if (name := claim or self._identified) is not None or hit is not None:
                action, group = "verify" if claim else "identify", group if name else None
                self._record(action, name, group=group, error=outcome.code, watchlist_match=hit)
        elif claim is not None or self._identifies or outcome.watchlist_match is not None:
            store.audit.record_result(
                outcome,
                claim=claim,
                actor=actor,
                had_voice=self.confirmed is not None,
                call_id=call_id,
                group=group,
                ended_by=outcome.ended_by,
            )

    def _record(self, action: str, name: str | None, **details: Detail) -> None:
        had_voice = name is not None and self.subjects.get(name) is not None
        self._roster.store.audit.record(
            action, name, actor=self._actor, had_voice=had_voice, call_id=self._call_id, **details
        )

    def _look_up(self, name: str) -> None:
        self.subjects[name] = self._roster.store.speakers.enrollment_revisions([name]).get(name)
