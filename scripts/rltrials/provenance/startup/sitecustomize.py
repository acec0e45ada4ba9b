"""Each Python that a job starts runs this first, and so tells what it is and what it imports.

It may be any Python 3, and has no rltrials. Each line is written at once, as it may be killed.
"""

# ruff: noqa: PTH119, PTH120, PTH123, PTH208 (pathlib would slow every start)
import os
import sys

# These only start the real one.
_LAUNCHERS = ("conda", "mamba", "poetry", "pdm", "pipenv", "hatch")


class _Reporter:
    def __init__(self, file: str) -> None:
        self._file, self._seen = file, {""}
        folders = [folder for folder in sys.path if os.access(folder + "/.", os.R_OK)]
        infos = [
            f + "/" + it for f in folders for it in sorted(os.listdir(f)) if it[-5:] == "-info"
        ]
        self._write(sys.version.split()[0], *infos)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is None and name not in self._seen:
            self._seen.add(name)
            self._write(name)

    def _write(self, *words: str) -> None:
        try:
            with open(self._file, "ab") as file:
                file.write(os.fsencode("\t".join([sys.prefix, *words]) + "\n"))
        except OSError:  # The job has ended, or this is a sandbox.
            pass


def _start() -> None:
    here = os.path.dirname(__file__)
    program = getattr(sys, "argv", [""])[0]
    is_ours = program.startswith(os.path.dirname(os.path.dirname(here)) + "/")
    rules = os.environ.get("RLTRIALS_GUARD", "")
    if os.access(rules, os.R_OK) and hasattr(sys, "addaudithook"):
        sys.addaudithook(__import__("rltrials_guard").Guard(rules, only_users_code=is_ours))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    file = os.environ.get("RLTRIALS_IMPORTS")
    if file and not is_ours and os.path.basename(program) not in _LAUNCHERS:
        sys.meta_path.insert(0, _Reporter(file))
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The one that this hides.
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _start()
