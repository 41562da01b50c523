"""A home for the tests: a scripted speech-to-text service, and a satellite that uses the real Wyoming client."""

import asyncio
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.event import read_event, write_event

from tests.server.http.api import Api
from tests.server.rig import PATIENCE, pcm

TEXT = " Play my music."


def transcribe(event):
    return [Transcript(TEXT).event()] if AudioStop.is_type(event.type) else []


class Recognizer:
    """`script` gives the answers to each event, or None to hang up. `heard` has every event."""

    def __init__(self):
        self.script, self.heard, recognizer = transcribe, [], self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                while event := read_event(self.rfile):
                    recognizer.heard.append(event)
                    if (answers := recognizer.script(event)) is None:
                        return
                    for answer in answers:
                        write_event(answer, self.wfile)

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self._server.daemon_threads, self._server.handle_error = True, lambda *_: None
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def voice(name, purpose="call"):
    return pcm(name, purpose, 16000)


def command(audio, rate=16000, width=2, channels=1, size=2048):
    """The events of one command, in Home Assistant's order."""
    data = audio.tobytes() if isinstance(audio, np.ndarray) else audio
    chunks = [AudioChunk(rate, width, channels, data[first : first + size]) for first in range(0, len(data), size)]
    return [one.event() for one in (Transcribe(language="en"), AudioStart(rate, width, channels), *chunks, AudioStop())]


class Satellite:
    def __init__(self, *address):
        self.address = address

    def exchange(self, events, until="transcript", count=1):
        """The answers, up to the last of that type. With None, up to the end of the connection."""

        async def run():
            answers = []
            async with asyncio.timeout(PATIENCE), AsyncTcpClient(*self.address) as client:
                for event in events:
                    await client.write_event(event)
                while sum(one.type == until for one in answers) < count and (answer := await client.read_event()):
                    answers.append(answer)
            return answers

        with ThreadPoolExecutor(1) as thread:  # Playwright keeps a loop running on the test's own
            return thread.submit(asyncio.run, run()).result()

    def say(self, audio, **layout):
        return Transcript.from_event(self.exchange(command(audio, **layout))[-1])

    def speaker(self, audio, **layout):
        return self.say(audio, **layout).context["speaker"]

    def connect(self):
        return socket.create_connection(self.address, PATIENCE)


class Home(Satellite):
    """No test may depend on an idle machine, so a transcript waits long for its speaker unless one says otherwise."""

    def __init__(self, rig, settings="", *options, delay=PATIENCE / 2):
        self.recognizer = rig.keep(Recognizer())
        own = f'[wyoming]\nlisten = "0"\nstt = "tcp://127.0.0.1:{self.recognizer.port}"\nmax_delay_seconds = {delay}\n'
        self.api = Api(rig, own + settings, *options)
        self.daemon = self.api.daemon
        host, port = self.daemon.wait_for_log("listening for Wyoming")[0]["address"].split(":")
        super().__init__(host, int(port))

    def last_call(self):
        return max(self.api.get("/calls?limit=100").json["calls"], key=lambda call: call["started_at"])
