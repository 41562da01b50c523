"""The daemon's settings: a TOML file, with the command line laid over it. An unknown key is an error."""

import json
import os
import re
import socket
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from streamer.errors import StreamerError
from streamer.transports.addresses import Address
from streamer.transports.messages import Encoding, L16PayloadType, SampleRate, Text, Watchlists, check_l16_payload_type
from streamer.transports.mqtt.broker import Broker
from streamer.transports.mqtt.patterns import TopicPattern

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=7 * 24 * 3600)]
_MAX_FILE_BYTES = 1 << 20
_THIS_MACHINE = {"localhost", "127.0.0.1", "0.0.0.0"}
_PUBLIC_URL = r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[\w.~/-]*)?"
_WEBHOOK_URL = r"https?://([\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[\da-fA-F:]+\])(:\d{1,5})?([/?][!-~]*)?"


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class CallSettings(Section, frozen=True):
    """What the hub allows, whatever the transport."""

    max_calls: Count = 500
    idle_seconds: Seconds = 10
    max_seconds: Seconds = 4 * 3600
    drain_seconds: Annotated[float, msgspec.Meta(ge=0, le=24 * 3600)] = 20
    max_attempts: Annotated[int, msgspec.Meta(ge=0)] = 5
    lock_seconds: Seconds = 900
    allow_enrollment: bool = False
    min_enrollment_seconds: Annotated[float, msgspec.Meta(ge=3, le=60)] = 5
    keep_ended_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 300
    learn_from_accepts: bool = False
    watchlist: Watchlists | None = None

    @property
    def keeps_speech(self) -> bool:
        return self.allow_enrollment or self.learn_from_accepts


class TopicSettings(Section, frozen=True):
    """Calls on a site's own topics, which have no `start` message."""

    audio: str
    encoding: Encoding
    end: str | None = None
    sample_rate: SampleRate = 8000
    l16_payload_type: L16PayloadType | None = None
    group: Text | None = None
    watchlist: Watchlists | None = None
    allow_unenrolled: bool = False

    def __post_init__(self) -> None:
        check_l16_payload_type(self.l16_payload_type)
        fields = TopicPattern(self.audio).fields
        if ("claim" in fields) + ("group" in fields) + (self.group is not None) != 1:
            raise StreamerError(f"The topic {self.audio} needs exactly one of {{claim}}, {{group}} and the key group.")
        if self.end is not None:
            TopicPattern(self.end)


class SatelliteSettings(Section, frozen=True):
    """Choosing a playlist is not opening a door, so a home has a rate of its own: the share of guests who are named."""

    group: Text = "household"
    false_accept_rate: Annotated[float, msgspec.Meta(gt=0, le=0.2)] = 0.05


class HermesSettings(SatelliteSettings, frozen=True):
    sites: tuple[str, ...] | None = None


class WyomingSettings(SatelliteSettings, frozen=True):
    listen: str = "127.0.0.1:10350"
    stt: str = "tcp://127.0.0.1:10300"
    tag: bool = False
    sensor: bool = True
    sensor_prefix: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+(/[\w-]+)*\Z", max_length=256)] = "homeassistant"
    discovery: bool = False
    max_delay_seconds: Annotated[float, msgspec.Meta(gt=0, le=60)] = 0.05

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(tcp://)?([\w-]{1,63}(\.[\w-]{1,63})*|\[[\da-fA-F:]+\]):\d+/?", self.stt, re.ASCII):
            raise StreamerError(f"wyoming.stt is {self.stt!r}. Write tcp://HOST:PORT, such as tcp://127.0.0.1:10300.")
        own, stt = self.address, self.stt_address
        if own.port == stt.port and (own.host == stt.host or {own.host, stt.host} <= _THIS_MACHINE):
            raise StreamerError("wyoming.stt is streamer's own address. Give that of the real speech-to-text service.")

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)

    @property
    def stt_address(self) -> Address:
        return Address.parse(self.stt.removeprefix("tcp://").removesuffix("/"))


class HouseholdSettings(Section, frozen=True):
    keep_unnamed_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0


class HttpSettings(Section, frozen=True):
    listen: str = "127.0.0.1:8080"
    public_url: str | None = None
    hosts: tuple[str, ...] = ()
    token_file: str | None = None
    gateway_token_file: str | None = None
    twilio_token_file: str | None = None
    max_upload_mb: Annotated[float, msgspec.Meta(gt=0, le=1000)] = 32
    max_upload_seconds: Seconds = 600

    def __post_init__(self) -> None:
        Address.parse(self.listen)
        if self.public_url is not None and not re.fullmatch(_PUBLIC_URL, self.public_url, re.ASCII):
            raise StreamerError("The public URL is not valid. Write https://HOST, with any port and path.")
        for host in self.hosts:
            if not re.fullmatch(r"[\w.-]+", host, re.ASCII):
                raise StreamerError(f"http.hosts holds {host!r}. Write host names alone, such as voice.example.org.")

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)


class WebhookSettings(Section, frozen=True):
    url: str
    secret_file: str | None = None
    ca_file: str | None = None
    max_waiting: Count = 100_000

    def __post_init__(self) -> None:
        if not re.fullmatch(_WEBHOOK_URL, self.url, re.ASCII):
            raise StreamerError(
                "The webhook's URL is not valid. Write https://HOST/PATH, with any port and query, but no password."
            )


class Settings(Section, frozen=True):
    store: str | None = None
    model: str | None = None
    embedder: str | None = None
    false_accept_rate: float = 0.01
    allow_replays: bool = False
    worker: str | None = None
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] = 1
    share: str | None = None
    metrics: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    broker: Broker | None = None
    http: HttpSettings | None = None
    calls: CallSettings = CallSettings()
    topics: tuple[TopicSettings, ...] = ()
    hermes: HermesSettings | None = None
    wyoming: WyomingSettings | None = None
    household: HouseholdSettings = HouseholdSettings()
    webhook: WebhookSettings | None = None
    expire_days: Annotated[float, msgspec.Meta(gt=0, le=36_500)] | None = None

    def __post_init__(self) -> None:
        if self.broker is None and self.http is None and self.wyoming is None:
            raise StreamerError("There is nothing to serve. Give --broker mqtt://localhost:1883, --http or --wyoming.")
        if self.broker is None and (self.share or self.workers > 1 or self.topics or self.hermes):
            raise StreamerError("share, workers, topics and hermes need a broker. Give --broker.")
        for key, name in (("worker", self.worker), ("share", self.share)):
            if name is not None and not re.fullmatch(r"[\w.:-]{1,100}", name, re.ASCII):
                raise StreamerError(f"{key} is {name!r}. Use up to 100 letters, digits and . _ : -")
        if self.metrics is not None:
            Address.parse(self.metrics)

    @property
    def worker_name(self) -> str:
        return self.worker or f"{socket.gethostname()}-{os.getpid()}"

    @property
    def satellites(self) -> list[SatelliteSettings]:
        return [section for section in (self.hermes, self.wyoming) if section is not None]

    def describe(self) -> str:
        """As JSON, without the password that a store's URL may hold, or the query of the webhook's."""
        store = self.store and re.sub(r"(?<=://).*@|\?.*password.*", "", self.store)
        webhook = self.webhook and msgspec.structs.replace(self.webhook, url=self.webhook.url.partition("?")[0])
        return json.dumps(msgspec.to_builtins(msgspec.structs.replace(self, store=store, webhook=webhook)), indent=2)


def load_settings(path: Path | None, options: Mapping[str, Any]) -> Settings:
    """`options` has dotted keys such as "broker.url"; one that is None was not given."""
    values = _read(path) if path else {}
    for key, value in options.items():
        section, _, name = key.rpartition(".")
        if value is not None and isinstance(table := values.setdefault(section, {}) if section else values, dict):
            table[name] = value
    try:
        return msgspec.convert(values, Settings)
    except msgspec.ValidationError as error:
        problem = str(error).replace("Object contains unknown field", "Unknown key").replace("`$.", "`")
        problem = problem.replace("Object missing required field", "Missing key")
        raise StreamerError(f"The settings{f' in {path}' if path else ''} are not valid. {problem}.") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
        if len(text) > _MAX_FILE_BYTES:
            raise StreamerError(f"{path} is over 1 MB, too large for a settings file.")
        return tomllib.loads(text)
    except OSError as error:
        raise StreamerError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise StreamerError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise StreamerError(f"{path} is not valid TOML: {error}.") from None
