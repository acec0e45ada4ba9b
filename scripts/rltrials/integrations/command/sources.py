"""The files beside a plan that decide a command's results."""

import glob
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from rltrials.api.source_hashes import script_hashes
from rltrials.errors import UserError
from rltrials.integrations.command.settings import PLACEHOLDERS, CommandSettings, fill


def script_sources(settings: CommandSettings, folder: Path) -> dict[str, str]:
    """Hashes by path within the plan's folder."""
    named = (*named_paths(settings, folder), *_main_modules(settings, folder))
    files = [path for path in named if path.is_file()]
    for pattern in settings.more_sources:
        paths = _matches(glob.escape(f"{folder}/") + pattern)
        if not (found := [file for path in paths for file in _files(path)]):
            raise UserError(f"learner.sources: no file in {folder} matches {pattern}.")
        files += found
    return script_hashes(files, folder)


def named_paths(settings: CommandSettings, folder: Path) -> Iterator[Path]:
    """What the line names within the plan's folder. An interpreter's environment is left out."""
    # A path that differs from run to run, as by its seed, stands for all that it could be.
    values = dict.fromkeys(PLACEHOLDERS, "*") | {"task": glob.escape(settings.task or "")}
    for index, word in enumerate(settings.words):
        word = word.replace(f"{folder}/", "{plan}/")
        value = word.rpartition("=")[2]
        is_path = (
            bool(Path(value).suffix) and not Path(value).is_absolute() and (index or "/" in value)
        )
        if is_path and "{" not in value and len(value) < 255 and (folder / value).is_file():
            raise UserError(
                f"The command runs in an empty folder, where there is no {value}. "
                f"Write {{plan}}/{value}. If the script writes that file, move the one beside the "
                "plan away."
            )
        for name in re.findall(r"(?<!\{)\{plan\}/(.+?)(?=[:,]\{plan\}|$)", word):
            paths = _matches(glob.escape(f"{folder}/") + fill(glob.escape(name), **values))
            if not paths:
                raise UserError(
                    f"The command names {{plan}}/{name}, but there is no such file in {folder}. "
                    "If the script writes it, leave out {plan}/, as each run has its own folder."
                )
            yield from (path for path in paths if not _in_python_environment(path))


def _main_modules(settings: CommandSettings, folder: Path) -> Iterator[Path]:
    """The files that `python -m NAME` would run from the plan's folder."""
    for flag, name in pairwise(settings.words):
        if flag == "-m" and re.fullmatch(r"\w+(\.\w+)*", name):
            path = folder
            for part in name.split("."):
                path /= part
                yield path / "__init__.py"
            yield from (path / "__main__.py", path.with_suffix(".py"))


def _matches(pattern: str) -> list[Path]:
    # Unlike `Path.glob`, this takes a whole path, with `..` in it too.
    return sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if "__pycache__" not in path.parts else []
    inner = (child for child in sorted(path.iterdir()) if not child.name.startswith("."))
    return [file for child in inner for file in _files(child)]


def _in_python_environment(path: Path) -> bool:
    return any((path.parent.parent / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
