"""The optional packages behind well-known ids."""

import importlib
import importlib.util
import re

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rltrials.errors import require_extra


def register(id: str) -> None:
    """Import the package that registers an id, so that a plan need not name it."""
    if id in gymnasium.registry:
        return
    if re.match(r"minigrid[.:]|MiniGrid-|BabyAI-", id):
        require_extra("minigrid", id)
        importlib.import_module("minigrid")
    elif re.match(r"ale_py[.:]|ALE/|\w+NoFrameskip-v\d$", id):
        require_extra("atari", id, spared=["cv2"])
        _import_ale()
    elif ":" not in id and importlib.util.find_spec("ale_py"):  # Such as Pong-v4.
        _import_ale()


def require(id: str, spec: EnvSpec) -> None:
    """Gymnasium registers these whether or not their simulators are installed."""
    if found := re.match(r"gymnasium\.envs\.(mujoco|box2d)\b", str(spec.entry_point)):
        require_extra(found[1], id)


def _import_ale() -> None:
    ale_py = importlib.import_module("ale_py")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # Or each process prints a banner.
