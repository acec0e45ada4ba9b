"""Write constraints.txt and the conda files from what is installed.

To upgrade: install the new versions into .venv, run this file there, then run ./check.
"""

import tomllib
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
# Reading a plan may import a user's environment, and with it Gymnasium, or hash HumanEval.
ANALYSIS = (
    "charset-normalizer",
    "google-crc32c",
    "markdown-it-py",
    "tensorboard",
    "gymnasium",
    "human-eval",
    "jinja2",
    "matplotlib",
    "pandas",
    "psutil",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "rich",
    "scipy",
)
CONTROLLER_ONLY = ("snakemake", "typer")
# torch picks these for its platform, and pins them itself.
PLATFORM_OWN = ("nvidia-", "cuda-", "triton")


def requirements(package: str, extras: Iterable[str] = ()) -> list[Requirement]:
    if package == "rltrials":  # Its installed metadata may be older than this checkout.
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        optional = [line for extra in extras for line in project["optional-dependencies"][extra]]
        lines = project["dependencies"] + optional
    else:
        lines = metadata.requires(package) or ()
    needs = map(Requirement, lines)
    return [
        need
        for need in needs
        if not need.marker or any(need.marker.evaluate({"extra": e}) for e in ("", *extras))
    ]


def pins(roots: Iterable[Requirement]) -> list[str]:
    """`name==version` of the roots and of all that they need."""
    seen, waiting = set(), list(roots)
    while waiting:
        need = waiting.pop()
        key = (canonicalize_name(need.name), frozenset(need.extras))
        if key not in seen and not key[0].startswith(PLATFORM_OWN):
            seen.add(key)
            waiting += requirements(*key)
    names = sorted({name for name, _ in seen} - {"rltrials"})
    return [f"{name}=={metadata.version(name).split('+')[0]}" for name in names]


def conda_file(roots: Iterable[Requirement]) -> str:
    packages = "".join(f"      - {pin}\n" for pin in pins(roots))
    return (
        "# Written by envs/pin.py.\nchannels:\n  - conda-forge\n"
        f"dependencies:\n  - python=3.11\n  - pip\n  - pip:\n{packages}"
    )


def job_requirements() -> list[Requirement]:
    extras = ["atari", "box2d", "humaneval", "minigrid", "mujoco", "openai", "openenv", "trl"]
    needs = requirements("rltrials", extras)
    return [need for need in needs if not need.name.startswith(CONTROLLER_ONLY)]


def pinned_files() -> dict[Path, str]:
    everything = "\n".join(pins(requirements("rltrials", ["dev"])))
    return {
        ROOT / "constraints.txt": f"# Written by envs/pin.py.\n{everything}\n",
        ROOT / "envs/compute.yaml": conda_file(job_requirements()),
        ROOT / "envs/analysis.yaml": conda_file(map(Requirement, ANALYSIS)),
    }


if __name__ == "__main__":
    for path, text in pinned_files().items():
        path.write_text(text)
