"""How the workers of a share find each other and ask each other about their calls.

A message is sealed under a key that comes from the store's, so no other user of the broker can read or forge one.
"""

import asyncio
import hmac
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

import msgspec

from streamer.errors import StreamerError
from streamer.server.calls.peers import Peers
from streamer.server.calls.threads import Threads
from streamer.store import Store, StoreError
from streamer.store.keys import key_id, seal, unseal
from streamer.transports.mqtt import topics
from streamer.transports.mqtt.client import Client

_HELLO_SECONDS = 10.0
_KEY_ID_BYTES = 16

log = logging.getLogger(__name__)


class _Letter(msgspec.Struct, frozen=True):
    """A `hello` goes to all and asks for a `here`. An `answer` has the id of its `question`."""

    kind: Literal["hello", "here", "question", "answer"]
    sender: str
    id: str = ""
    body: bytes = b""


class Share(Peers):
    def __init__(
        self,
        name: str,
        worker: str,
        client: Client,
        store: Store,
        threads: Threads,
        answer: Callable[[bytes], Awaitable[bytes]],
    ) -> None:
        self._name, self._worker, self._client = name, worker, client
        self._store, self._threads, self._answer = store, threads, answer
        self._topics = (topics.share(name), topics.share(name, worker))
        self._master = store.vault.master_key()
        self._heard_at: dict[str, float] = {}
        self._awaited: dict[tuple[str, str], asyncio.Future[bytes | None]] = {}  # by worker and question
        self._answering: set[asyncio.Task[None]] = set()

    @property
    def is_cut_off(self) -> bool:
        return not self._client.connected

    async def ask(self, question: bytes, seconds: float, worker: str | None = None) -> dict[str, bytes | None]:
        letter = _Letter("question", self._worker, secrets.token_hex(8), question)
        answers = {name: asyncio.Future[bytes | None]() for name in ([worker] if worker else self._heard_at)}
        if answers and not self.is_cut_off:
            self._awaited |= {(name, letter.id): answer for name, answer in answers.items()}
            try:
                self._send(letter, worker)
                await asyncio.wait(answers.values(), timeout=seconds)
            finally:
                for name in answers:
                    del self._awaited[name, letter.id]
        return {name: answer.result() if answer.done() else None for name, answer in answers.items()}

    def join(self) -> None:
        """On each connection. A broker that refuses costs this worker the others' calls, and nothing else."""
        self._client.subscribe(
            dict.fromkeys((*self._topics, topics.status(topics.ANY)), 0),
            then=lambda: self._send(_Letter("hello", self._worker)),
            otherwise=lambda error: log.error("other workers' calls cannot be read", extra={"cause": str(error)}),
        )

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_HELLO_SECONDS)
            with suppress(StoreError):
                self._master = await self._threads.store(self._store.vault.master_key)  # It may have been rotated.
            self._send(_Letter("here", self._worker))
            recently = time.monotonic() - 3.5 * _HELLO_SECONDS
            self._heard_at = {name: at for name, at in self._heard_at.items() if at > recently}

    def handle(self, topic: str, payload: bytes) -> None:
        if topic in self._topics:
            try:
                key = _share_key(self._store.keyring.find(payload[:_KEY_ID_BYTES].decode(errors="replace")))
                letter = msgspec.msgpack.decode(unseal(key, payload[_KEY_ID_BYTES:], topic), type=_Letter)
            except (StreamerError, msgspec.DecodeError):
                log.warning("share message ignored: it is not from a worker with this store's key")
            else:
                if letter.sender != self._worker:
                    self._read(letter)
        elif topic.startswith(topics.WORKERS) and payload == topics.OFFLINE:
            self._heard_at.pop(topic.split("/")[2], None)

    def _read(self, letter: _Letter) -> None:
        self._heard_at[letter.sender] = time.monotonic()
        if letter.kind == "hello":
            self._send(_Letter("here", self._worker), letter.sender)
        elif letter.kind == "question":
            self._answering.add(task := asyncio.create_task(self._reply_to(letter)))
            task.add_done_callback(self._answering.discard)
        elif (answer := self._awaited.get((letter.sender, letter.id))) and not answer.done():
            answer.set_result(letter.body)

    async def _reply_to(self, letter: _Letter) -> None:
        self._send(_Letter("answer", self._worker, letter.id, await self._answer(letter.body)), letter.sender)

    def _send(self, letter: _Letter, worker: str | None = None) -> None:
        topic = topics.share(self._name, worker)
        sealed = seal(_share_key(self._master), msgspec.msgpack.encode(letter), topic)
        self._client.publish(topic, key_id(self._master).encode() + sealed)


def _share_key(master: bytes) -> bytes:
    return hmac.digest(master, b"streamer share", "sha256")
