"""What a speaker, a group or a consent reference may be called."""

import re
import unicodedata

from anyascii import anyascii

from streamer.errors import StreamerError

MAX_NAME = 128
MAX_REFERENCE = 512
# Control characters, line breaks, overrides of the text's direction, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Latin letters and punctuation. Other scripts are searched as they are written.
_LATIN = re.compile("[\xa0-\u02ff\u1e00-\u1eff\u2010-\u201f]")


def checked_name(text: str, what: str = "A speaker's name", limit: int = MAX_NAME) -> str:
    """The text in Unicode's composed form, so that an accent matches however it was typed."""
    name = unicodedata.normalize("NFC", text[: 4 * limit])
    if not 0 < len(name) <= limit:
        raise StreamerError(f"{what} must have 1 to {limit} characters.", code="bad_name")
    if _UNSAFE.search(name) or name != name.strip():
        raise StreamerError(
            f"{what} cannot hold control characters, or start or end with a space: {name!r}.", code="bad_name"
        )
    return name


def checked_group(text: str) -> str:
    return checked_name(text, "A group's name")


def checked_call_id(text: str) -> str:
    return checked_name(text, "A call's id", MAX_REFERENCE)


def folded(text: str) -> str:
    """The form that is searched and sorted: no case or accents, plain quotes and dashes, and single spaces.

    The store keeps this form, so a change to it needs a migration.
    """
    plain = _LATIN.sub(lambda letter: anyascii(letter[0]), _UNSAFE.sub("", " ".join(text.split())))
    letters = unicodedata.normalize("NFKD", plain.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
