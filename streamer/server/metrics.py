"""Prometheus metrics. No label holds a name or a call id."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_LATEST

from streamer.transports.messages import CallResult, Event, Failure, Ready, Stored

CONTENT_TYPE: str = CONTENT_TYPE_LATEST


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._started = Counter("streamer_calls_started", "Calls taken", ["via"], registry=registry)
        self._results = Counter("streamer_results", "Results", ["verdict", "ended_by"], registry=registry)
        self._errors = Counter("streamer_errors", "Calls refused or failed", ["code"], registry=registry)
        self._enrollments = Counter("streamer_enrollments", "Speakers enrolled in calls", registry=registry)
        self._replays = Counter("streamer_replays", "Calls that repeated audio heard before", registry=registry)
        self._audio = Counter("streamer_audio_seconds", "Audio in the calls that gave a result", registry=registry)
        self.step_seconds = Histogram(
            "streamer_step_seconds",
            "Duration of a batched engine step",
            buckets=(0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.25, 1),
            registry=registry,
        )

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        Gauge(f"streamer_{name}", description, registry=self._registry).set_function(read)

    def counter(self, name: str, description: str, label: str) -> Counter:
        return Counter(f"streamer_{name}", description, [label], registry=self._registry)

    def count(self, event: Event, via: str) -> None:
        if isinstance(event, Ready):
            self._started.labels(via).inc()
        elif isinstance(event, CallResult):
            self._results.labels(event.verdict, event.ended_by).inc()
            self._audio.inc(event.seconds)
            self._replays.inc(event.reason == "replayed")
        elif isinstance(event, Failure):
            self._errors.labels(event.code).inc()
        elif isinstance(event, Stored):
            self._enrollments.inc()

    def render(self) -> bytes:
        """The page that Prometheus scrapes; its type is `CONTENT_TYPE`."""
        return generate_latest(self._registry)
