"""Real processes for the daemon's tests: Mosquitto, `streamer`, and a client that shares no code with it."""

import asyncio
import json
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
import uuid

import numpy as np
import paho.mqtt.client as paho

from tests.parts import STREAMER, clip, free_port, program

PATIENCE = 60


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.01)
    return found


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def heard(hub, request, voice="alice", **options):
    """A call on a hub, which has heard this voice and is still open, and the list that its events go into."""
    events = []
    call = hub.start(request, events.append, via="test", **options)
    call.audio(pcm(voice).tobytes())
    await call.caught_up()
    return call, events


def pcm(voice, purpose="call", sample_rate=8000):
    return (clip(voice, purpose, sample_rate) * 32767).round().astype(np.int16)


def new_id():
    return uuid.uuid4().hex


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port, self._config, self.process = free_port(), folder / f"{new_id()}.conf", None
        self.url = f"mqtt://127.0.0.1:{self.port}"
        # Started by root, Mosquitto would become a user who cannot read the test's folder.
        self._config.write_text(f"user root\nlistener {self.port} 127.0.0.1\n{settings}\n")

    def start(self):
        self.process = subprocess.Popen([program("mosquitto"), "-c", self._config], stderr=subprocess.DEVNULL)
        wait_until(self._listens, "Mosquitto")
        return self

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, "Mosquitto did not start."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Process:
    """A `streamer` command that runs beside the test."""

    def __init__(self, folder, *arguments):
        self._out, self._err = folder / f"{new_id()}.out", folder / f"{new_id()}.err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen([*STREAMER, *map(str, arguments)], stdout=out, stderr=err)

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def logs(self, message):
        lines = [json.loads(line) for line in self.err.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["message"] == message]

    def wait_for_log(self, message, count=1):
        def logged():
            running, lines = self.process.poll() is None, self.logs(message)
            assert running or len(lines) >= count, self.err
            return len(lines) >= count and lines

        return wait_until(logged, f"the log line {message!r}")

    def status(self):
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.kill()
        self.process.wait()


class Peer:
    """Hears everything that daemons say, and speaks as a gateway."""

    def __init__(self, port, login=None, tls=None):
        self.heard, self.connections, subscribed = [], 0, threading.Event()
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        if login:
            client.username_pw_set(*login)
        if tls:
            client.tls_set_context(tls)

        def on_subscribe(*_):
            self.connections += 1
            subscribed.set()

        client.on_connect = lambda *_: client.subscribe([("streamer/results/#", 1), ("streamer/workers/#", 1)])
        client.on_subscribe = on_subscribe
        client.on_message = lambda _, __, message: self.heard.append((message.topic, message.payload))
        client.reconnect_delay_set(0.05, 0.2)
        client.max_inflight_messages_set(0)
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(PATIENCE)

    def stop(self):
        self.client.disconnect()
        self.client.loop_stop()

    def publish(self, topic, payload=b"", retain=False):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE)

    def say(self, call_id, action, payload=b"", retain=False):
        self.publish(f"streamer/calls/{call_id}/{action}", payload, retain)

    def start(self, call_id=None, **fields):
        call_id = call_id or new_id()
        self.say(call_id, "start", {"encoding": "s16le"} | fields)
        return call_id

    def open(self, **fields):
        """Starts a call and waits until a worker has it."""
        self.wait(call_id := self.start(**fields), "ready")
        return call_id

    def speak(self, call_id, samples, size=8000):
        data = samples if isinstance(samples, bytes) else samples.tobytes()
        for first in range(0, len(data), size):
            self.say(call_id, "audio", data[first : first + size])

    def finish(self, call_id, samples=b""):
        self.speak(call_id, samples)
        self.say(call_id, "end")
        return self.outcome(call_id)

    def call(self, samples, **fields):
        return self.finish(self.start(**fields), samples)

    def events(self, call_id, *kinds):
        """With no kinds, all. `call_id` None means every call."""
        found = [(topic.split("/"), payload) for topic, payload in list(self.heard) if "/results/" in topic]
        return [
            json.loads(payload)
            for levels, payload in found
            if call_id in (None, levels[2]) and (not kinds or levels[3] in kinds)
        ]

    def wait(self, call_id, *kinds):
        def found():
            events = self.events(call_id, *kinds)
            assert events or call_id is None or not (errors := self.events(call_id, "error")) or "error" in kinds, (
                errors
            )
            return events

        return wait_until(found, f"{kinds} of {call_id}")[0]

    def outcome(self, call_id):
        return self.wait(call_id, "result", "error")

    def wait_for_accept(self, call_id):
        wait_until(lambda: any(update["verdict"] == "accept" for update in self.events(call_id, "score")), "an accept")

    def statuses(self, worker):
        return [payload.decode() for topic, payload in list(self.heard) if topic == f"streamer/workers/{worker}/status"]


class Rig:
    """Starts parts, and stops them all at the end."""

    def __init__(self, folder, store):
        self.folder, self.store, self._parts = folder, store, []

    def keep(self, part):
        self._parts.append(part)
        return part

    def broker(self, *settings):
        return self.keep(Mosquitto(self.folder, *settings)).start()

    def peer(self, broker, **options):
        return self.keep(Peer(broker.port, **options))

    def run(self, *arguments):
        return self.keep(Process(self.folder, *arguments))

    def daemon(self, broker, *options, settings="", wait=True, allow_replays=True):
        """There is one call for each voice, so most tests play it again and again."""
        options += ("--allow-replays",) if allow_replays else ()
        (config := self.folder / f"{new_id()}.toml").write_text(settings)
        daemon = self.run("serve", "--config", config, "--broker", broker.url, "--store", self.store, *options)
        if wait:
            daemon.wait_for_log("online")
        return daemon

    def bridge(self, broker, protocol, *options):
        port = free_port()
        process = self.run("bridge", protocol, "--listen", port, "--broker", broker.url, *options)
        process.wait_for_log("listening")
        process.wait_for_log("broker connected")
        return process, port

    def stop(self):
        for part in reversed(self._parts):
            part.stop()


def fetch(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
