"""Stops a Python that would read the frozen copy otherwise than its run's identity says.

That is to open a file of another arm, or to list a folder whose files were left out. It may be any
Python from 3.8 on, and has no rltrials.
"""

# ruff: noqa: PTH100, PTH112, PTH114, PTH118, PTH120, PTH123, PTH208 (as in sitecustomize)
from __future__ import annotations

import json
import os
import re
import sys
from os.path import abspath, dirname, join, relpath

VARIABLE = "RLTRIALS_GUARD"
_LISTINGS = ("os.listdir", "os.scandir", "pathlib.Path.glob", "pathlib.Path.rglob")
EVENTS = frozenset(("open", "subprocess.Popen", *_LISTINGS))
_ARCHIVERS = re.compile(r"/(wandb|sacred|comet_ml|zipfile)/|/(shutil|tarfile|zipfile)\.py")
_RLTRIALS = dirname(dirname(dirname(__file__))) + "/"


class Guard:
    """An audit hook. Its findings go to a file too, as the code may catch the error."""

    def __init__(self, file: str, only_users_code: bool = False) -> None:
        with open(file) as opened:
            self._rules = rules = json.load(opened)
        self._tree, self._live = rules["tree"], rules["live"]
        roots = (self._tree, self._live)
        self._foreign = {join(root, name): name for root in roots for name in rules["foreign"]}
        self._only_users_code = only_users_code
        self._whole: set[str] = set()

    def __call__(self, event: str, arguments: tuple) -> None:
        if event == "open":
            self._open(arguments[0])
        elif event == "subprocess.Popen" and isinstance(arguments[1], (list, tuple)):
            for word in arguments[1]:
                self._open(word)
        elif event in _LISTINGS and (folder := _whole_path(arguments[0])):
            if event == "pathlib.Path.glob":  # It lists no folder that is missing.
                folder = join(folder, dirname(re.split(r"[*?[]", str(arguments[1]))[0]))
            self._list(abspath(folder))

    def _open(self, file: object) -> None:
        path = _whole_path(file) if self._foreign else ""
        if path.endswith(".pyc"):
            path = re.sub(r"__pycache__/([^/.]+)\.[^/]+$", r"\1.py", path)
        if path in self._foreign and self._is_users(_callers()):
            self._stop(
                f"This arm read {self._from_plan(self._foreign[path])}, which counts only for "
                "other arms. Name it in this arm's code or config, or list it under `data_files`."
            )

    def _list(self, folder: str) -> None:
        if folder in self._whole or not folder.startswith(self._tree + "/"):
            return
        callers = _callers()
        if "importlib" in callers[0] or folder in sys.path or not self._is_users(callers):
            return
        self._whole.add(folder)
        name = relpath(folder, self._tree)
        is_output = any(
            re.fullmatch(self._rules["outputs"], part, re.IGNORECASE)
            for part in self._from_plan(name).split("/")
        )
        if (is_output or name not in self._rules["folders"]) and (lost := self._left_out(name)):
            self._whole.remove(folder)
            self._stop(
                f"The code listed {self._from_plan(name)}, but the frozen copy lacks files of it, "
                f"such as {self._from_plan(lost)}. List that folder under `data_files` if runs "
                "read it, or under `ignore_files` if they only write there."
            )

    def _left_out(self, folder: str) -> str:
        """The first file of the real folder that a listing of its copy does not lead to."""
        live = join(self._live, folder)
        for name in sorted(os.listdir(live)) if os.access(live + "/.", os.R_OK) else ():
            inner, is_folder = join(folder, name), os.path.isdir(join(live, name))
            if (
                os.path.lexists(join(self._tree, inner))
                or re.fullmatch(self._rules["idle"], name, re.IGNORECASE)
                or join(live, name) == self._rules["study"]
            ):
                continue
            if is_folder and not os.path.islink(join(live, name)):
                if lost := self._left_out(inner):
                    return lost
            elif not self._is_unwanted(inner + "/" if is_folder else inner):
                return inner
        return ""

    def _is_unwanted(self, name: str) -> bool:
        path = self._from_plan(name) + ("/" if name.endswith("/") else "")
        for part in [*(path[: it.end()] for it in re.finditer("/", path)), path]:
            verdicts = [it for rule, it in self._rules["unwanted"] if re.fullmatch(rule, part)]
            if verdicts and verdicts[-1]:
                return True
        return False

    def _is_users(self, callers: list[str]) -> bool:
        """What copies the code for a record takes nothing from it."""
        if any(map(_ARCHIVERS.search, callers)):
            return False
        own = (it for it in callers if "site-packages" not in it and not it.startswith(_RLTRIALS))
        roots = (self._tree + "/", self._live + "/")
        return not self._only_users_code or any(it.startswith(roots) for it in own)

    def _from_plan(self, name: str) -> str:
        return relpath("/" + name, "/" + self._rules["plan_folder"])

    def _stop(self, message: str) -> None:
        with open(self._rules["findings"], "a") as file:
            file.write(message + "\n")
        raise RuntimeError(message)


def _whole_path(path: object) -> str:
    try:
        return abspath(os.fsdecode(path))  # type: ignore[arg-type]
    except (TypeError, OSError):  # It is a descriptor, or the working folder is gone.
        return ""


def _callers() -> list[str]:
    """The files of the code that is running, the innermost first."""
    frame, files = sys._getframe().f_back, []
    while frame:
        if frame.f_code.co_filename != __file__:
            files.append(frame.f_code.co_filename)
        frame = frame.f_back
    return files or [""]
