"""Brokers that refuse messages and subscriptions."""

import socket
import socketserver
import threading
from contextlib import suppress

from streamer.demo import clip_path
from tests.server.rig import pcm, wait_until

SUBACK, QUOTA_EXCEEDED = 0x90, 0x97


def packets(connection):
    """The fixed header and the body of each MQTT packet."""
    with suppress(OSError, IndexError), connection.makefile("rb") as stream:
        while header := stream.read(2):
            while header[-1] & 0x80:
                header += bytes([stream.read(1)[0]])
            yield header, stream.read(sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:])))


class Limits(socketserver.ThreadingTCPServer):
    """Stands before Mosquitto, which has no limit on subscriptions. It notes how many filters each SUBSCRIBE holds."""

    daemon_threads = True

    def __init__(self, broker, most):
        super().__init__(("127.0.0.1", 0), None)
        self.url, self.sizes = f"mqtt://127.0.0.1:{self.server_address[1]}", []
        self._port, self._most = broker.port, most
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self._port)) as broker, suppress(OSError):
            threading.Thread(target=self._answer, args=[broker, client], daemon=True).start()
            for header, body in packets(client):
                broker.sendall(header + body)

    def _answer(self, broker, client):
        with suppress(OSError):
            for header, body in packets(broker):
                if header[0] == SUBACK:
                    self.sizes.append(len(body) - 3)
                    if sum(self.sizes) > self._most:
                        body = body[:-1] + bytes([QUOTA_EXCEEDED])
                client.sendall(header + body)

    def stop(self):
        self.shutdown()
        self.server_close()


def test_a_message_that_the_broker_refuses_is_reported(rig):
    (acl := rig.folder / "acl").write_text(
        "topic streamer/workers/#\ntopic streamer/calls/#\nuser guest\ntopic read #\n"
    )
    broker = rig.broker(f"allow_anonymous true\nacl_file {acl}")
    daemon = rig.daemon(broker)
    call_id = rig.peer(broker).start()
    daemon.wait_for_log(
        f"The broker refused a message on streamer/results/{call_id}/ready: not authorized, so check its ACL."
    )
    assert daemon.err.count("refused") == 1

    guest = broker.url.replace("//", "//guest@")
    send = rig.run("send", clip_path("alice", "call"), "--claim", "alice", "--call-id", "c", "--broker", guest)
    wait_until(lambda: "refused a message on streamer/calls/c/start: not authorized" in send.err, "the warning")


def test_a_result_beyond_the_brokers_size_limit_does_not_cost_the_connection(rig):
    broker = rig.broker("allow_anonymous true\nmax_packet_size 300")
    daemon, peer = rig.daemon(broker), rig.peer(broker)
    peer.say(call_id := peer.open(), "end")
    daemon.wait_for_log(
        f"The broker refused a message on streamer/results/{call_id}/result: it is larger than the broker's limit."
    )
    peer.open()
    assert not daemon.logs("broker lost")


def test_no_subscribe_holds_more_than_eight_filters(rig):
    limits = rig.keep(Limits(rig.broker(), most=50))
    rig.daemon(limits, settings='[hermes]\ngroup = "household"')
    assert limits.sizes == [8, 3]


def test_a_worker_that_is_refused_one_of_its_own_subscriptions_stops(rig):
    daemon = rig.daemon(rig.keep(Limits(rig.broker(), most=8)), settings='[hermes]\ngroup = "household"', wait=False)
    assert daemon.status() == 2
    assert "refused a subscription to hermes/dialogueManager/sessionEnded: a quota is exceeded" in daemon.err
    assert not daemon.logs("online")


def test_a_call_beyond_the_brokers_subscriptions_fails_alone(rig):
    broker = rig.broker()
    rig.daemon(rig.keep(Limits(broker, most=8)), "--share", "site")
    peer = rig.peer(broker)
    first = peer.open(claim="alice")
    assert peer.outcome(peer.start(claim="bob"))["code"] == "broker_refused"
    assert peer.finish(first, pcm("alice"))["verdict"] == "accept"
