"""When, from which code and on what machine something was done."""

import platform
import re
import subprocess
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import rltrials

_PACKAGES = (
    *("numpy", "torch", "gymnasium", "stable-baselines3", "sb3-contrib"),
    *("transformers", "peft", "bitsandbytes", "rliable", "scipy", "snakemake"),
    *("mujoco", "box2d", "ale-py", "minigrid"),
    *("sbx-rl", "jax", "trl", "accelerate", "deepspeed", "vllm"),
)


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


def package_versions(others: Iterable[str]) -> dict[str, str]:
    versions = {"python": platform.python_version(), "rltrials": rltrials.__version__}
    for name in (*_PACKAGES, *others):
        for package in metadata.distributions(name=name):
            versions.setdefault(name, package.version)
    return versions


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return model[1] if model else platform.processor() or platform.machine()
