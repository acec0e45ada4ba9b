"""Patterns that name a run's arm, task and seed, as `runs/{task}__{arm}__{seed}__*` does."""

import glob
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from rltrials.errors import UserError, listing, suggest

NAMES = ("arm", "task", "seed")
EXAMPLE = "{task}__{arm}__{seed}__*"
_SPECIAL = re.compile(r"(\{\w*\}|\*\*/|\*+|\?)")
_SEPARATOR = re.compile(r"(__|\.|[_-](?=\d))")


def check_pattern(pattern: str) -> str:
    for name in re.findall(r"\{(\w*)\}", pattern):
        if name not in NAMES:
            raise ValueError(f"{{{name}}} is not known. {suggest(name, NAMES)} Use * for the rest")
    return pattern


def match_names(
    pattern: str, text: str, warnings: list[str], letter: str = "."
) -> dict[str, str] | None:
    """What the pattern's fields stand for in `text`, or None if it does not fit.

    A field is made of what the expression `letter` matches. A seed is a number where it can be,
    and an earlier field takes as little as it can.
    """
    for seed in (r"\d+", f"{letter}+"):
        if first := re.fullmatch(_regex(pattern, letter, seed, lazy="?"), text):
            other = re.fullmatch(_regex(pattern, letter, seed, lazy=""), text)
            if other and other.groupdict() != first.groupdict():
                read = ", ".join(f"{name} {value!r}" for name, value in first.groupdict().items())
                warnings.append(f"{text} fits its pattern in several ways. It was read as {read}.")
            return first.groupdict()
    return None


def _regex(pattern: str, letter: str, seed: str, lazy: str) -> str:
    parts, seen = [], set()
    for index, part in enumerate(_SPECIAL.split(pattern)):
        name = part[1:-1]
        if index % 2 == 0:
            parts.append(re.escape(part))
        elif not part.startswith("{"):
            parts.append({"**/": "(?:[^/]+/)*", "?": letter}.get(part, f"{letter}*{lazy}"))
        elif name in seen:
            parts.append(f"(?P={name})")
        else:
            seen.add(name)
            parts.append(f"(?P<{name}>{seed if name == 'seed' else letter + '+' + lazy})")
    return "".join(parts)


def match_paths(given: str, folder: Path, warnings: list[str]) -> dict[Path, dict[str, str]]:
    """The paths under `folder` that a pattern matches, each with the names that it gives."""
    path = Path(given).expanduser() if given.startswith("~/") else Path(given)
    if (folder / path).exists():
        return {folder / path: {}}
    try:
        pattern = check_pattern(path.as_posix())
    except ValueError as error:
        raise UserError(f"{given}: {error}.") from None
    found = _glob(pattern, folder, warnings, only_folders=given.endswith("/"))
    if not found:
        fault = "Nothing matches" if _SPECIAL.search(pattern) else "There is no file or folder"
        raise UserError(f"{fault} {folder / path}. Check the path.")
    # A run that crashed before it logged leaves a folder, and must not pass unnoticed.
    if named := re.fullmatch(r"(.*\{\w+\}[^/]*)/.*", pattern):
        used = {parent for match in found for parent in match.parents}
        empty = {r: n for r, n in _glob(named[1], folder, [], True).items() if r not in used}
        arms = {None, *(names.get("arm") for names in found.values())}
        for run, names in empty.items():
            if names.get("seed", "").isdecimal() and names.get("arm") in arms:
                raise UserError(
                    f"Nothing in {run} matches {given}, and no run is left out. Finish that run, "
                    "or move its folder away if it never began."
                )
        if empty:
            places = listing(list(map(str, empty)))
            warnings.append(f"Left out, as nothing in them matches {given}: {places}.")
    return found


def _glob(
    pattern: str, folder: Path, warnings: list[str], only_folders: bool
) -> dict[Path, dict[str, str]]:
    parts = _SPECIAL.split(pattern)
    parts[::2] = map(glob.escape, parts[::2])
    parts[1::2] = ["?*" if "{" in part else re.sub(r"\*+$", "*", part) for part in parts[1::2]]
    # Unlike Path.glob, this takes absolute patterns and passes over hidden files.
    texts = sorted(glob.glob("".join(parts), root_dir=folder, recursive=True))  # noqa: PTH207
    return {
        folder / text: names
        for text in texts
        if not only_folders or (folder / text).is_dir()
        if (names := match_names(pattern, text, warnings, "[^/]")) is not None
    }


def propose_pattern(texts: Sequence[str], wanted: Collection[str]) -> str | None:
    """A guess at the pattern of these paths or names, to offer in a message."""
    paths = [text.split("/") for text in texts]
    if len({len(path) for path in paths}) != 1:
        return None
    free = {"task", *wanted}
    parts = []
    for variants in zip(*paths, strict=True):
        if "tfevents" in variants[0]:
            break  # The folder stands for its event files, whose names hold a time and a host.
        words = [_SEPARATOR.split(variant) for variant in variants]
        if len({len(each) for each in words}) > 1:
            words = [list(variant.rpartition(".")) for variant in variants]
        parts.append("".join(_field(set(word), free) for word in zip(*words, strict=True)))
    return None if free & set(wanted) else "/".join(parts)


def _field(words: set[str], free: set[str]) -> str:
    """What stands for these words in a pattern. The field that it uses is no longer `free`."""
    if len(words) == 1:
        return next(iter(words))
    stems = {re.sub(r"\d{1,6}$", "", word) for word in words}
    if all(re.search(r"-v\d+$", word) for word in words):
        prefix, fields = "", ["task"]
    elif len(stems) == 1 and not stems & words and not re.search(r"\d$", min(stems)):
        prefix, fields = min(stems), ["seed"]
    else:
        prefix, fields = "", [] if all(map(str.isdigit, words)) else ["arm", "task"]
    for field in fields:
        if field in free:
            free.remove(field)
            return f"{prefix}{{{field}}}"
    return "*"
