"""Times each feature through each interface, at a usual size and at ten times that, on one core.

    python tools/timing.py [SECTION...] [--enroll voice.wav --audio call.wav] [--peer campplus.onnx]

The audio is synthetic unless --enroll and --audio give two recordings of one speaker, repeated to fill each length.
--peer adds sherpa-onnx with that model wherever it has the feature, and needs: pip install sherpa-onnx soundfile
"""

import argparse
import os
import secrets
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the daemon

import engine_speed
import psutil
from command_speed import STREAMER, add_recordings
from load import free_port
from store_speed import fill

from streamer.errors import StreamerError
from streamer.store import open_store

STARTS = 5


def tool(name: str, *arguments: object) -> None:
    words = list(map(str, arguments))
    print(f"-- tools/{name}.py", *words, flush=True)
    if status := subprocess.call([sys.executable, Path(__file__).with_name(f"{name}.py"), *words]):
        raise StreamerError(f"tools/{name}.py ended with status {status}.")


def recordings(args: argparse.Namespace) -> tuple[object, ...]:
    return "--enroll", args.enroll, "--audio", args.audio


def commands(args: argparse.Namespace) -> None:
    """Command line: whole processes, from --help to an hour's file and a manifest."""
    peer = ("--peer", args.peer) if args.peer else ()
    sizes = ("--speakers", *args.sizes(100), "--minutes", *args.sizes(6))
    tool("command_speed", *recordings(args), *peer, *sizes)


def store(args: argparse.Namespace) -> None:
    """The store's operations, on SQLite."""
    for speakers in args.sizes(10_000):
        with TemporaryDirectory() as folder:
            tool("store_speed", Path(folder) / "speakers.db", "--speakers", speakers)


def start(args: argparse.Namespace) -> None:
    """Starting the daemon, until /healthz answers. The speakers are small stand-ins."""
    for speakers in (0, *args.sizes(10_000)):
        with TemporaryDirectory() as folder:
            path, key = Path(folder) / "speakers.db", Path(folder) / "store.key"
            with open_store(path, key_file=key) as opened:
                fill(opened, speakers)
            own = {"STREAMER_STORE": str(path), "STREAMER_KEY_FILE": str(key), "STREAMER_TOKEN": secrets.token_hex()}
            cpu, elapsed = map(median, zip(*(_start_once(os.environ | own) for _ in range(STARTS)), strict=True))
        print(f"{f'{speakers:,} speakers':34}{cpu:8.2f} s CPU{elapsed:8.2f} s elapsed", flush=True)


def _start_once(environment: dict[str, str]) -> tuple[float, float]:
    port, began = free_port(), time.perf_counter()
    command = [*STREAMER, "serve", "--allow-replays", "--http", f"127.0.0.1:{port}", "--log-level", "error"]
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as daemon:
        try:
            while not _is_healthy(port):
                if daemon.poll() is not None:
                    raise StreamerError("The daemon did not start.")
                time.sleep(0.01)
            return sum(daemon.cpu_times()[:2]), time.perf_counter() - began
        finally:
            if daemon.poll() is None:
                daemon.kill()


def _is_healthy(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()


def mqtt(args: argparse.Namespace) -> None:
    """MQTT: live calls in real time, through Mosquitto."""
    few, many = args.sizes(20)
    for calls, packet_ms in ((few, 100), (many, 100), (many // 2, 20)):
        tool("load", "steady", *recordings(args), "--calls", calls, "--packet-ms", packet_ms, *_lengths(args))


def http(args: argparse.Namespace) -> None:
    """HTTP: an upload against Python, and live calls over WebSocket against MQTT."""
    tool("http_speed", "verify", *recordings(args), "--rounds", args.sizes(3)[0])
    for calls in args.sizes(20):
        tool("http_speed", "sockets", *recordings(args), "--calls", calls, "--rounds", 1, *_lengths(args))


def _lengths(args: argparse.Namespace) -> tuple[object, ...]:
    return "--seconds", max(2, 15 * args.scale), "--call-seconds", max(2, 10 * args.scale)


SECTIONS = {section.__name__: section for section in (*engine_speed.SECTIONS, commands, store, start, mqtt, http)}


def main() -> int:
    listed = "\n".join(f"  {name:10}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"sections:\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="(default: all)")
    add_recordings(parser)
    parser.add_argument("--peer", type=Path, help="an ONNX speaker model for sherpa-onnx")
    parser.add_argument("--scale", type=float, default=1.0, help="of every size: 0.05 only checks that it all runs")
    args = parser.parse_args()
    if unknown := set(args.sections) - SECTIONS.keys():
        parser.error(f"{', '.join(sorted(unknown))}: the sections are {', '.join(SECTIONS)}")

    def sizes(usual: int) -> tuple[int, int]:
        scaled = max(1, round(usual * args.scale))
        return scaled, 10 * scaled

    args.sizes, failed = sizes, False
    for name in args.sections or SECTIONS:
        print(f"\n== {name}. {SECTIONS[name].__doc__}", flush=True)
        try:
            SECTIONS[name](args)
        except StreamerError as error:
            print(f"error: {error}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
