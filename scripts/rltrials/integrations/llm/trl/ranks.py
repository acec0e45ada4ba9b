"""How a job talks to the processes that accelerate has launched for it.

Each rank connects to a socket in a private folder. After each cycle it reports a row, and waits.
The job gives all ranks the same instructions, so they need not agree among themselves.
"""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from rltrials.api.component import Site
from rltrials.errors import UserError, describe_exit
from rltrials.integrations.command.process import Process, running
from rltrials.integrations.dataset.factory import Dataset
from rltrials.integrations.llm.trl import launch
from rltrials.integrations.llm.trl.settings import TRLSettings

POLL_SECONDS = 0.5
GRACE_SECONDS = 15
"""What the ranks get to end in by themselves."""


@dataclass(frozen=True)
class Assignment:
    """The first message to each rank."""

    settings: TRLSettings
    environment: Dataset
    site: Site
    seed: int
    budget: int
    output: Path
    warm_start: Path | None
    resume: Path | None
    deterministic: bool


class RanksEnded(UserError):
    """They gave no reason, as when they are killed."""


class Ranks:
    def __init__(self, process: Process) -> None:
        self._process = process
        self.connections: list[Connection] = []

    def ask(self, instruction: Any) -> Any:
        """The first rank's reply, once all have replied. A fault in any rank is raised here."""
        self.tell(instruction)
        replies: dict[Connection, Any] = {}
        while waiting := [each for each in self.connections if each not in replies]:
            for connection in self.readable(waiting):
                try:
                    replies[connection] = reply = connection.recv()
                except (EOFError, ConnectionError):
                    raise self._ended(self._process.wait(GRACE_SECONDS)) from None
                if isinstance(reply, Exception):
                    raise reply
        return next((reply for reply in replies.values() if reply is not None), None)

    def tell(self, instruction: Any) -> None:
        for connection in self.connections:
            with suppress(ConnectionError):  # Reading from it will tell why.
                connection.send(instruction)

    def readable(self, sockets: list[Any]) -> list[Any]:
        while not (ready := wait(sockets, POLL_SECONDS)):
            if (status := self._process.wait(0)) is not None:
                raise self._ended(status)
        return ready

    def end(self) -> None:
        self.tell(("stop", None))
        self._process.wait(GRACE_SECONDS)

    @staticmethod
    def _ended(status: int | None) -> RanksEnded:
        how = "lost a process" if status is None else describe_exit(status)
        return RanksEnded(
            f"accelerate {how} before training had ended. Its output is in the log. If a process "
            "was killed for lack of memory, raise resources.train.mem_mb."
        )


@contextmanager
def launched(settings: TRLSettings, site: Site, folder: Path) -> Iterator[Ranks]:
    """No process is left when the block has ended, or when the job has died."""
    with ExitStack() as stack:
        # Not in the run's folder, since the path of a socket must be short.
        address = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "ranks"))
        server = stack.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(address)
        server.listen(settings.processes)
        connections = stack.enter_context(ExitStack())
        words = launch.command(settings, folder, address, str(settings.plan_folder))
        variables = launch.variables(settings, site)
        ranks = Ranks(stack.enter_context(running(words, Path.cwd(), variables)))
        while len(ranks.connections) < settings.processes:
            ranks.readable([server])
            connection = Connection(server.accept()[0].detach())
            ranks.connections.append(connections.enter_context(connection))
        yield ranks
