"""Training environments that one process steps in turn: ours, or a worker. Imports no torch."""

import copy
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
from functools import partial
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from rltrials.api.component import Site
from rltrials.api.environment import Environment, training_seed
from rltrials.errors import UserError, explain
from rltrials.integrations.control.generators import GlobalGenerators, may_draw_globally
from rltrials.storage.runs import LiveState

Scores = dict[str, float | None]

_SECONDS_TO_CLOSE = 5


class EpisodeEnd(NamedTuple):
    observation: Any
    truncated: bool
    """By a time limit, so the value of the last observation still counts."""
    scores: Scores


TrainingStep = tuple[Any, float, dict[str, Any], EpisodeEnd | None]
"""The observation, reward, info and any ending. After one, it observes the next episode."""


class AutoResetEnv:
    """One environment that plays episode after episode, from its own stream of seeds."""

    def __init__(
        self, env: gymnasium.Env[Any, Any], seed: np.random.SeedSequence, with_info: bool
    ) -> None:
        self.env = env
        self._seeds = np.random.default_rng(seed)
        self._return, self._length = 0.0, 0
        self._with_info = with_info

    def reset(self) -> Any:
        self._return, self._length = 0.0, 0
        return self.env.reset(seed=training_seed(self._seeds))[0]

    def step(self, action: Any) -> TrainingStep:
        observation, reward, terminated, truncated, info = self.env.step(action)
        kept = copy.deepcopy(dict(getattr(self.env, "own_info", info))) if self._with_info else {}
        reward = float(reward)
        self._return += reward
        self._length += 1
        if not (terminated or truncated):
            return observation, reward, kept, None
        # Where training wrappers change rewards or endings, the metrics hold the true totals.
        scores = {"return": self._return, "length": self._length, **info["metrics"]}
        ending = EpisodeEnd(copy.deepcopy(observation), not terminated, scores)
        return AutoResetEnv.reset(self), reward, kept, ending

    def live_state(self, with_screen: bool) -> LiveState | UserError | None:
        """A fault is returned, since one that is raised ends a worker, and the run with it."""
        try:
            read = getattr(self.env, "live_state", None)
            return read(with_screen) if callable(read) else None
        except Exception as error:  # noqa: BLE001
            return UserError(explain(error))

    def state(self) -> dict[str, Any]:
        return {
            "seeds": self._seeds.bit_generator.state,
            "return": self._return,
            "length": self._length,
            "env": self.env.state_dict() if hasattr(self.env, "state_dict") else None,
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Whether its episode goes on."""
        self._seeds.bit_generator.state = state["seeds"]
        self._return, self._length = state["return"], state["length"]
        if state["env"] is not None:
            self.env.load_state_dict(state["env"])  # type: ignore[attr-defined]
        return state["env"] is not None


class IsolatedEnv(AutoResetEnv):
    """One whose draws from global generators depend on its seed alone."""

    def __init__(
        self, env: gymnasium.Env[Any, Any], seed: np.random.SeedSequence, with_info: bool
    ) -> None:
        super().__init__(env, seed, with_info)
        self._generators = GlobalGenerators(seed)

    def reset(self) -> Any:
        return self._generators.call(super().reset)

    def step(self, action: Any) -> TrainingStep:
        return self._generators.call(super().step, action)

    def state(self) -> dict[str, Any]:
        return super().state() | {"generators": self._generators.state()}

    def restore(self, state: dict[str, Any]) -> bool:
        goes_on = super().restore(state)
        if "generators" in state:
            self._generators.restore(state["generators"])
        return goes_on


class EnvShard:
    """Answers each request with one result for each of its environments."""

    def __init__(
        self,
        environment: Environment,
        site: Site,
        seeds: Sequence[np.random.SeedSequence],
        with_info: bool = False,
        isolated: bool = False,
    ) -> None:
        self.envs: list[AutoResetEnv] = []
        for seed in seeds:
            make = partial(environment.make, site)
            env = GlobalGenerators(seed).call(make) if isolated else make()
            if isolated and may_draw_globally(environment, env):
                self.envs.append(IsolatedEnv(env, seed, with_info))
            else:
                self.envs.append(AutoResetEnv(env, seed, with_info))

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        pairs = zip(self.envs, arguments, strict=True)
        return [getattr(env, method)(*given) for env, given in pairs]

    def close(self) -> None:
        for wrapper in self.envs:
            wrapper.env.close()


class ShardWorker:
    """An `EnvShard` in another process: `send` it a call, and later `receive` the results.

    A plain subprocess, since multiprocessing would import our main module, and with it torch.
    """

    context = "contextlib:nullcontext"
    """What a worker runs within, so that it loads the same pickles as its parent."""

    def __init__(self, *arguments: Any) -> None:
        start = f"import {__name__} as shards; shards.work()"
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", start, str(theirs.fileno()), self.context],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            )
        self._connection = Connection(ours.detach())
        self.send(*arguments)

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


def work() -> None:
    """The whole life of a worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    try:
        with resolve_name(sys.argv[2])():
            _serve(connection)
    except UserError as error:
        connection.send(error)
    except BrokenPipeError:
        return  # The parent stopped for a reason of its own, and reports that.
    except Exception:  # noqa: BLE001 (the parent raises it; its own class may not unpickle)
        connection.send(RuntimeError(f"An environment worker failed:\n{traceback.format_exc()}"))
