"""When, from which code and on what machine something is done.

That includes the vector instructions of the numerical libraries, as wider ones round differently.
"""

import os
import platform
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rltrials.errors import UserError

# Each library reads its variable once, when it is loaded.
_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
_NUMPY = "NPY_DISABLE_CPU_FEATURES"


def instruction_set() -> str:
    """Of this process: `avx512`, `avx2`, `avx`, or else the architecture."""
    if _held():
        return "avx2"
    names = {"avx512f": "avx512", "avx2": "avx2", "avx": "avx"}
    flags = _flags()
    return next((name for flag, name in names.items() if flag in flags), platform.machine())


def hold_children(setting: str) -> None:
    """Hold the processes that this one starts to a plan's `instruction_set`."""
    if setting == "native":
        return
    if "avx2" not in _flags():
        raise UserError(
            "instruction_set is avx2, which needs Linux and a processor with AVX2. Run elsewhere, "
            "or give `--config instruction_set=native`."
        )
    import numpy as np

    known = np.show_config(mode="dicts")["SIMD Extensions"]
    features = [*known.get("found", ()), *known.get("not found", ())]
    wider = [name for name in features if "512" in name or name == "X86_V4"]
    os.environ.update(_AVX2 | {_NUMPY: " ".join(wider)})


def hold_process(setting: str) -> None:
    """The same for this process. It starts again if need be, as NumPy is loaded by now."""
    if setting != "native":
        held = _held()
        hold_children(setting)
        if not held:
            sys.stdout.flush()
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _held() -> bool:
    return _NUMPY in os.environ and all(os.environ.get(k) == v for k, v in _AVX2.items())


def _flags() -> list[str]:
    return _cpuinfo("flags").split()


def _cpuinfo(field: str) -> str:
    file = Path("/proc/cpuinfo")
    found = file.exists() and re.search(rf"{field}\s*: (.+)", file.read_text())
    return found[1] if found else ""


def utc_now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def command_output(*command: str) -> str | None:
    """What a program prints, or None where it is absent, fails or hangs."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()


def git_state(folder: Path) -> dict[str, Any]:
    """`commit` and `dirty` of the checkout that holds a folder. Both are None outside one."""
    git = ("git", "--no-optional-locks", "-C", str(folder))
    commit = command_output(*git, "rev-parse", "HEAD")
    changes = command_output(*git, "status", "--porcelain") if commit else None
    return {"commit": commit, "dirty": None if changes is None else bool(changes)}


def processor() -> str:
    return _cpuinfo("model name") or platform.processor() or platform.machine()
