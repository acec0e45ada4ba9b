"""The example's OpenEnv server with one session, and faults that a reset's options ask for."""

import itertools
import os
import socket
import sys
import threading

import uvicorn
from openenv.core.env_server import create_fastapi_app
from pydantic import field_validator
from server import Guess, Guessing, Hint

RESETS = itertools.count()
ALREADY_FAILED = set()


class Checked(Guess):
    @field_validator("digit")
    @classmethod
    def is_offered(cls, digit):
        if digit > 7:
            raise ValueError("too high")
        return digit


class Faulty(Guessing):
    def reset(self, seed=None, fault=None, **options):
        self.fault = fault
        return super().reset(next(RESETS) if fault == "ignore_seed" else seed)

    def step(self, action, **options):
        if self.fault == "raise" or (self.fault == "raise_once" and self.is_first_fault()):
            raise RuntimeError("out of digits")
        if self.fault == "die":
            os._exit(1)
        if self.fault == "hang":
            threading.Event().wait()
        return super().step(action)

    def is_first_fault(self):
        first = self.guesses == 1 and not ALREADY_FAILED
        ALREADY_FAILED.update([True] * first)
        return first


def serve(listener):
    app = create_fastapi_app(Faulty, Checked, Hint, max_concurrent_envs=1)

    async def guarded(scope, receive, send):
        """Under /private, it takes a token."""
        if scope.get("path") == "/private/ws":
            if (b"authorization", b"Bearer open-sesame") not in scope["headers"]:
                return await send({"type": "websocket.close"})
            scope = scope | {"path": "/ws"}
        return await app(scope, receive, send)

    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if __name__ == "__main__":
    # Each line of input names a port, and starts a server as a child: imports take seconds.
    for line in sys.stdin:
        with socket.create_server(("127.0.0.1", int(line))) as listener:
            if not (child := os.fork()):
                serve(listener)
                os._exit(0)
            print(child, listener.getsockname()[1], flush=True)
