"""What a verification found."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rltrials.api.settings.trees import mismatches
from rltrials.errors import UserError


@dataclass
class Findings:
    """Each entry is a sentence."""

    passed: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Each names the file that is at fault."""
    limits: list[str] = field(default_factory=list)
    """What could not be checked, or cannot be proved."""
    results: list[str] = field(default_factory=list)
    """The registration, the disclosures and the verdicts, as they were computed here."""

    @contextmanager
    def check(self, passed: str = "") -> Iterator[None]:
        """A file that cannot be read is a fault. If the block finds none, it has `passed`."""
        before = len(self.faults)
        try:
            yield
        except UserError as error:
            self.faults.append(str(error))
        except OSError as error:
            self.faults.append(f"{error.filename} cannot be read: {error.strerror}.")
        if passed and len(self.faults) == before:
            self.passed.append(passed)


def differences(
    stored: Any, computed: Any, ignored: Collection[str] = (), where: str = ""
) -> Iterator[str]:
    """Where two trees of JSON differ. Last digits may, as another machine rounds differently."""
    for it in mismatches(stored, computed, by_item=True, keys=(where,)):
        same = it.before == it.after or _are_close(it.before, it.after)
        if not same and set(it.keys).isdisjoint(ignored):
            yield f"{it.place} is {it.before!r:.80}, and should be {it.after!r:.80}"


def _are_close(first: object, second: object) -> bool:
    if not (isinstance(first, float) and isinstance(second, float)):
        return False
    return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)
