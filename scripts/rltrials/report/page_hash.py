"""The last line of report.html, which binds the page to its own text and to its statistics."""

import hashlib
from pathlib import Path

from rltrials.storage.stats import Stats


def with_hash(page: str, stats: Stats) -> str:
    text = page.replace("\r\n", "\n").replace("\r", "\n")
    digest = hashlib.sha256(f"{stats.sha256}{text}".encode()).hexdigest()
    return f"{text}\n<!-- sha256 {digest} -->\n"


def is_page_of(report: Path, stats: Stats) -> bool:
    """Whether it was drawn from these statistics, and not edited since."""
    text = report.read_text(encoding="utf-8", errors="replace")
    return text == with_hash(text.rpartition("\n<!-- sha256 ")[0], stats)
