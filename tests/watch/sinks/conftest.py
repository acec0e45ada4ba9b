"""Loopback servers for alerts, and readers of the trackers' real files."""

import email.policy
import json
import socket
import socketserver
import struct
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler

import pytest


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.broken:
            self.server.messages.append((message["title"], message["message"]))
        self.send_response(500 if self.server.broken else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for command in self.rfile:
            if command.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                raw = b"".join(iter(self.rfile.readline, b".\r\n"))
                mail = email.message_from_bytes(raw, policy=email.policy.default)
                text = mail.get_body(["plain"]).get_content().replace("\r\n", "\n").strip()
                self.server.messages.append((mail["Subject"], text))
            self.wfile.write(
                b"221 bye\r\n" if command.upper().startswith(b"QUIT") else b"250 ok\r\n"
            )


def serve(handler, url):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        server.messages, server.broken = [], False
        server.url = url.format(server.server_address[1])
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hook():
    yield from serve(Hook, "json://127.0.0.1:{}/hunter2-hook")


@pytest.fixture
def mail():
    yield from serve(Mail, "mailto://127.0.0.1:{}?from=lab@example.org&to=hunter2@example.org")


@pytest.fixture
def closed_port():
    """Held by the test, so that it refuses and is no one else's."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def silent_port():
    """Takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        yield held.getsockname()[1]


@pytest.fixture(autouse=True)
def wandb_stays_here(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb-home"))


@pytest.fixture
def read_tensorboard():
    """A run's values by tag, as (step, value) in the order written. Nothing is purged."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    def read(folder):
        series = defaultdict(list)
        for file in sorted(folder.glob("*tfevents*")):
            for event in LegacyEventFileLoader(str(file)).Load():
                for value in event.summary.value:
                    series[value.tag].append(
                        (event.step, getattr(value, value.WhichOneof("value")))
                    )
        return series

    return read


def transaction_log(file):
    """The records of a `.wandb` file: LevelDB's log format, after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) < 7:
            at += left
        size, kind = struct.unpack_from("<HB", data, at + 4)
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):  # A whole record, or the last piece of one.
            yield Record.FromString(record)
            record = b""


@pytest.fixture
def read_wandb():
    """The run records, history rows and artifacts of one arm, over all of its offline parts."""

    def read(study, arm):
        runs, rows, artifacts = [], [], []
        files = study.glob("wandb/offline-run-*/*.wandb")
        for file in sorted(files, key=lambda file: file.stat().st_mtime_ns):
            records = defaultdict(list)
            for record in transaction_log(file):
                kind = record.WhichOneof("record_type")
                records[kind].append(getattr(record, kind))
            if records["run"][0].job_type == arm:
                runs.append(records["run"][0])
                artifacts += records["artifact"]
                rows += [
                    {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in row.item}
                    for row in records["history"]
                ]
        return runs, rows, artifacts

    return read
