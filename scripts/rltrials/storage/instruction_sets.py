"""Which vector instructions the numerical libraries use. Wider ones round sums differently."""

import os
import platform
import re
import sys
from pathlib import Path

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
    cpuinfo = Path("/proc/cpuinfo")
    flags = cpuinfo.exists() and re.search(r"flags\s*: (.+)", cpuinfo.read_text())
    return flags[1].split() if flags else []
