"""Loads an export's model and statistics. The library's own `load` would run their pickles.

The model is built anew from its settings, and takes only numbers and text from the files.
"""

import base64
import inspect
import io
import json
import pickle
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rltrials.errors import UserError
from rltrials.integrations.sb3 import model
from rltrials.integrations.sb3.settings import SB3Settings

_NUMPY = r"numpy(\._?core\.(multiarray|numeric))?:(_reconstruct|_frombuffer|scalar|ndarray|dtype)"


def load_model(settings: SB3Settings, file: Path, envs: VecEnv) -> Any:
    with warnings.catch_warnings(action="ignore"):  # They are about training.
        built = model.build_small(settings, envs)
    with zipfile.ZipFile(file) as archive:
        saved = json.loads(archive.read("data"), object_hook=_deserialized)
    _copy(saved | {"n_envs": envs.num_envs}, vars(built))
    model.load_networks(built, file)
    return built


def load_normalization(file: Path, envs: VecEnv) -> VecNormalize:
    saved = _Reader(io.BytesIO(file.read_bytes())).load()
    if "norm_obs" not in (state := getattr(saved, "state", {})):
        raise UserError(f"{file} holds no statistics of VecNormalize. Export the policy again.")
    built = VecNormalize(envs, norm_obs=state["norm_obs"], norm_obs_keys=state["norm_obs_keys"])
    return _copy(saved, built)


class _Inert:
    """Stands for any class, function or object in a pickle. It only keeps what it is given."""

    state: Any = {}  # noqa: RUF012 (replaced, and never changed)

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return super().__new__(cls)

    def __setstate__(self, state: Any) -> None:
        self.state = state if isinstance(state, dict) else {}

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert()

    __setitem__ = append = extend = __call__


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if re.fullmatch(_NUMPY, f"{module}:{name}"):
            return super().find_class(module, name)
        return _STAND_INS.get(f"{module}:{name}", _Inert)


def _from_jax(make: Any, arguments: Any, state: Any, _: Any) -> Any:
    (array := make(*arguments)).__setstate__(state)
    return array


_STAND_INS: dict[str, Any] = {
    "collections:OrderedDict": dict,
    "jax._src.array:_reconstruct_array": _from_jax,
    # The library pickles any network of a subclass that is not among those that it declares.
    "torch.storage:_load_from_bytes": lambda it: torch.load(
        io.BytesIO(it), "cpu", weights_only=True
    ),
    "torch._utils:_rebuild_tensor_v2": lambda *layout: torch._utils._rebuild_tensor(*layout[:4]),
    "torch._utils:_rebuild_parameter": lambda tensor, *_: tensor,
}


def _deserialized(entry: dict[str, Any]) -> Any:
    if ":serialized:" not in entry:
        return entry
    return _Reader(io.BytesIO(base64.b64decode(entry[":serialized:"]))).load()


def _copy(saved: Any, own: Any) -> Any:
    """`own`, with the numbers and text that `saved` has in the same places."""
    if isinstance(saved, _Inert):
        if saved.state and hasattr(own, "__dict__") and not inspect.isclass(own):
            _copy(saved.state, vars(own))
    elif isinstance(saved, dict) and isinstance(own, dict):
        own.update({key: _copy(item, own.get(key)) for key, item in saved.items()})
    elif _is_plain(saved) and not callable(own):
        return saved
    elif isinstance(saved, list | tuple) and isinstance(own, list | tuple):
        for pair in zip(saved, own, strict=False):
            _copy(*pair)
    return own


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | np.ndarray | np.generic | torch.Tensor | None)
