"""An OpenAI-compatible server whose models add numbers, with the faults of real ones.

The model `upto-N` is right where the sum is at most N. `python adder.py PORT PIDS` serves alone.
"""

import json
import os
import random
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BROKEN_OFF = {
    "has no message": {"message": None},
    "gives no reason": {"message": {"content": ""}, "finish_reason": None},
    "runs short": {"message": {"content": ""}, "finish_reason": "insufficient_system_resource"},
}


class Adder(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.lock, self.keys, self.answered, self.requests = threading.Lock(), set(), [], []
        self.fault, self.after, self.overrides = None, 0, {}
        """`fault` strikes once `after` questions are answered. `overrides` replace a request's."""

    def handle_error(self, request, client_address):
        """A client that has timed out is gone."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"]))) | server.overrides
        server.keys.add(self.headers["Authorization"])
        fault, prompt = None, asked.get("prompt") or asked["messages"][-1]["content"]
        if numbers := [int(it) for it in re.findall(r"\d+", prompt)]:
            with server.lock:
                fault = server.fault if len(server.answered) >= server.after else None
                server.fault = None if fault == "hiccups" else server.fault
                server.answered += [] if fault else [(asked["model"], prompt)]
                server.requests.append(asked)
            if fault in ("dies", "hangs"):
                return time.sleep(0.6 if fault == "hangs" else 0)
            if fault == "is replaced":
                asked["model"] = "upto-1"
            elif fault and fault not in BROKEN_OFF:
                return self.reply(500, {"error": f"{self.headers['Authorization']} at {self.path}"})
        limit = re.fullmatch(r"upto-(\d+)", asked["model"])
        text = str(min(sum(numbers), int(limit[1]) if limit else 1000))
        if asked["temperature"] and asked["top_p"] > 0.01:
            draws = random.Random(asked["seed"])
            text = text if numbers and draws.random() < 0.5 else str(draws.random())
        choice = {"message": {"content": text}, "text": text, "finish_reason": "stop"}
        choice |= BROKEN_OFF.get(fault, {})
        usage = {"completion_tokens": min(len(text), asked["max_tokens"])}
        return self.reply(200, {"model": asked["model"], "choices": [choice], "usage": usage})

    def reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *args):
        pass


if __name__ == "__main__":
    with open(sys.argv[2], "a") as pids:  # noqa: PTH123
        print(os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"] or "none", file=pids)
    adder = Adder(int(sys.argv[1]))
    adder.overrides = json.loads(os.environ.get("ADDER_OVERRIDES", "{}"))
    adder.serve_forever()
