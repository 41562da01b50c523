"""The store's side of one call: whom to listen for, the attempt that it costs, and its line in the audit log.

Every method blocks, so each runs on one of the hub's threads.
"""

from functools import partial

from streamer import Update, Voiceprint
from streamer.errors import StreamerError
from streamer.server.calls.stream import CallOpener
from streamer.server.settings import CallSettings
from streamer.store import Attempt, StoreError
from streamer.store.enrolling import PendingEnrollment
from streamer.store.roster import Roster
from streamer.transports.messages import CallResult, Failure, Start, Stored


class RepeatedCallError(StreamerError):
    code = "repeated_call"

    def __init__(self, call_id: str) -> None:
        super().__init__(f"The call id {call_id} has been used already. Each call takes a new one.")


class CallAudit:
    pending: PendingEnrollment

    def __init__(
        self, roster: Roster, settings: CallSettings, call_id: str, actor: str, *, counts_lone_member: bool = True
    ) -> None:
        self._roster, self._settings, self._call_id, self._actor = roster, settings, call_id, actor
        self._counts_lone_member, self.engine = counts_lone_member, roster.engine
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

    def opener(self, start: Start, *, everyone: bool) -> CallOpener:
        roster, engine = self._roster, self.engine
        if start.claim is not None:
            self._look_up(start.claim)
        lists = start.watchlist or self._settings.watchlist or ()
        watchlist = roster.watchlist(*[lists] if isinstance(lists, str) else lists) if lists else None
        rate = start.false_accept_rate
        if start.claim is not None:
            voiceprint = roster.voiceprint(start.claim)
            return partial(engine.verify, voiceprint, name=start.claim, false_accept_rate=rate, watchlist=watchlist)
        if start.group is not None or everyone:
            self._identifies, self._revision = True, roster.store.revision()
            group = roster.group(start.group)
            if len(group) == 1 and self._counts_lone_member:
                self._identified = group.names[0]
                self.subjects[self._identified] = self._revision
            return partial(engine.identify, group, false_accept_rate=rate, watchlist=watchlist)
        return partial(engine.listen, false_accept_rate=rate, watchlist=watchlist)

    def begin_attempt(self, claim: str | None) -> None:
        """To identify in a group of one is to claim its member."""
        attempts, settings = self._roster.store.attempts, self._settings
        if (name := claim or self._identified) is not None:
            self._attempt = attempts.begin(name, limit=settings.max_attempts, window=settings.lock_seconds)
            self.confirmed = name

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

    def late_claim(self, name: str) -> Voiceprint:
        self._look_up(name)
        voiceprint = self._roster.voiceprint(name)
        self.begin_attempt(name)
        return voiceprint

    def begin_enrollment(self, name: str, consent: str | None) -> None:
        self._look_up(name)
        self.pending = PendingEnrollment(self._roster, name, mode="new", consent=consent)

    def commit_enrollment(self) -> Stored:
        speaker = self.pending.commit(actor=self._actor)
        self._look_up(speaker.name)
        return Stored(speaker.name, speaker.speech_seconds)

    def note_hit(self, state: Update | CallResult, claim: str | None) -> None:
        self._roster.store.audit.record_hit(state, claim=claim, actor=self._actor, call_id=self._call_id)

    def close(self, outcome: CallResult | Failure, claim: str | None, group: str | None, hit: str | None) -> None:
        """`hit` is the call's watch-list match, which a failure does not carry. Safe to repeat if the store fails."""
        store, actor, call_id = self._roster.store, self._actor, self._call_id
        store.attempts.end(self._attempt, accepted=isinstance(outcome, CallResult) and outcome.verdict == "accept")
        if isinstance(outcome, Failure):
            if (name := claim or self._identified) is not None or hit is not None:
                store.audit.record(
                    "verify" if claim else "identify",
                    name,
                    actor=actor,
                    had_voice=name is not None and self.subjects.get(name) is not None,
                    call_id=call_id,
                    group=group if name else None,
                    error=outcome.code,
                    watchlist_match=hit,
                )
        elif claim is not None or self._identifies or outcome.watchlist_match is not None:
            store.audit.record_result(
                outcome, claim=claim, actor=actor, call_id=call_id, group=group, ended_by=outcome.ended_by
            )

    def _look_up(self, name: str) -> None:
        self.subjects[name] = self._roster.store.speakers.enrollment_revisions([name]).get(name)
