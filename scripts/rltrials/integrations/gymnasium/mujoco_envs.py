"""What Gymnasium's MuJoCo environments need to be saved exactly, and drawn without a screen."""

import copyreg
import os
import subprocess
import sys
from functools import cache
from typing import Any

from rltrials.api.checks.random_play import Env
from rltrials.errors import UserError

_DRAW_A_FRAME = (
    "import gymnasium; env = gymnasium.make('InvertedPendulum-v5', render_mode='rgb_array'); "
    "env.reset(); env.render(); env.close()"
)
_SECONDS_TO_DRAW = 120


def is_mujoco(env: Env) -> bool:
    module = sys.modules.get("gymnasium.envs.mujoco.mujoco_env")
    return module is not None and isinstance(env, module.MujocoEnv)


def pickle_whole(env: Env) -> None:
    """Have pickle keep its attributes, MjModel and MjData among them, and not its arguments."""
    if is_mujoco(env.unwrapped):
        copyreg.pickle(type(env.unwrapped), lambda it: (_from_attributes, (type(it), vars(it))))


def _from_attributes(kind: type[Env], attributes: dict[str, Any]) -> Env:
    """Checkpoints name this function."""
    env = kind.__new__(kind)
    vars(env).update(attributes)
    pickle_whole(env)
    return env


def prepare_rendering(env: Env) -> None:
    """Before the first frame is drawn."""
    if is_mujoco(env.unwrapped):
        if backend := _backend(os.environ.get("MUJOCO_GL")):
            os.environ["MUJOCO_GL"] = backend
        # The defaults take several times as long without a GPU, and a clip is too small for them.
        quality = env.unwrapped.model.vis.quality  # type: ignore[attr-defined]
        quality.shadowsize, quality.offsamples = min(quality.shadowsize, 1024), 0


def _backend(chosen: str | None) -> str | None:
    """One that works here, or None for MuJoCo's default."""
    headless = ["egl", "osmesa"] if sys.platform == "linux" else []
    for backend in [chosen] if chosen else [*headless, None]:
        if _draws(backend):
            return backend
    setting = f" with MUJOCO_GL={chosen}" if chosen else ""
    raise UserError(
        f"MuJoCo could not open OpenGL{setting} on the machine that ran the replay. Without a "
        "screen it needs EGL or OSMesa, such as Debian's packages libegl1 and libgl1-mesa-dri."
    )


@cache
def _draws(backend: str | None) -> bool:
    """In a process of its own, since a broken driver may crash or hang the one that loads it."""
    variables = os.environ | ({"MUJOCO_GL": backend} if backend else {})
    command = [sys.executable, "-P", "-c", _DRAW_A_FRAME]
    try:
        done = subprocess.run(command, env=variables, capture_output=True, timeout=_SECONDS_TO_DRAW)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0
