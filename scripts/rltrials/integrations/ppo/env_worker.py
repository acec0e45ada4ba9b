"""A shard of environments in a process of its own. Imports no torch.

A plain subprocess, since multiprocessing would import the parent's main module, and with it torch.
"""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rltrials.api.component import Site
from rltrials.api.environment import Environment
from rltrials.errors import UserError
from rltrials.integrations.ppo.env_shard import EnvShard

_SECONDS_TO_CLOSE = 5


class ShardWorker:
    """The parent's end: `send` a call to the shard, and later `receive` its results."""

    def __init__(
        self, environment: Environment, site: Site, seeds: Sequence[np.random.SeedSequence]
    ) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            )
        self._connection = Connection(ours.detach())
        self.send(environment, site, seeds)

    def send(self, *message: Any) -> None:
        try:
            self._connection.send_bytes(pickle.dumps(message))
        except ConnectionError:
            self.receive()  # Raises with the reason why the worker is gone.
            raise

    def receive(self) -> list[Any]:
        try:
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
            raise RuntimeError(f"An environment worker ended with status {status}.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._connection.close()
        try:
            self.process.wait(_SECONDS_TO_CLOSE)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self.process.communicate()


def _serve(connection: Connection) -> None:
    with closing(EnvShard(*connection.recv())) as shard:
        while True:
            try:
                request = connection.recv()
            except (EOFError, ConnectionError):
                return
            connection.send_bytes(pickle.dumps(shard.call(*request)))


def _die_with_parent() -> None:
    """The parent holds our standard input open, so this works even if an environment hangs."""
    os.read(0, 1)
    os._exit(1)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    try:
        _serve(connection)
    except UserError as error:
        connection.send(error)
    except BrokenPipeError:
        return  # The parent stopped for a reason of its own, and reports that.
    except Exception:  # noqa: BLE001 (the parent raises it; its own class may not unpickle)
        connection.send(RuntimeError(f"An environment worker failed:\n{traceback.format_exc()}"))


if __name__ == "__main__":
    _main()
