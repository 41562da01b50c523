"""Tokens and keys, which come from a file or the environment and never from an argument."""

import os
import re
from pathlib import Path

from streamer.datasets.tables import read_text
from streamer.errors import StreamerError


def read_secret(variable: str, file: str | None) -> str | None:
    secret = (read_text(Path(file)) if file else os.environ.get(variable, "")).strip()
    if (secret or file) and not re.fullmatch(r"[!-~]{1,512}", secret):
        raise StreamerError(f"{file or variable} must hold one token: up to 512 ASCII characters, with no spaces.")
    return secret or None
