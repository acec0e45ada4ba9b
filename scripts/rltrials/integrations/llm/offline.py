"""Keeps bitsandbytes from asking the hub for kernels, as it does when peft imports it."""

import logging
import sys
from importlib.util import find_spec
from typing import Any


def import_bitsandbytes() -> None:
    """Call it before a model is loaded. bitsandbytes then uses the kernels that it comes with."""
    if "bitsandbytes" in sys.modules or not find_spec("bitsandbytes"):
        return
    modules: dict[str, Any] = sys.modules
    kernels, modules["kernels"] = modules.get("kernels"), None  # Its import now fails.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    try:
        import bitsandbytes  # noqa: F401
    finally:
        del modules["kernels"]
        if kernels:
            modules["kernels"] = kernels
    if mps := modules.get("bitsandbytes.backends.mps.ops"):
        mps._kernel_load_failed = True  # On a Mac it asks later, at the first 4-bit layer.
