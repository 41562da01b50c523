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


def status(worker: str) -> str:
    return f"{WORKERS}{worker}/status"
