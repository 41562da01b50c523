from pathlib import Path

import pytest

from streamer.errors import StreamerError
from streamer.server.settings import load_settings

BROKER = '[broker]\nurl = "mqtt://localhost"\n'


def load(tmp_path, content, **options):
    path = tmp_path / "streamer.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings(path, options)


def test_options_override_the_file_only_where_given(tmp_path):
    text = BROKER + "[calls]\nmax_calls = 7\nmax_attempts = 3"
    settings = load(tmp_path, text, **{"calls.max_attempts": 0, "calls.max_calls": None, "http.listen": "8080"})
    assert (settings.calls.max_calls, settings.calls.max_attempts) == (7, 0)
    assert settings.http.address == ("127.0.0.1", 8080)


def test_a_file_from_windows_reads_the_same(tmp_path):
    text = BROKER + '[hermes]\ngroup = "Müller"\n'
    assert load(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig")) == load(tmp_path, text)


def test_describing_hides_the_stores_password(tmp_path):
    for url in ("postgresql://me:hunter2@db/streamer", "postgresql://db/streamer?password=hunter2"):
        described = load(tmp_path, f'store = "{url}"\n{BROKER}').describe()
        assert "hunter2" not in described and "db/streamer" in described


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "nothing to serve"),
        ("wokers = 2\n" + BROKER, "`wokers`"),
        (BROKER + "[calls]\nmax_attempt = 1", "`max_attempt` - at `calls`"),
        (BROKER + "[calls]\nmax_calls = 0", "calls.max_calls"),
        (BROKER + "[calls]\nidle_seconds = nan", "calls.idle_seconds"),
        (BROKER + '[calls]\nallow_enrollment = "no"', "calls.allow_enrollment"),
        (BROKER + "[calls\n", "line 3"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (BROKER.encode("utf-16"), "UTF-8"),
        ('share = "a/b"\n' + BROKER, "share"),
        ('metrics = "localhost"\n' + BROKER, "HOST:PORT"),
        ("workers = 2\n[http]", "need a broker"),
        ('[wyoming]\nstt = "http://whisper:10300"', "tcp://HOST:PORT"),
        ('[wyoming]\nlisten = "0.0.0.0:10300"', "own address"),
        ("[wyoming]\nfalse_accept_rate = 5", "wyoming.false_accept_rate"),
        ('[broker]\nurl = "localhost:1883"', "mqtt://HOST:PORT"),
        ('[broker]\nurl = "mqtt://me:secret@localhost"', "STREAMER_BROKER_PASSWORD"),
        (BROKER + 'ca_file = "authority.crt"', "mqtts://"),
        (BROKER + '[[topics]]\naudio = "pbx/{claim}/audio"\nencoding = "pcmu"', "needs {call}"),
        (BROKER + '[[topics]]\naudio = "pbx/{caller}/{call}"\nencoding = "pcmu"', "level {caller}"),
        (BROKER + '[[topics]]\naudio = "pbx/{call}"\nencoding = "pcmu"', "exactly one"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    with pytest.raises(StreamerError) as raised:
        load(tmp_path, content)
    assert cause in str(raised.value)


def test_the_containers_settings_load():
    settings = load_settings(Path(__file__).parents[2] / "deploy" / "home.toml", {})
    assert (settings.wyoming.address.port, settings.http.address.port) == (10350, 8080)
