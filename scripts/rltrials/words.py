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


def named(name: object) -> str:
    """Marks an arm or a task in a sentence that is stored, since `new` is also a word."""
    return f"\x02{name}\x03"


def with_labels(marked: str, labels: Mapping[str, str]) -> str:
    return re.sub("(?s)\x02(.*?)\x03", lambda found: labels.get(found[1], found[1]), marked)


def unmarked(marked: str, originals: dict[str, str]) -> str:
    """As it is stored. `originals` keeps the marked form under that, for labels to come."""
    if (plain := with_labels(marked, {})) != marked:
        originals[plain] = marked
    return plain


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_sentence(label: str) -> str:
    """Without its first capital, unless it begins with a name like IQM."""
    return label[:1].lower() + label[1:] if label[1:2].islower() else label
