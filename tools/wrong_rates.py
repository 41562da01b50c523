"""How often the check for a misstated sample rate errs, on any manifests of speech.

    python tools/wrong_rates.py MANIFEST...

A call is 6 s of a recording, from its first 36 s, as recorded and through a synthetic handset. It counts once it holds
enough speech for an accept. Speakers whose audio shares a folder are one population.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import soxr

from streamer.audio.features import BANDS, BLOCK, FRAMES_PER_SECOND, RATE
from streamer.audio.gate import Gate
from streamer.audio.rate_check import RateCheck
from streamer.channel.simulator import random_channel
from streamer.datasets.manifests import read_entry, read_manifest
from streamer.decision.rule import SECONDS_TO_ACCEPT
from streamer.engine.bundle import Bundle

MIX_UPS = [(16000, 8000), (8000, 16000), (48000, 16000), (44100, 16000), (48000, 8000), (24000, 16000), (16000, 24000)]
SECONDS = 6
bundle = Bundle.open(None)
gate, check = Gate(bundle["detector.onnx"]), bundle.load("rate-check", RateCheck)


def alarms(samples: np.ndarray, stated: int) -> list[bool]:
    """Whether the rate stands as wrong, at each update that could be an accept."""
    stream, votes, wrong = gate.start(stated), check.start(stated), []
    stream.push(samples)
    spectra = np.concatenate([np.zeros((0, BANDS), np.float32), *(heard.spectra for heard in gate.drain(stream))])
    for end in range(BLOCK, len(spectra) + 1, BLOCK):
        check.hear(votes, spectra[end - BLOCK : end])
        if end >= SECONDS_TO_ACCEPT * FRAMES_PER_SECOND:
            wrong.append(votes.wrong)
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifests", nargs="+", type=Path)
    rng, right, wrong = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for entry in (entry for manifest in parser.parse_args().manifests for entry in read_manifest(manifest)):
        samples, rate = read_entry(entry)
        for second in range(0, max(1, min(36, len(samples) // rate - SECONDS + 1)), SECONDS):
            call = samples[second * rate : (second + SECONDS) * rate]
            telephone = random_channel(rng, wide=0)(soxr.resample(call, rate, RATE), rng)
            for line, audio, own in (("as recorded", call, rate), ("telephone", telephone, RATE)):
                right[entry.path.parent.name, line].append(alarms(audio, own))
                for real, stated in MIX_UPS if second == 0 else []:
                    wrong[f"{real} stated as {stated}", line].append(alarms(soxr.resample(audio, own, real), stated))
    for outcomes, fault, at_fault in ((right, "false alarms", True), (wrong, "misses", False)):
        for key, calls in sorted(outcomes.items()):
            heard = [call for call in calls if call]
            ever, last = sum(at_fault in call for call in heard), sum(call[-1] == at_fault for call in heard)
            print(f"{', '.join(key)}: {len(heard)} of {len(calls)} count; {fault} {ever} ever, {last} at the end")


if __name__ == "__main__":
    main()
