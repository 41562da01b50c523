"""What `train` and `calibrate` share: a manifest's audio in memory, and the folder for the bundle."""

import argparse
import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.cli.output import Progress, warn

if TYPE_CHECKING:
    from streamer.datasets.manifests import Entry
    from streamer.training.corpus import LabeledAudio


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", type=Path, metavar="MANIFEST", help="a table with the columns path and speaker")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="where to write the bundle")


def check_writable(folder: Path) -> None:
    """Find out now, not after hours of work."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def load(manifest: Path, progress: Progress) -> list["LabeledAudio"]:
    return list(load_with_entries(manifest, progress))


def load_with_entries(manifest: Path, progress: Progress, *also_required: str) -> dict["LabeledAudio", "Entry"]:
    from streamer.audio.features import BLOCK, HOP, RATE
    from streamer.audio.gate import Gate
    from streamer.datasets.manifests import read_entry, read_manifest
    from streamer.engine.bundle import Bundle
    from streamer.training.corpus import LabeledAudio

    entries = read_manifest(manifest, *also_required)
    weights = [entry.row.parse("weight", _weight) or 1.0 for entry in entries]
    gate, recordings = Gate(Bundle.open(None)["detector.onnx"]), {}
    for done, (entry, weight) in enumerate(zip(entries, weights, strict=True), 1):
        samples, _ = read_entry(entry, sample_rate=RATE)
        if len(gate.speech_in(samples)) < BLOCK * HOP:
            warn(f"{entry.row.where}: {entry.path.name} holds no speech, and is left out.")
        else:
            population = entry.row["population"]
            recordings[LabeledAudio(samples, entry.speaker, entry.session, entry.sex, population, weight)] = entry
        progress(f"Reading {manifest.name}", done / len(entries))
    return recordings


def _weight(text: str) -> float:
    try:
        weight = float(text)
    except ValueError:
        weight = 0
    if not 0 < weight < math.inf:
        raise ValueError("is not a number above 0, such as 0.5")
    return weight
