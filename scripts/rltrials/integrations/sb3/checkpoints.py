"""All that a model's training depends on, saved and restored in place.

The library's `save` leaves out generators, environments and the ties between attributes, so the
attributes of the model, its replay buffer and its wrappers are pickled together instead. Three
kinds of thing are only referred to there: those objects themselves, tensors, which go through
torch so that they can change device, and the buffer's arrays, which are written without a copy.
"""

import io
import pickle
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

import cloudpickle
import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnvWrapper

from rltrials.integrations.sb3 import surroundings
from rltrials.integrations.sb3.vec_env import TrainingEnvs
from rltrials.storage.records import check_format

FORMAT = 1
STATE, TENSORS, REPLAY = "state.pkl", "tensors.pt", "replay_buffer.bin"


class ModelState:
    def __init__(self, model: Any, envs: TrainingEnvs, exclude: Collection[str]) -> None:
        """`model` must be new. `exclude` names attributes that are no part of its state."""
        self._model, self._envs = model, envs
        # A run with a longer budget may go on from this state.
        self._exclude = {"device", "class_attributes", "_total_timesteps", *exclude}
        self._buffer: Any = getattr(model, "replay_buffer", None)
        self._owners = {"model": model} | {
            f"wrapper{depth}": wrapper for depth, wrapper in enumerate(_wrappers(model.env))
        }
        self._arrays: dict[str, np.ndarray] = {}
        if self._buffer is not None:
            self._owners["replay_buffer"] = self._buffer
            self._arrays = dict(_arrays("array", vars(self._buffer), self._buffer.buffer_size))
        self._standing = self._owners | self._arrays | {"envs": envs, "logger": model.logger}
        # Each rollout begins by emptying it.
        if (rollouts := getattr(model, "rollout_buffer", None)) is not None:
            self._standing["rollout_buffer"] = rollouts

    def replay_bytes(self) -> int:
        return sum(rows.nbytes for rows in self._filled())

    def save(self, folder: Path) -> None:
        model = self._model
        # What a subclass keeps from the library's `save` may be an open file.
        unsaved = {
            key
            for key in model._excluded_save_params()
            if key in vars(model) and not self._can_pickle(vars(model)[key])
        }
        attributes = {
            name: {key: value for key, value in vars(owner).items() if key not in self._exclude}
            for name, owner in self._owners.items()
        }
        for key in unsaved:
            attributes["model"].pop(key, None)
        with (folder / STATE).open("wb") as file:
            pickle.dump({"format": FORMAT, "device": model.device.type}, file)
            pickler = _Pickler(file, self._standing)
            pickler.dump({"attributes": attributes, **surroundings.state(model, self._envs)})
        # Through memory, since torch's own writer turns a full disk into an obscure RuntimeError.
        torch.save(pickler.tensors, tensors := io.BytesIO())
        (folder / TENSORS).write_bytes(tensors.getbuffer())
        with (folder / REPLAY).open("wb") as file:
            for rows in self._filled():
                if rows.dtype.hasobject:
                    pickle.dump(rows, file)
                else:
                    file.write(rows.data)

    def restore(self, folder: Path) -> None:
        device = self._model.device
        with (folder / STATE).open("rb") as file:
            check_format(header := pickle.load(file), folder / STATE, FORMAT)
            moved = None if header["device"] == device.type else device
            tensors = torch.load(folder / TENSORS, moved, weights_only=False)
            unpickler = _Unpickler(file, self._standing | dict(enumerate(tensors)))
            state = unpickler.load()
        for value in unpickler.memo.copy().values() if moved else ():
            if isinstance(value, torch.optim.Optimizer):
                _count_on_host(value)
        for name, owner in self._owners.items():
            vars(owner).update(state["attributes"][name])
        with (folder / REPLAY).open("rb") as file:
            for rows in self._filled():
                if rows.dtype.hasobject:
                    rows[:] = pickle.load(file)
                else:
                    file.readinto(rows.data)
        surroundings.restore(self._model, self._envs, state)

    def _filled(self) -> list[np.ndarray]:
        """Views of the rows in use. With `optimize_memory_usage` they reach one past `pos`."""
        buffer = self._buffer
        return [rows if buffer.full else rows[: buffer.pos + 1] for rows in self._arrays.values()]

    def _can_pickle(self, value: Any) -> bool:
        try:
            _Pickler(io.BytesIO(), self._standing).dump(value)
        except (pickle.PicklingError, TypeError, RuntimeError):
            return False
        return True


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: IO[bytes], standing: dict[str, Any]) -> None:
        super().__init__(file, protocol=5)
        self._references: dict[int, str | int] = {id(it): name for name, it in standing.items()}
        self.tensors: list[torch.Tensor] = []

    def persistent_id(self, value: Any) -> str | int | None:
        if isinstance(value, torch.Tensor) and id(value) not in self._references:
            self._references[id(value)] = len(self.tensors)
            self.tensors.append(value)
        return self._references.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], referred_to: dict[Any, Any]) -> None:
        super().__init__(file)
        self._referred_to = referred_to

    def persistent_load(self, reference: str | int) -> Any:
        return self._referred_to[reference]


def _count_on_host(optimizer: torch.optim.Optimizer) -> None:
    """As torch does, since on a device each weight's count of steps would cost a wait to read."""
    for group in optimizer.param_groups:
        if not (group.get("fused") or group.get("capturable")):
            for own in (optimizer.state.get(weight, {}) for weight in group["params"]):
                if torch.is_tensor(own.get("step")):
                    own["step"] = own["step"].cpu()


def _wrappers(envs: Any) -> Iterator[VecEnvWrapper]:
    while isinstance(envs, VecEnvWrapper):
        yield envs
        envs = envs.venv


def _arrays(name: str, value: Any, rows: int) -> Iterator[tuple[str, np.ndarray]]:
    """Those with a row for each step that a buffer can hold."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _arrays(f"{name}.{key}", item, rows)
    elif isinstance(value, np.ndarray) and value.ndim > 1 and len(value) == rows:
        yield name, value
