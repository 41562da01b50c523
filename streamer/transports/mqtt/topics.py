"""The names of the topics."""

CALLS = "streamer/calls/"
RESULTS = "streamer/results/"
WORKERS = "streamer/workers/"
ANY = "+"

ONLINE, OFFLINE = b"online", b"offline"


def call(call_id: str, action: str) -> str:
    return f"{CALLS}{call_id}/{action}"


def result(call_id: str, kind: str) -> str:
    return f"{RESULTS}{call_id}/{kind}"


def household(household_id: str, kind: str) -> str:
    return f"streamer/households/{household_id}/{kind}"


def share(name: str, worker: str | None = None) -> str:
    """To one worker of the share, or to all."""
    return f"streamer/shares/{name}/{'all' if worker is None else f'to/{worker}'}"


def status(worker: str) -> str:
    return f"{WORKERS}{worker}/status"
