"""A plan that is a dict gets a file, since jobs, registrations and every command read one."""

import inspect
import re
import sys
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rltrials.api.settings.base import digest, validate
from rltrials.errors import UserError
from rltrials.plan.model import Plan
from rltrials.storage.files import write_text
from rltrials.storage.secrets import without_secrets


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Without quotes, text such as `1e-3` would be read as a number."""
        bare = re.fullmatch(r"[A-Za-z][\w./-]*", data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if bare else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def write_plan(settings: dict[str, Any]) -> Path:
    """In the working folder, where the plan's own files and modules are then looked for."""
    try:
        study = validate(Plan, settings).study
    except UserError as error:
        faults = without_secrets(str(error), settings=settings)
        raise UserError(f"The plan is not valid:\n{faults}") from None
    path = Path(f"{study}.plan.yaml")
    text = _signed(yaml.dump(settings, None, _Dumper, sort_keys=False, allow_unicode=True))
    before = path.read_text(encoding="utf-8", errors="replace") if path.exists() else None
    if before is not None and before != _signed(before.partition("\n")[2]):
        raise UserError(
            f"A plan that is a dict is saved as {path}, but that file was written or edited by "
            f"someone else. Run it with rltrials.run({str(path)!r}), or move it away."
        )
    if text != before:
        write_text(path, text)
    return path


def _signed(text: str) -> str:
    return f"# Written by rltrials.run from a dict ({digest(text)}).\n{text}"


def as_data(value: Any, key: str = "") -> Any:
    """What a plan's file can hold. A class or a function becomes `module:name`."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {as_data(k, key): as_data(v, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_data(item, key) for item in value]
    if inspect.isclass(value) or inspect.isfunction(value):
        return _importable(value.__module__, value.__qualname__, key)
    if isinstance(value, str) and value.startswith("__main__:"):
        return _importable("__main__", value.removeprefix("__main__:"), key)
    if isinstance(value, PathLike):
        return fspath(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise UserError(
        f"{key}: a plan holds numbers, text, lists, dicts, and classes or functions from a file, "
        f"but this is of the type {type(value).__name__}."
    )


def _importable(module: str, name: str, key: str) -> str:
    file = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__" or "<" in name or not file:
        short = name.rpartition(".")[2].strip("<>")
        raise UserError(
            f"{key}: {short} is defined in the notebook, the main script or a function, where the "
            "study's jobs cannot import it, nor a result record its code. Put it in a file in the "
            "working folder, as a cell that begins with `%%writefile mine.py` does, and give "
            f"'mine:{short}'."
        )
    return f"{module}:{name}"
