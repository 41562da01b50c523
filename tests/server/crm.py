"""A receiver of webhooks, which checks each as a site's would."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.server.rig import PATIENCE, wait_until

SECRET = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cyBhbG9uZSEh"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        crm, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        message = Webhook(SECRET).verify(body, dict(self.headers)) | {"id": self.headers["webhook-id"]}
        crm.tried.append(message | {"path": self.path})
        crm.answering.wait(PATIENCE)
        if (status := crm.status(message)) == 204:
            crm.taken.append(message)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass


class Crm(ThreadingHTTPServer):
    """`status` says how a message is answered. While `answering` is clear, none is."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.tried, self.taken = f"http://127.0.0.1:{self.server_address[1]}/voice?site=1", [], []
        self.status, self.answering = lambda message: 204, threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def about(self, call_id):
        return [message for message in self.taken if message["data"]["call_id"] == call_id]

    def wait(self, call_id, kind):
        found = wait_until(lambda: [one for one in self.about(call_id) if one["type"] == kind], f"the webhook {kind}")
        return found[0]["data"]

    def stop(self):
        self.answering.set()
        self.shutdown()
        self.server_close()
