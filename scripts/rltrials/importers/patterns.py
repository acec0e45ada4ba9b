"""Patterns that name a run's arm, task and seed, as `runs/{task}__{arm}__{seed}__*` does."""

import glob
import re
from pathlib import Path

from rltrials.errors import UserError, abridged, suggest

NAMES = ("arm", "task", "seed")
EXAMPLE = "{task}__{arm}__{seed}__*"
_SPECIAL = re.compile(r"(\{\w*\}|\*\*/|\*+|\?)")


class NoFiles(UserError):
    """A path or a pattern names nothing that exists."""


def check_pattern(pattern: str) -> str:
    for name in re.findall(r"\{(\w*)\}", pattern):
        if name not in NAMES:
            raise ValueError(f"{{{name}}} is not known. {suggest(name, NAMES)} Use * for the rest")
    return pattern


def match_names(pattern: str, text: str, letter: str = ".") -> dict[str, str] | None:
    """What the pattern's fields stand for in `text`, or None if it does not fit.

    A field is made of what the expression `letter` matches. A seed is a number where it can be,
    with all of its digits.
    """
    for seed in (r"(?<!\d)\d+", f"{letter}+"):
        short = re.fullmatch(_regex(pattern, letter, seed, lazy="?"), text)
        long = re.fullmatch(_regex(pattern, letter, seed, lazy=""), text)
        if short and long:
            if short.groupdict() != long.groupdict():
                raise UserError(
                    f"{text} fits {pattern} in several ways, as {short.groupdict()} and as "
                    f"{long.groupdict()}. Spell out more of it in the pattern, or rename the runs "
                    "so that no name holds what separates the names."
                )
            return short.groupdict()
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
    found = _glob(pattern, folder, only_folders=given.endswith("/"))
    if not found:
        fault = "Nothing matches" if _SPECIAL.search(pattern) else "There is no file or folder"
        raise NoFiles(f"{fault} {folder / path}. Check the path.")
    # A run that crashed before it logged leaves a folder, and must not pass unnoticed.
    if named := re.fullmatch(r"(.*\{\w+\}[^/]*)/.*", pattern):
        used = {parent for match in found for parent in match.parents}
        empty = {r: n for r, n in _glob(named[1], folder, True).items() if r not in used}
        arms = {None, *(names.get("arm") for names in found.values())}
        for run, names in empty.items():
            if names.get("seed", "").isdecimal() and names.get("arm") in arms:
                raise UserError(
                    f"Nothing in {run} matches {given}, and no run is left out. Finish that run, "
                    "or move its folder away if it never began."
                )
        if empty:
            places = abridged(list(map(str, empty)))
            warnings.append(f"Left out, as nothing in them matches {given}: {places}.")
    return found


def _glob(pattern: str, folder: Path, only_folders: bool) -> dict[Path, dict[str, str]]:
    parts = _SPECIAL.split(pattern)
    parts[::2] = map(glob.escape, parts[::2])
    parts[1::2] = ["?*" if "{" in part else re.sub(r"\*+$", "*", part) for part in parts[1::2]]
    # Unlike Path.glob, this takes absolute patterns and passes over hidden files.
    texts = sorted(glob.glob("".join(parts), root_dir=folder, recursive=True))  # noqa: PTH207
    return {
        folder / text: names
        for text in texts
        if not only_folders or (folder / text).is_dir()
        if (names := match_names(pattern, text, "[^/]")) is not None
    }
