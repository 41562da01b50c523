"""Synthesize the clips in streamer/demo with Piper. None of them is a recording of a person.

pip install piper-tts huggingface_hub av soxr
python tools/make_demo_clips.py

Piper samples its noise afresh, so each run gives slightly different clips.
"""

from pathlib import Path

import av
import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

FOLDER = Path(__file__).parent.parent / "streamer" / "demo"
RATE = 16000
BIT_RATE = 24000
PAUSE_SECONDS = 0.25

VOICES = {
    "alice": "en/en_GB/cori/high/en_GB-cori-high",
    "bob": "en/en_US/john/medium/en_US-john-medium",
    "carol": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
}
SCRIPTS = {
    ("alice", "enroll"): "Yes, you may keep a sample of my voice. My garden takes up most of my time these days, "
    "so I would much rather talk for a moment than search the house for a little book of numbers.",
    ("alice", "call"): "Good morning, I wonder whether you could help me move some savings today. "
    "The builder has finished the kitchen roof at last, and he is hoping to be paid in full by the end of the month.",
    ("bob", "enroll"): "Please set up voice checks for me as well. I travel a good deal for work, "
    "and I can never remember a password when I am standing in a noisy railway station with two heavy bags.",
    ("bob", "call"): "Hello there, I have lost my card somewhere between the hotel and the airport. "
    "I need a new one sent to a different address, and I should like to raise the daily limit before the weekend.",
    ("carol", "enroll"): "I would like to use my voice for this account. I usually ring on weekday mornings, "
    "just before the shop opens, when the street outside is still quiet and nobody needs the phone.",
    ("carol", "call"): "Good afternoon, I am calling about a payment that left my account on Thursday. "
    "The amount looks larger than the bill I was sent. Could you check which company received it, and tell me why?",
}


def load(voice: str) -> PiperVoice:
    model, config = (hf_hub_download("rhasspy/piper-voices", voice + suffix) for suffix in (".onnx", ".onnx.json"))
    return PiperVoice.load(model, config)


def speak(voice: PiperVoice, text: str) -> np.ndarray:
    pause = np.zeros(int(PAUSE_SECONDS * voice.config.sample_rate), np.float32)
    parts = [part for sentence in voice.synthesize(text) for part in (sentence.audio_float_array, pause)]
    return soxr.resample(0.5 * np.concatenate([pause, *parts]), voice.config.sample_rate, RATE)


def write_opus(path: Path, samples: np.ndarray) -> None:
    with av.open(str(path), "w") as container:
        container.metadata["comment"] = "Synthetic speech, made with Piper"
        stream = container.add_stream("libopus", rate=RATE, layout="mono", bit_rate=BIT_RATE)
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="flt", layout="mono")
        frame.sample_rate = RATE
        container.mux(stream.encode(frame) + stream.encode(None))


def main() -> None:
    voices = {name: load(voice) for name, voice in VOICES.items()}
    for (name, purpose), text in SCRIPTS.items():
        samples = speak(voices[name], text)
        write_opus(FOLDER / f"{name}-{purpose}.opus", samples)
        print(f"{name}-{purpose}.opus: {len(samples) / RATE:.1f} s")


if __name__ == "__main__":
    main()
