"""The real parts that tests need: programs, servers, and the command itself."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from streamer.demo import clip_path

STREAMER = [sys.executable, "-m", "streamer"]
CLIP_RATE = 16000
BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared"
"""Real speech and a copy of CAM++, where a developer has them."""


def require(found, reason):
    """Return the part if it was found. If not, skip; but fail in CI, which installs every part."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


def program(name):
    """The path of a program. Debian keeps servers off a user's PATH."""
    folders = [os.environ.get("PATH", ""), "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return require(shutil.which(name, path=os.pathsep.join(folders)), f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@cache
def clip(voice, purpose, sample_rate=CLIP_RATE):
    """Read-only float32 samples of a synthetic voice (alice, bob, carol) for a purpose (enroll, call)."""
    from streamer.transports.files import read_audio

    samples, _ = read_audio(clip_path(voice, purpose), sample_rate=sample_rate)
    samples.flags.writeable = False
    return samples


def wav_bytes(samples, sample_rate=CLIP_RATE):
    """A 16-bit WAV file of float samples, shaped (samples,) or (samples, channels)."""
    import io
    import wave

    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, sample_rate, 0, "NONE", ""))
        writer.writeframes((samples * 32767).round().astype("<i2").tobytes())
    return file.getvalue()


class Postgres:
    """A PostgreSQL server on loopback, with its data in `folder`."""

    def __init__(self, folder):
        self.data, self.port, self._databases = folder / "data", free_port(), 0
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--username=streamer", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def start(self):
        settings = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log", self.data / "log", "-o", settings)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def url(self, database):
        return f"postgresql://streamer@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        import psycopg

        self._databases += 1
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE store{self._databases}")
        return self.url(f"store{self._databases}")

    def _run(self, name, *arguments):
        command = [program(name), "--pgdata", self.data, *arguments]
        subprocess.run(command, user=self._user, cwd=self.data.parent, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres():
    from importlib.util import find_spec

    require(find_spec("psycopg"), "psycopg is not installed")
    program("initdb")
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            if (server.data / "postmaster.pid").exists():
                server.stop()
