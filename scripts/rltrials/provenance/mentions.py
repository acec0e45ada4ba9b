"""What a file of a project names: modules, files and folders. It is read, and never run."""

import ast
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rltrials.api.fingerprints import Reads, fingerprint, name_of, reads
from rltrials.api.settings.base import digest
from rltrials.api.source_hashes import data_hash, python_text
from rltrials.provenance.accesses import PATH_MAKERS, Accesses, output_names, written_by
from rltrials.storage.files import cache_folder, is_settled, stamp, write_text

# Besides names, a file's words hold these, which no file is called.
DYNAMIC, SEARCHES, LOCATES, PLOTS = "/dynamic", "/sys.path", "/__file__", "/plots"
CLIMBS = "/parents"
"""It looks for the top of its repository."""
IMPORT, MODULE, WRITES, ABSOLUTE = "import/", "module/", "writes/", "absolute/"
READS = "reads/"
"""Before a pattern of `Accesses`."""
FIRST = "first/"
"""Before the first part of a relative path."""
END = "end/"
"""Before the last two parts of a path."""

_VERSION = 4
_READS = {"make": "Makefile", "snakemake": "Snakefile", "just": "justfile"}
_MAX_TEXT = 2**20
_CONFIGS = (".yaml", ".yml", ".json", ".toml", ".gin", ".ini", ".cfg", ".sh")
_MAX_PATHS = 100
"""A file with more is an index of data."""
_TABLES = (".csv", ".tsv", ".jsonl", ".txt", ".md")
_TRAITS = {
    **dict.fromkeys(("import_module", "__import__", "run_module", "run_path"), DYNAMIC),
    **dict.fromkeys(("spec_from_file_location", "SourceFileLoader", "load_source"), DYNAMIC),
    **dict.fromkeys(("iter_modules", "walk_packages", "resolve_name", "locate", "exec"), DYNAMIC),
    **dict.fromkeys(("addsitedir", "setup_root"), SEARCHES),
    **dict.fromkeys(("find_root", "rootutils", "pyrootutils", "working_tree_dir"), CLIMBS),
    "__file__": LOCATES,
}
_PLOTTERS = {"matplotlib", "seaborn", "plotly", "altair", "bokeh", "pylab", "rliable"}


class Mentions(NamedTuple):
    words: frozenset[str] = frozenset()
    up: int = 0
    """How many folders above its own it reaches."""


def in_text(text: str, bare: bool = True) -> Mentions:
    """A word that begins with `.`, `_` or `-` may end a name, as in `*.png` or `{task}_map.png`.

    Without `bare`, as for a sentence or a table, only words with a dot or in a path count.
    """
    plain = re.sub(r"%\d*[a-z]|\$\w+|[\w.-]+:(?=\s)", " ", text)
    found = re.findall(r"[\w.+/-]+", plain)
    words = {
        word
        for each in set(found)
        if bare or "/" in each or "." in each.rstrip(".")
        for word in each.split("/")
        if re.search(r"[^\W\d]", word) and (text == each or not word.startswith("README"))
    }
    if len(text) < 200 and "\n" not in text:  # A name may hold any character.
        words |= set(text.split("/"))
    modules = re.findall(r"(?<![\w./-])[^\W\d]\w*(?:[.:][^\W\d]\w*)+", text)
    words |= {IMPORT + name.partition(":")[0] if ":" in name else MODULE + name for name in modules}
    if "import" in text:  # As in `python -c`.
        for package, names in re.findall(r"(?:\bfrom +([\w.]+) +)?\bimport +([\w., ]+)", text):
            listed = re.findall(r"[\w.]+", names)
            words |= {IMPORT + f"{package}.{name}".lstrip(".") for name in listed}
    words |= {END + "/".join(it.strip("/").split("/")[-2:]) for it in found if "/" in it}
    words |= {FIRST + it.removeprefix("./").partition("/")[0] for it in found if "/" in it[1:]}
    words |= {
        file
        for program, file in _READS.items()
        if program in found[:1] or (bare and program in found)
    }
    words |= {f"{MODULE}{name}.__main__" for name in re.findall(r"-m\s+([\w.]+)", text)}
    whole = re.findall(r"(?<![\w.})/:~])(?:~|/[\w.+-]+)/[\w.+/-]+", text)
    words |= {ABSOLUTE + path for path in whole}
    words |= {SEARCHES} if "PYTHONPATH" in text else set()
    words |= {DYNAMIC} if re.search(r"(?<![\w-])[_-]?\.py\b|-m\s+[\"']?\$", plain + text) else set()
    return Mentions(frozenset(words), max((it.split("/").count("..") for it in found), default=0))


def paths_in(text: str) -> set[str]:
    """Words for the files that a config names with their folder, as in `maps/*.png`."""
    plain = re.sub(r"""(?m)^\s*rm .*|(\$\w+|[})"])/|(?<![\w/])(\.\.?/)+""", " ", text)
    found = set(re.findall(r"(?<![\w./*~+-])[\w+-][\w.+-]*(?:/[\w.*+=-]+)+", plain))
    inputs = {it for it in found if re.search(r"\.(?!(log|out|err)$)\w+$", it)}
    return {f"{READS}/{it}" for it in inputs} if len(inputs) <= _MAX_PATHS else set()


class _Python(ast.NodeVisitor):
    def __init__(self) -> None:
        self.words: set[str] = set()
        self.up = 0
        self._heights: dict[str, int] = {"__file__": -1}
        self._prefix = ""
        self._accesses = Accesses()
        self._outputs: set[str] = set()

    def visit_Module(self, node: ast.Module) -> None:
        self._outputs = output_names(node)
        self.generic_visit(node)
        for pattern in self._accesses.read:
            self.words |= {READS + pattern, FIRST + pattern.partition("/")[0]}
        self.words |= {WRITES + READS + pattern for pattern in self._accesses.written}

    def visit_comprehension(self, node: ast.comprehension | ast.For) -> None:
        if any(name_of(it) == "parents" for it in ast.walk(node.iter) if isinstance(it, ast.expr)):
            self.words.add(CLIMBS)
        self.generic_visit(node)

    visit_For = visit_comprehension

    def visit_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):  # A docstring opens nothing.
            self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(text := node.value, str):
            words, up = in_text(text, bare=not re.search(r"\s", text))
            self.words |= {self._prefix + word for word in words}
            self.up = max(self.up, up)

    def visit_Import(self, node: ast.Import) -> None:
        self._imports([alias.name for alias in node.names])

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        start = "." * node.level + (f"{node.module}." if node.module else "")
        self._imports([start + alias.name for alias in node.names])
        for alias in node.names:
            self.words |= {_TRAITS[alias.name]} if alias.name in _TRAITS else set()

    def _imports(self, names: list[str]) -> None:
        self.words |= {IMPORT + name for name in names}
        self.words |= {PLOTS for name in names if name.partition(".")[0] in _PLOTTERS}

    def visit_List(self, node: ast.List) -> None:
        texts = [it.value if isinstance(it, ast.Constant) else None for it in node.elts]
        if "-m" in texts[:-1]:
            name = texts[texts.index("-m") + 1]
            self.words.add(f"{MODULE}{name!s}.__main__" if name else DYNAMIC)
        self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        is_output = all(isinstance(it, ast.Name) and it.id in self._outputs for it in targets)
        self._prefix = WRITES if is_output else ""
        self.generic_visit(node)
        self._prefix = ""
        if node.value:
            for target in targets:
                self._heights[name_of(target)] = self._height(node.value)
                self._accesses.assign(target, node.value)

    visit_AnnAssign = visit_Assign

    def visit_Call(self, node: ast.Call) -> None:
        name = name_of(node.func)
        match node.args:
            case [ast.Constant(str(module))] if name in ("import_module", "__import__"):
                return self._imports([module])
        given = [*node.args, *(it.value for it in node.keywords)]
        written = written_by(node)
        self._accesses.call(node)
        self.up = max(self.up, self._height(node))
        outer = self._prefix
        for child in (node.func, *given):
            within = outer if name in PATH_MAKERS else ""
            self._prefix = WRITES if child in written else within
            self.visit(child)
        self._prefix = outer

    def generic_visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name | ast.Attribute):
            if trait := _TRAITS.get(name_of(node)):
                self.words.add(trait)
            if name_of(node) == "path" and name_of(getattr(node, "value", node)) == "sys":
                self.words.add(SEARCHES)
        if isinstance(node, ast.Attribute | ast.Subscript):
            self.up = max(self.up, self._height(node))
        super().generic_visit(node)

    def _height(self, node: ast.AST) -> int:
        """How far above the file's folder the path in an expression lies."""
        match node:
            case ast.Name(id=name):
                return self._heights.get(name, 0)
            case ast.Constant(str(text)):
                return text.split("/").count("..")
            case ast.Subscript(ast.Attribute(value, "parents"), ast.Constant(int(index))):
                return self._height(value) + index + 1
            case ast.Attribute(value, name):
                return self._height(value) + (name in ("parent", "pardir"))
            case ast.BinOp(left, ast.Div() | ast.Add(), right):
                return self._height(left) + self._height(right)
            case ast.Call(function, given):
                return sum(map(self._height, (function, *given))) + (name_of(function) == "dirname")
        return 0


def _in_file(path: Path) -> Mentions:
    if path.suffix != ".py" and path.stat().st_size > _MAX_TEXT:
        return Mentions()
    content = path.read_bytes()
    if path.suffix == ".py":
        with suppress(SyntaxError, ValueError, RecursionError):
            (reader := _Python()).visit(ast.parse(content))
            return Mentions(frozenset(reader.words), reader.up)
        words, up = in_text(content.decode(errors="replace"))  # For another version of Python.
        return Mentions(words | {DYNAMIC}, up)
    if b"\0" in content:
        return Mentions()
    text = re.sub(r"(?m)^\s*#(?!include).*", "", content.decode(errors="replace"))
    if text and not path.suffix and b"python" in content.partition(b"\n")[0]:
        with suppress(SyntaxError, ValueError, RecursionError):
            (reader := _Python()).visit(ast.parse(content))
            return Mentions(frozenset(reader.words), reader.up)
    words, up = in_text(text, bare=path.suffix not in _TABLES)
    return Mentions(words | paths_in(text) if path.suffix in _CONFIGS else words, up)


class Reader:
    """Remembers what it has learnt of each file, for as long as its `stamp` stays the same."""

    def __init__(self, folder: Path) -> None:
        self._file = cache_folder() / "projects" / f"{digest([_VERSION, str(folder)])}.json"
        self._stored: dict[str, dict[str, Any]] = {}
        self._known: dict[str, dict[str, Any]] = {}
        self._learnt = False
        with suppress(OSError, ValueError):
            self._stored = json.loads(self._file.read_bytes())

    def hash(self, file: str) -> str:
        """Of every byte."""
        return self._fact(file, "hash", lambda path: str(data_hash(path)))

    def reads(self, file: str) -> Reads:
        return Reads(self._fact(file, "reads", lambda path: reads(python_text(path))))

    def fingerprint(self, file: str, read: Reads) -> str:
        return self._fact(file, read.name, lambda path: fingerprint(python_text(path), read))

    def mentions(self, file: str) -> Mentions:
        def compact(path: Path) -> list[Any]:
            words, up = _in_file(path)
            return ["\0".join(words), up]

        words, up = self._fact(file, "mentions", compact)
        return Mentions(frozenset(filter(None, words.split("\0"))), up)

    def keys(self, file: str) -> list[str]:
        """Those at the top level of a YAML file."""

        def keys(path: Path) -> list[str]:
            text = path.read_text(errors="replace") if path.stat().st_size < _MAX_TEXT else ""
            start = r"""[{,]\s*["']?""" if text.startswith("{") else "(?m)^"
            return re.findall(start + r"""(\w[\w-]*)["']?:""", text)

        return self._fact(file, "keys", keys)

    def _fact(self, file: str, name: str, learn: Any) -> Any:
        if (facts := self._known.get(file)) is None:
            now, facts = stamp(file), self._stored.get(file, {})
            facts = self._known[file] = facts if facts.get("stamp") == now else {"stamp": now}
            if not is_settled(now):
                facts["stamp"] = None
        if name not in facts:
            facts[name], self._learnt = learn(Path(file)), True
        return facts[name]

    def save(self) -> None:
        if self._learnt:
            self._learnt = False
            with suppress(OSError):  # A home folder may be full or read-only.
                self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_text(self._file, json.dumps(self._known))


def ignore_rules(lines: list[str]) -> Iterator[tuple[str, bool]]:
    """Of lines as in `.gitignore`: a pattern for a path below, and whether it ignores that.

    The path of a folder ends in a slash.
    """
    special = {"**/": "(?:.*/)?", "**": ".+", "*": "[^/]*", "?": "[^/]"}

    def translated(part: str) -> str:
        if re.fullmatch(r"\[!?[\w-]+\]", part):
            with suppress(re.error):
                return re.compile(part.replace("!", "^")).pattern
        return special.get(part) or re.escape(part[-1] if part[0] == "\\" else part)

    for line in filter(None, map(str.strip, lines)):
        if line[0] != "#":
            rule = os.path.normpath(line.removeprefix("!")) if "./" in line else line.lstrip("!")
            parts = re.findall(r"\*\*/?|\[[^]]+\]|\\?.", rule.strip("/"))
            start = "" if "/" in rule.rstrip("/") else "(?:.*/)?"
            end = "/" if rule.endswith("/") else "(?<!/)/?"
            yield start + "".join(map(translated, parts)) + end, line[0] != "!"
