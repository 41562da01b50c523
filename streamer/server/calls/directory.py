"""The calls of a whole share. Each is asked for where it lives, so an answer is never older than its question."""

import asyncio
from collections import Counter
from contextlib import suppress

import msgspec

from streamer.errors import StreamerError
from streamer.server.calls.answers import (
    Answer,
    ClaimCall,
    EnrollCall,
    Found,
    Question,
    Read,
    Search,
    States,
    answer,
    unknown_call,
)
from streamer.server.calls.hub import Hub
from streamer.server.calls.states import CallPage, CallQuery, CallState
from streamer.transports.messages import Failure

_READ_SECONDS = 3.0
_ACT_SECONDS = 30.0


class Directory:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    async def page(self, query: CallQuery) -> CallPage:
        answers = await self._ask_all(Search(query))
        found = {worker: one for worker, one in answers.items() if isinstance(one, Found)}
        keys = sorted(((*key, worker) for worker, one in found.items() for key in one.calls), reverse=True)
        if query.id:
            keys.sort(key=lambda key: query.id.index(key[2]))
        chosen = [key[2:] for key in keys[query.offset :][: query.limit]]
        reads = [
            self._ask(worker, Read([call_id for call_id, owner in chosen if owner == worker], query.trace))
            for worker in {owner for _, owner in chosen}
        ]
        states = {
            (state.call_id, state.worker): state
            for one in await asyncio.gather(*reads)
            if isinstance(one, States)
            for state in one.calls
        }
        return CallPage(
            [states[key] for key in chosen if key in states],
            sum(one.total for one in found.values()),
            sum((Counter(one.live) for one in found.values()), Counter()),
            sorted(answers.keys() - found.keys()),
        )

    async def state(self, call_id: str, *, trace: bool = False) -> CallState:
        question = Read([call_id], trace)
        is_own = self._hub.records.get(call_id) is not None
        answers = [await self._ask(self._hub.worker, question)] if is_own else (await self._ask_all(question)).values()
        for one in answers:
            if isinstance(one, States) and one.calls:
                return one.calls[0]
        if self._hub.peers.is_cut_off or not all(isinstance(one, States) for one in answers):
            raise _unavailable()
        raise unknown_call(call_id)

    async def act(self, act: ClaimCall | EnrollCall) -> CallState:
        match await self._ask((await self.state(act.call_id)).worker, act, _ACT_SECONDS):
            case States([state]):
                return state
            case Failure() as failure:
                raise failure.as_error()
        raise _unavailable()

    async def _ask_all(self, question: Question) -> dict[str, Answer | None]:
        others = await self._hub.peers.ask(msgspec.json.encode(question), _READ_SECONDS)
        own = await answer(self._hub, question)
        return {self._hub.worker: own, **{worker: _decoded(one) for worker, one in others.items()}}

    async def _ask(self, worker: str, question: Question, seconds: float = _READ_SECONDS) -> Answer | None:
        if worker == self._hub.worker:
            return await answer(self._hub, question)
        return _decoded((await self._hub.peers.ask(msgspec.json.encode(question), seconds, worker))[worker])


def _decoded(payload: bytes | None) -> Answer | None:
    """None, too, for what a worker of another release says."""
    decoded: Answer | None = None
    with suppress(msgspec.DecodeError):
        decoded = msgspec.json.decode(payload or b"", type=Answer)
    return decoded


def _unavailable() -> StreamerError:
    return StreamerError("A worker that may have this call did not answer. Try again.", code="worker_unavailable")
