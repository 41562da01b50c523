"""Time whole `streamer` processes, with their peak memory. The audio is synthetic unless --audio is given.

python tools/command_speed.py [--peer campplus.onnx] [--speakers 100]

--peer also times a script that verifies the same file with sherpa-onnx, against an embedding that it saved earlier.
That needs: pip install sherpa-onnx soundfile
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from streamer.demo import clip_path

STREAMER = [sys.executable, "-m", "streamer"]
ANY_VERDICT = (0, 1, 3)
# In a process of its own, because a child's peak memory starts from its parent's.
WRITE_CALLS = """
import sys, wave, numpy
from streamer.transports.files import read_audio
source, folder, *lengths = sys.argv[1:]
samples, rate = read_audio(source, end=12, sample_rate=8000)
for seconds in map(int, lengths):
    with wave.open(f"{folder}/{seconds}.wav", "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(numpy.resize((samples * 32767).astype("<i2"), seconds * rate))
"""
PEER = """
import os, sys, numpy, sherpa_onnx, soundfile
model, call, saved = sys.argv[1:]
extractor = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model, num_threads=1))
samples, rate = soundfile.read(call, dtype="float32")
stream = extractor.create_stream()
stream.accept_waveform(rate, samples)
stream.input_finished()
embedding = numpy.array(extractor.compute(stream))
if not os.path.exists(saved):
    numpy.save(saved, embedding)
print(embedding @ numpy.load(saved))
"""


def measure(command: list[str | Path], statuses: tuple[int, ...]) -> tuple[float, float, float]:
    """CPU seconds, elapsed seconds and peak megabytes."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        complaints = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if (status := os.waitstatus_to_exitcode(status)) not in statuses:
        sys.exit(f"{command[-1]} ended with status {status}\n{complaints.decode()}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - began, megabytes


def report(label: str, command: list[str | Path], repeats: int = 1, statuses: tuple[int, ...] = (0,)) -> None:
    cpu, elapsed, megabytes = map(median, zip(*(measure(command, statuses) for _ in range(repeats)), strict=True))
    print(f"{label:34}{cpu:8.2f} s CPU{elapsed:8.2f} s elapsed{megabytes:6.0f} MB", flush=True)


def add_recordings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--enroll", type=Path, default=clip_path("alice", "enroll"), help="the speaker's enrollment")
    parser.add_argument("--audio", type=Path, default=clip_path("alice", "call"), help="what each call plays")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_recordings(parser)
    parser.add_argument("--peer", type=Path, help="an ONNX speaker model for sherpa-onnx")
    parser.add_argument("--minutes", type=int, nargs="+", default=[6, 60], help="the lengths of the long files")
    parser.add_argument("--speakers", type=int, nargs="+", default=[100], help="how many to enroll from a manifest")
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(STREAMER_STORE=str(folder / "speakers.db"), STREAMER_KEY_FILE=str(folder / "store.key"))
        lengths = ["12", *(str(60 * minutes) for minutes in args.minutes)]
        subprocess.run([sys.executable, "-c", WRITE_CALLS, args.audio, folder, *lengths], check=True)
        report("--help", [*STREAMER, "--help"], 5)
        report("verify --help", [*STREAMER, "verify", "--help"], 5)
        report("enroll", [*STREAMER, "enroll", "caller", "--replace", args.enroll], 3)
        verify, short = [*STREAMER, "verify", "caller", "--allow-replays"], folder / "12.wav"
        report("verify, 12 s", [*verify, short], 5, ANY_VERDICT)
        if args.peer:
            report("the same with sherpa-onnx", [sys.executable, "-c", PEER, args.peer, short, folder / "saved.npy"], 5)
        for minutes in args.minutes:
            report(f"verify, {minutes} minutes", [*verify, folder / f"{60 * minutes}.wav"], 1, ANY_VERDICT)
        # One voice under every name is the worst case for the warning about lookalikes.
        for speakers in args.speakers:
            manifest, store = folder / "people.tsv", ["--store", folder / f"{speakers}.db"]
            rows = "".join(f"{args.enroll.resolve()}\t{number}\n" for number in range(speakers))
            manifest.write_text(f"path\tspeaker\n{rows}", encoding="utf-8")
            report(f"enroll {speakers} from a manifest", [*STREAMER, "enroll", "--from", manifest, *store])
            report(f"identify among {speakers}, 12 s", [*STREAMER, "identify", short, *store], 3, ANY_VERDICT)


if __name__ == "__main__":
    main()
