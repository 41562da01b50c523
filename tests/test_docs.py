"""The manual's examples run, and its links lead somewhere. docs/contributing.md says how pages are marked."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from streamer.demo import clip_path
from streamer.server.settings import load_settings
from streamer.store import Draft, open_store
from tests.parts import CLIP_RATE, STREAMER, clip, free_port, program, wav_bytes
from tests.server.rig import Mosquitto
from tests.transports import alsa

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("models/**/*.md"))]
# All that is on an example's PATH, so that a block which lacks its mark cannot install or change anything.
PROGRAMS = ("curl", "date", "ffmpeg")
INSTALLS = re.compile(r"^(git clone|cd |python3? -m venv|(\.|source) \.venv|pip install|sudo apt).*", re.MULTILINE)
PRINTS = re.compile(r'# (?:prints: |(?="verdict"))(.+)$', re.MULTILINE)
REJECTS = re.compile(r"^(streamer .*?) +# prints: reject$", re.MULTILINE)
PATIENCE = 180


def parsed(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    tokens = parsed(page)
    return [
        token
        for before, token in pairwise([None, *tokens])
        if token.type == "fence"
        and token.info in languages
        and not (before and before.content.startswith("<!-- not run: "))
    ]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens, found = parsed(page), []
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            found.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {f"{slug}-{n}" if (n := found[:index].count(slug)) else slug for index, slug in enumerate(found)}


def broken_links(page):
    broken = []
    for part in (part for token in parsed(page) for part in token.children or ()):
        link = urlsplit(part.attrs.get("href") or part.attrs.get("src") or "")
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            if not target.exists() or (link.fragment and unquote(link.fragment) not in anchors(target)):
                broken.append(link.geturl())
    return broken


def as_script(page):
    """One shell script. Python blocks that follow each other share a process."""
    parts = []
    for language, run in groupby(blocks(page, "sh", "python"), key=lambda block: block.info):
        code = "".join(block.content for block in run)
        if language == "python":
            parts.append(f"python - <<'PYTHON'\n{code}PYTHON\n")
        else:
            code = REJECTS.sub(r"status=0; \1 || status=$?; [ $status = 1 ]  # prints: reject", code)
            parts.append(INSTALLS.sub("", code))
    return "".join(parts)


def write_tables(folder, enroll, tests):
    folder.mkdir()
    for table, rows in (("enroll.csv", enroll), ("tests.csv", tests)):
        (folder / table).write_text("path,speaker\n" + "".join(f"{path},{name}\n" for path, name in rows))


def convert(voice, purpose, out, *options):
    subprocess.run([program("ffmpeg"), "-v", "error", "-i", clip_path(voice, purpose), *options, out], check=True)


def for_the_command_line(folder, engine):
    (folder / "call.wav").write_bytes(wav_bytes(clip("alice", "call")))
    (folder / "more.wav").write_bytes(wav_bytes(clip("bob", "call")))
    convert("bob", "enroll", folder / "bob.m4a")
    convert("alice", "call", folder / "meeting.mkv", "-c", "copy")
    (folder / "people").mkdir()
    (folder / "people" / "carol.opus").symlink_to(clip_path("carol", "enroll"))
    (folder / "people.csv").write_text("path,speaker\nmore.wav,dave\n")


def for_the_store(folder, engine):
    with open_store(folder / "speakers.db", key_file=folder / "store.key") as store:
        for name, voice in (("alice", "alice"), ("bob", "bob"), ("mallory", "carol")):
            enrollment = engine.enrollment()
            enrollment.feed(clip(voice, "enroll"), sample_rate=CLIP_RATE)
            store.speakers.save(Draft(name, enrollment.finish().speech.tobytes()), actor="test")


def for_evaluating(folder, engine):
    voices = ("alice", "bob")
    write_tables(folder / "trials", *([(clip_path(v, purpose), v) for v in voices] for purpose in ("enroll", "call")))


def for_http(folder, engine):
    convert("alice", "call", folder / "call.ul", "-ar", "8000", "-f", "mulaw")


# What a page takes for granted that its reader has.
PROPS = {
    "command-line.md": for_the_command_line,
    "evaluating.md": for_evaluating,
    "http.md": for_http,
    "store.md": for_the_store,
}


@pytest.fixture
def broker(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()


def readers_environment(folder, script, broker):
    commands = {"streamer": STREAMER, "python": [sys.executable]}
    commands |= {name: [program(name)] for name in PROGRAMS if name in script}
    for name in ("mosquitto_pub", "mosquitto_sub"):
        if name in script:
            commands[name] = [program(name), "-h", "127.0.0.1", "-p", str(broker.port)]
    (folder / "bin").mkdir()
    speak_afresh = f'[ "$1" = verify ] && export ALSA_CONFIG_PATH={shlex.quote(str(folder / "later" / "alsa.conf"))}'
    for name, command in commands.items():
        (folder / "bin" / name).write_text(f'#!/bin/sh\n{speak_afresh}\nexec {shlex.join(command)} "$@"\n')
        (folder / "bin" / name).chmod(0o700)
    (folder / "streamer").symlink_to(ROOT / "streamer")
    environment = os.environ
    if "--mic" in script:
        environment = alsa.environment(folder)
        alsa.play(folder, clip("alice", "enroll", alsa.RATE))
        (folder / "later").mkdir()
        alsa.environment(folder / "later")
        alsa.play(folder / "later", clip("alice", "call", alsa.RATE))
    return {
        **environment,
        "PATH": str(folder / "bin"),
        "STREAMER_STORE": str(folder / "speakers.db"),
        "STREAMER_KEY_FILE": str(folder / "store.key"),
        "STREAMER_PASSPHRASE": "a passphrase for the test",
        "no_proxy": "*",
    }


def pages(keep=bool):
    return pytest.mark.parametrize("page", list(filter(keep, PAGES)), ids=lambda page: page.name)


@pages(lambda page: as_script(page).strip())
def test_examples_run(page, tmp_path, broker, engine):
    script = as_script(page)
    for line in re.findall(r"streamer (?:send|bridge) .*", script):
        assert "--broker mqtt://localhost:1883" in line, "The default would reach a broker that is not the test's."
    if ":1883" in script:
        broker.start()
    for usual, own in ((1883, broker.port), (8080, free_port()), (10300, free_port()), (10350, free_port())):
        script = re.sub(rf"(localhost|127\.0\.0\.1):{usual}\b", f"127.0.0.1:{own}", script)
    if page.name in PROPS:
        PROPS[page.name](tmp_path, engine)
    environment = readers_environment(tmp_path, script, broker)

    out, err = tmp_path / "stdout", tmp_path / "stderr"
    with out.open("w") as stdout, err.open("w") as stderr:
        shell = subprocess.Popen(
            [program("bash"), "-ex", "-o", "pipefail", "-c", script],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        assert shell.wait(PATIENCE) == 0, err.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    rest = out.read_text()
    for expected in PRINTS.findall(script):
        _, found, rest = rest.partition(expected)
        assert found, f"{expected!r} is not in its place in:\n{out.read_text()}"


@pages(lambda page: blocks(page, "toml"))
def test_settings_examples_load(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "streamer.toml").write_text(block.content, encoding="utf-8")
        given = {"broker.url": "mqtt://localhost"}
        assert load_settings(tmp_path / "streamer.toml", given) != load_settings(None, given)


@pages()
def test_links_resolve(page):
    assert broken_links(page) == []


def test_broken_links_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `site's` topics\n[a](#a-sites-topics) [b](page.md#other) ![c](gone.png) [d](https://e.org)")
    assert broken_links(page) == ["page.md#other", "gone.png"]
