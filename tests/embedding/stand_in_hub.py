"""A hub on loopback that publishes a tiny model as campplus."""

import dataclasses
import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from huggingface_hub import constants

from streamer.embedding.download import PUBLISHED
from tests.embedding.tiny_model import write_tiny_model

PIN = PUBLISHED["campplus"]


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.path)
        self.send_response(hub.status if self.path == f"/{PIN.repository}/resolve/{PIN.revision}/{PIN.file}" else 404)
        self.send_header("X-Repo-Commit", PIN.revision)
        self.send_header("ETag", f'"{hashlib.sha256(hub.body).hexdigest()}"')
        self.send_header("Content-Length", str(len(hub.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@contextmanager
def stand_in_hub(folder, monkeypatch):
    """Set its `status` or `body` to make it fail. `requests` has the paths asked for. Files land in `models`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as hub:
        hub.file, hub.models = write_tiny_model(folder / "published.onnx"), folder / "models"
        hub.body, hub.status, hub.requests = hub.file.read_bytes(), 200, []
        monkeypatch.setitem(
            PUBLISHED, "campplus", dataclasses.replace(PIN, sha256=hashlib.sha256(hub.body).hexdigest())
        )
        url = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("STREAMER_MODELS", str(hub.models))
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
