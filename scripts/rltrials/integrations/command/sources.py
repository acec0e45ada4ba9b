"""The files beside a plan that decide a command's results, and the defaults that they set."""

import ast
import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from rltrials.api.source_hashes import script_hashes
from rltrials.api.user_code import origin
from rltrials.errors import Unsound, UserError
from rltrials.integrations.command.settings import PLACEHOLDERS, CommandSettings, fill

_WORDS_FOR_FALSE = ("no", "No", "off", "Off", "false", "False")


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
        word = word.replace(f"{origin(folder)}/", "{plan}/")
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
            # A finished study is also read where its script's environment was never made.
            if not paths and not _in_absent_environment(folder / name):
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


def _in_absent_environment(path: Path) -> bool:
    return path.parent.name == "bin" and not path.parent.parent.exists()


def _in_python_environment(path: Path) -> bool:
    return any((path.parent.parent / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))


def check_switches(settings: CommandSettings, folder: Path) -> None:
    """Refuse a `false` that would turn nothing off, by what the script's Python files declare."""
    options, form = settings.options, settings.form
    if form.syntax in ("hydra", "python"):
        _check_words_for_false(options, folder)
    off = {_flag_name(key): key for key in options if str(options[key]).lower() == "false"}
    left_out = {
        flag: key for flag, key in off.items() if form.omits_false and options[key] is False
    }
    spelt = {flag: key for flag, key in off.items() if form.syntax == "absl" or options[key]}
    sources = script_sources(settings, folder) if left_out or spelt else {}
    for file in (name for name in sources if name.endswith(".py")):
        with suppress(SyntaxError, ValueError):  # It may be for another version of Python.
            tree = ast.parse((folder / file).read_bytes())
            for key in filter(None, map(left_out.get, map(_flag_name, _on_by_default(tree)))):
                raise Unsound(
                    f"learner.options.{key}: `false` only leaves the flag out, and {file} has it "
                    "on by default. Pass what turns it off, such as "
                    f'`no-{key.lstrip("-")}: true` or `{key}: "False"`. With '
                    "`option_format: tyro`, `false` gives the flag that begins with `no-`."
                )
            for key in filter(None, map(spelt.get, map(_flag_name, _read_by_bool(tree)))):
                raise Unsound(
                    f"learner.options.{key}: {file} reads it with argparse's `type=bool`, to which "
                    f'any text is true. Only `{key}: ""` turns it off.'
                )


def _check_words_for_false(options: Mapping[str, Any], folder: Path) -> None:
    """A plan keeps `no` and `off` as text, which is true where the script expects a boolean."""
    for key in (key for key, it in options.items() if it in _WORDS_FOR_FALSE):
        name = re.escape(key.rpartition(".")[2].lstrip("+"))
        switch = re.compile(rf"(?im)^ *([\w./]+\.)?{name} *(: *bool *)?[:=] *(true|false) *(#.*)?$")
        for file in _declaring(folder):
            if switch.search(file.read_text(errors="replace")):
                raise UserError(
                    f"learner.options.{key}: the script would get the text {options[key]!r}, which "
                    f"counts as true, and {file.name} has a switch of that name. Write `false`, "
                    "without quotes. If you mean the text, pass it under `arguments`."
                )


def _declaring(folder: Path) -> Iterator[Path]:
    """The files that may hold a script's defaults."""
    for parent, folders, files in os.walk(folder):
        if {"pyvenv.cfg", "conda-meta", "aliases.json"} & {*files, *folders}:
            folders.clear()
        folders[:] = sorted(it for it in folders if not it.startswith("."))
        own = (Path(parent, it) for it in files if it.endswith((".yaml", ".yml", ".gin", ".py")))
        yield from filter(Path.is_file, own)


def _read_by_bool(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(attr="add_argument"), args=flags, keywords=keywords):
                if "type=bool" in map(ast.unparse, keywords):
                    yield from (str(it.value) for it in flags if isinstance(it, ast.Constant))


def _on_by_default(tree: ast.AST) -> Iterator[str]:
    """The options of argparse and click, and the fields of a class, as tyro reads them."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(args=flags, keywords=keywords) if any(
                it.arg == "default" and ast.unparse(it.value) == "True" for it in keywords
            ):
                yield from (str(it.value) for it in flags if isinstance(it, ast.Constant))
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.Constant(value=True)):
                yield name


def _flag_name(flag: str) -> str:
    return flag.partition("/")[0].lstrip("-").replace("-", "_")
