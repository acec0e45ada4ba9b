"""What each file and folder of a project is, by its name and its place."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from os.path import basename, dirname, exists, join, normpath
from pathlib import Path
from typing import Any

from rltrials.errors import UserError
from rltrials.plan.model import LOOK_KEYS, Plan
from rltrials.provenance.mentions import Reader, ignore_rules
from rltrials.storage.manifest import MANIFEST
from rltrials.storage.paths import TREES, RunPaths, StudyPaths
from rltrials.storage.secrets import holds_secret, texts

MAX_FILES = 200_000


class Kind(Enum):
    PYTHON = auto()
    """Counts if it is imported or named."""
    DATA = auto()
    """Counts."""
    ASIDE = auto()
    """Counts if its name, the end of its name or its folder is named."""
    BY_NAME = auto()
    """Counts if its name is."""
    NEVER = auto()
    FOLDER = auto()
    CLOSED = auto()
    """A folder that counts if it is named."""
    OUTPUTS = auto()
    """A folder in which only what is named counts, and only if it is named itself."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


SECRET_FILES = _any_of(
    r"\.env(\..*)?|.*\.(env|pem|key|p12|pfx)|\.netrc|id_(rsa|ecdsa|ed25519)",
    r"\.?(secrets?|credentials?)(\.(json|ya?ml|toml|txt|ini))?|.*(api|wandb|hf)_?(key|token)(\.txt)?",
)
_MAY_BE_DATA = _any_of(r"(?!(api|wandb|hf|secret|private)\.).+\.(env|key)|secrets?\.txt")
_BARE_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{8,200}")
PACKAGING = _any_of(
    r"pyproject\.toml|setup\.cfg|(uv|poetry|pixi|pdm|Pipfile)\.lock|pixi\.toml|Pipfile",
    r"(requirements|constraints).*\.(txt|in)|environment.*\.ya?ml|\.python-version",
)
SIGNALS = _any_of(r"[\w-]+(\.(flag|stop|done|lock))?")
"""If such a file is empty, it is a signal to or from a running script."""
_LITTER = _any_of(
    r".*\.(pyc|swp|swo|bak|orig|tmp|registration\.json)|.*~|#.*#|\._.*|\.DS_Store",
    r"plan\.schema\.json",  # As data, its prose would name half of the project.
)
_NEVER = _any_of(
    _LITTER.pattern,
    r".*\.(log|out|err|[oe]\d+)|events\.out\..*|(.*[_-])?(log|out|output|stdout|stderr)\d*\.txt|core\.\d+",
)
_BY_NAME = _any_of(
    r"(README|LICEN[CS]E|COPYING|NOTICE|CHANGELOG|CONTRIBUTING|CITATION|AUTHORS|TODO|NOTES)"
    r"(-[\w-]+)?(\.(\w+\.)?(md|rst|txt|org|cff))?",
    r".*\.(qmd|rmd|code-workspace)|plot.*\.(r|jl|m|gp)",
    r"Makefile|Dockerfile.*|Snakefile|justfile|MANIFEST\.in|mkdocs\.yml|tox\.ini|pytest\.ini|\..*",
    r".*\.(ipynb|sh|bash|slurm|sbatch|smk|tex|bib|sty|bst|cls|aux|bbl|blg|docx?|pptx?|mplstyle)",
    PACKAGING.pattern,
)
_ASIDE = _any_of(r".*\.(md|rst|html|pdf|png|jpe?g|gif|svg|eps|mp4|webm|zip|tar|tgz|tar\.\w+|sif)")
_TOOLS = _any_of(
    r"\.(git|hg|svn|snakemake|idea|vscode|tox|nox|ipynb_checkpoints|\w+_cache)|__pycache__",
    rf"node_modules|.*\.egg-info|site-packages|{re.escape(TREES)}",
)
_OUTPUTS = _any_of(
    r"results?|outputs?|out|multirun|wandb|mlruns|runs|(\w+_)?logs?|logdir|tensorboard|tb",
    r"checkpoints?|ckpts?|videos?|figures?|figs|plots?|papers?|docs?|notebooks?|tests?|build|dist",
    r"\.cache",
)
OUTPUTS = _OUTPUTS.pattern
IDLE = "|".join(it.pattern for it in (_NEVER, _BY_NAME, _TOOLS, SECRET_FILES))
"""The names that no listing is taken to miss."""
_STUDY = StudyPaths(Path())
_SAVED = {
    MANIFEST,
    *(it.name for it in (_STUDY.summaries().stats, _STUDY.summaries().presentation)),
}
"""Our own files that would pass for data, where results were saved among the user's."""
_STUDY_MARKS = (_STUDY.format, _STUDY.frozen_plans, _STUDY.aliases, Path("ledger.csv"))
# A run's folder may have been fetched from another machine without its study.
_RUN_MARKS = tuple(RunPaths(Path()).own_attempt(job, 1) for job in ("train", "evaluate"))


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def is_environment(folder: str) -> bool:
    return any(exists(join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta", "envs/default"))


def is_secret_file(file: str) -> bool:
    """By its name, or by its content where data has such names too, as `answers.key` does."""
    if not SECRET_FILES.fullmatch(name := basename(file)):
        return False
    if not (_MAY_BE_DATA.fullmatch(name) and os.path.isfile(file)):
        return not os.path.isdir(file) or not _MAY_BE_DATA.fullmatch(name)
    with suppress(OSError), Path(file).open(errors="replace") as opened:
        text = opened.read(2**16).strip()
        is_bare = "=" not in text.rstrip("=") and _BARE_KEY.fullmatch(text)
        return bool(is_bare) or holds_secret(text, is_code=False)
    return True


def _is_study(folder: str) -> bool:
    return any(exists(join(folder, mark)) for mark in (*_STUDY_MARKS, *_RUN_MARKS))


class _Rules:
    """Those of one `.gitignore`."""

    def __init__(self, folder: str, lines: list[str]) -> None:
        self._start, self._rules = len(folder.rstrip("/")) + 1, list(ignore_rules(lines))[::-1]
        self._pattern = re.compile("|".join(f"({it})" for it, _ in self._rules) or "(?!)")

    def ignores(self, path: str) -> bool | None:
        match = self._pattern.fullmatch(path, self._start)
        return self._rules[(match.lastindex or 1) - 1][1] if match else None


class Layout:
    def __init__(self, plan: Plan, reader: Reader) -> None:
        self._folder, self._reader = str(plan.plan_folder.resolve()), reader
        above = map(str, [Path(self._folder), *Path(self._folder).parents[:-1]])
        marks = (".git", "pyproject.toml", "setup.py")
        roots = (it for it in above if any(exists(join(it, mark)) for mark in marks))
        self.repository = next(roots, self._folder)
        self.claimed: set[str] = set()
        """What a plan names is meant for its own arms, and counts for others if they name it."""
        self.ours: set[str] = set()
        """What this plan claims."""
        self._unwanted = _Rules("/", list(plan.ignore_files))
        self._study = str((plan.results.expanduser() / plan.study).resolve())
        given = texts(plan.model_dump(mode="json", exclude_unset=True))
        self._logs = {Path(it).name for it, key in given if key.endswith("scores.files")}
        self._count = 0
        self.stems: set[str] = set()
        """Of all names that have been listed, as far as the first dot."""
        self._entries: dict[str, dict[str, Kind]] = {}
        self.modules, self.importable = cache(self._modules), cache(self._importable)
        self._rules, self._is_ignored = cache(self._rules_in), cache(self._is_ignored_folder)

    def entries(self, folder: str) -> dict[str, Kind]:
        if folder not in self._entries:
            found = []
            with suppress(OSError), os.scandir(folder) as entries:
                found = sorted(entries, key=lambda entry: entry.name)
            self._count += len(found)
            if self._count > MAX_FILES:
                raise UserError(
                    f"The project has more than {MAX_FILES:,} files that a run might read, the "
                    f"last of them in {folder}. Move the plan and its code to a folder of their "
                    "own, or list what no run needs under `ignore_files`."
                )
            self._entries[folder] = {entry.name: self._kind(entry) for entry in found}
            self.stems.update(entry.name.partition(".")[0] for entry in found)
        return self._entries[folder]

    def _modules(self, folder: str) -> dict[str, list[str]]:
        """By name, the files of each module in a folder, compiled ones too."""
        found: dict[str, list[str]] = {}
        for name, kind in self.entries(folder).items():
            if kind is Kind.PYTHON or (kind is not Kind.NEVER and name.endswith((".so", ".pyd"))):
                found.setdefault(name.partition(".")[0], []).append(join(folder, name))
        return found

    def _importable(self, folder: str) -> set[str]:
        return {*self.entries(folder), *self.modules(folder)}

    def _kind(self, entry: os.DirEntry[str]) -> Kind:
        name, path = entry.name, entry.path
        with suppress(OSError):
            if entry.is_dir():
                return self._folder_kind(entry)
            if not entry.is_file() or self._is_unwanted(path):
                return Kind.NEVER
        if name.endswith(".py") and not name.startswith("._"):
            return Kind.PYTHON
        if name == "a.out":
            return Kind.BY_NAME
        if name in self._logs or _NEVER.fullmatch(name) or is_secret_file(path):
            return Kind.NEVER
        if _BY_NAME.fullmatch(name) or self.is_signal(path) or self._is_plan(path):
            return Kind.BY_NAME
        if name in _SAVED and exists(join(dirname(path), MANIFEST)):
            return Kind.ASIDE
        is_aside = _ASIDE.fullmatch(name) or self.is_ignored(path) or self._is_overlay(path)
        return Kind.ASIDE if is_aside else Kind.DATA

    def _folder_kind(self, entry: os.DirEntry[str]) -> Kind:
        name, path = entry.name, entry.path
        loops = entry.is_symlink() and any(
            is_within(os.path.realpath(above), os.path.realpath(path))
            for above in Path(path).parents
        )
        if loops or self._is_barred(path) or _is_study(path):
            return Kind.NEVER
        if _OUTPUTS.fullmatch(name) and not exists(join(path, "__init__.py")):
            return Kind.OUTPUTS
        closed = name[0] == "." or self._is_ignored(path) or exists(join(path, MANIFEST))
        return Kind.CLOSED if closed else Kind.FOLDER

    def matches(self, folder: str, pattern: str) -> Iterator[str]:
        """The files that code reads by a pattern, even logs, or those of a study that it names."""
        for name in glob.glob(pattern, root_dir=folder, recursive=True):
            path = normpath(join(folder, name))
            above = [str(Path(folder, it)) for it in Path(name).parents[:-1]]
            unnamed = (it for it in (*above, path) if basename(it) not in pattern.split("/"))
            if any(map(self._is_barred, [*above, path])) or any(map(_is_study, unnamed)):
                continue
            if os.path.isfile(path):
                barred = _LITTER.fullmatch(basename(path)) or is_secret_file(path)
                if not (barred or self._is_unwanted(path)):
                    yield path
            elif "*" not in basename(pattern):  # A folder is loaded whole, as a model is.
                yield from self.matches(path, "**")

    def _is_barred(self, folder: str) -> bool:
        is_tool = _TOOLS.fullmatch(basename(folder)) or is_environment(folder)
        return bool(is_tool) or folder == self._study or self._is_unwanted(f"{folder}/")

    def _is_unwanted(self, path: str) -> bool:
        if path.startswith(f"{self._folder}/"):
            return bool(self._unwanted.ignores(path[len(self._folder) :]))
        end = "/" if path.endswith("/") else ""
        return bool(self._unwanted.ignores(f"/{os.path.relpath(path, self._folder)}{end}"))

    @staticmethod
    def is_signal(file: str) -> bool:
        return bool(SIGNALS.fullmatch(file.rpartition("/")[2])) and not os.path.getsize(file)

    def _keys(self, file: str) -> set[str]:
        """JSON is only read beside the plan, since a folder of data may have very many."""
        ends = (".yaml", ".yml", *([".json"] if dirname(file) == self._folder else []))
        with suppress(OSError):
            return set(self._reader.keys(file)) if file.endswith(ends) else set()
        return set()

    def _is_plan(self, file: str) -> bool:
        keys = self._keys(file)
        return "study" in keys and bool(keys & {"arms", "factors", "learner", "environment"})

    def _is_overlay(self, file: str) -> bool:
        return bool(keys := self._keys(file)) and keys <= Plan.model_fields.keys()

    def is_ignored(self, path: str) -> bool:
        """By git's rules, whether or not git is there. A folder's path ends in a slash."""
        folder = dirname(path.rstrip("/"))
        if self._is_ignored(folder):
            return True
        verdicts = (rules.ignores(path) for rules in self._rules(folder))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _is_ignored_folder(self, folder: str) -> bool:
        return not is_within(self._folder, folder) and self.is_ignored(f"{folder}/")

    def _rules_in(self, folder: str) -> list[_Rules]:
        """The nearest come first. Rules that ignore the plan's whole folder are another's."""
        is_top = folder in (self.repository, "/") or not is_within(folder, self.repository)
        rules = [] if is_top else self._rules(dirname(folder))
        if is_within(self._folder, folder) and any(it.ignores(f"{folder}/") for it in rules):
            rules = []
        with suppress(OSError):
            text = Path(folder, ".gitignore").read_text(errors="replace")
            return [_Rules(folder, text.splitlines()), *rules]
        return rules

    def has_plan(self, folder: str) -> bool:
        named = (name for name, kind in self.entries(folder).items() if kind is Kind.BY_NAME)
        return any(self._is_plan(f"{folder}/{name}") for name in named)

    def plans(self, folder: str = "") -> Iterator[str]:
        """The files of all plans in the plan's folder and below it."""
        for name, kind in self.entries(folder := folder or self._folder).items():
            if kind is Kind.FOLDER:
                yield from self.plans(f"{folder}/{name}")
            elif kind is Kind.BY_NAME and self._is_plan(f"{folder}/{name}"):
                yield f"{folder}/{name}"

    def claim(self, folder: str, plan: Any) -> None:
        """`folder` is that plan's. One below ours belongs to that study."""
        self.claimed.add(folder)
        for text, key in texts(plan):
            if key not in ("study", "question") and not key.startswith(("hypotheses", *LOOK_KEYS)):
                self.claimed.update(self.named(folder, text))

    def named(self, folder: str, text: str) -> Iterator[str]:
        """The files, modules and folders that a text in a plan names."""
        for word in {text, *re.split(r"[\s=,]", text)}:
            word = word.replace("{plan}/", "").replace(f"{folder}/", "")
            pattern = re.sub(r"\{\w+\}", "*", word)
            is_pattern = "*" in pattern and re.search(r"[^*/]", pattern) and word[0] != "/"
            found = glob.glob(pattern, root_dir=folder) if is_pattern else [word]
            for name in {*found, word.partition(":")[0].replace(".", "/") + ".py"}:
                path = normpath(join(folder, name))
                there = name[:1] != "/" and not is_within(self._folder, path) and exists(path)
                if there and not any(map(is_environment, [path, *map(str, Path(path).parents)])):
                    yield path
