"""How release 0.1.0 wrote these files. Run it from a checkout of commit 79881f0, never with later code.

Only each bundle's index is kept, and the one part that the release did not ship: the rest would take 5 MB.
"""

import shutil
import tempfile
from pathlib import Path

from streamer.training.calibrate import calibrate

from tests.embedding.tiny_model import write_tiny_model
from tests.training.voices import corpus

here, scratch = Path(__file__).parent, Path(tempfile.mkdtemp())
calibrate(corpus([0.7, 0.77, 0.84, 0.92, 1.09, 1.19]), scratch, embedder=write_tiny_model(scratch / "tiny.onnx"))
shutil.copy("models/bundle/bundle.json", here / "shipped.json")
shutil.copy(scratch / "bundle.json", here / "own-model.json")
shutil.copy(scratch / "backend-external.safetensors", here)
