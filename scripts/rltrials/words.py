"""Numbers, counts, lists, times and sizes as they stand in a sentence."""

import re
from collections.abc import Iterable, Mapping, Sequence

NONE = "n/a"


def number(value: float | None, digits: int = 3) -> str:
    """So many significant digits, or all that stand before the point."""
    if value is None:
        return NONE
    whole = 10 ** (digits - 1) <= abs(value) < 1e12
    return f"{value:,.0f}" if whole else f"{value + 0.0:,.{digits}g}"


def interval(bounds: Sequence[float] | None, digits: int = 3) -> str:
    return " to ".join(number(bound, digits) for bound in bounds) if bounds else NONE


def span(counts: Iterable[int]) -> str:
    """One number, or the least and the most."""
    least, *others = sorted(set(counts)) or [0]
    return f"{least:,} to {others[-1]:,}" if others else f"{least:,}"


def plural(count: int, noun: str) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(count, noun)}"


def listing(items: Iterable[object], word: str = "and") -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} {word} {last}" if others else last


def moment(utc: str) -> str:
    return utc.replace("T", " ").replace("Z", " UTC")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "?"
    for unit, size in (("days", 86400), ("h", 3600)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def size(count: float) -> str:
    """Of that many bytes."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def relabelled(text: str, labels: Mapping[str, str]) -> str:
    """A stored sentence with labels for its names, except in code, paths and settings.

    A name like `new` or `random` is also a word, so it counts only where a name could stand. One
    like `2` might be a seed or a count, and stays.
    """
    before = r"(?:^|[(]|[,.:] |\b(?:of|[Ff]or|and|or|against|arms?|tasks?|[Oo]n|with) )$"
    after = r"$|[,.:;)]| [(]| (?:and|or|against|are|is|was|were|has|have|at|each|that|failed)\b"

    def label(found: re.Match[str]) -> str:
        name, start, end = found[0], *found.span()
        placed = re.search(before, text[:start]) and re.match(after, text[end:])
        return labels.get(name, name) if placed or not name.isalpha() else name

    labels = {name: it for name, it in labels.items() if any(map(str.isalpha, name))}
    names = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    pattern = rf"`[^`]*`|(?<![\w./-])(?:{names})(?![\w/-]|\.\w)"
    return re.sub(pattern, label, text) if labels else text


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_sentence(label: str) -> str:
    """Without its first capital, unless it begins with a name like IQM."""
    return label[:1].lower() + label[1:] if label[1:2].islower() else label
