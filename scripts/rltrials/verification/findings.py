"""What a verification found."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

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
    if isinstance(stored, dict) and isinstance(computed, dict):
        for key in stored | computed:
            if key not in ignored:
                inner = f"{where}.{key}".lstrip(".")
                yield from differences(stored.get(key), computed.get(key), ignored, inner)
    elif _is_list(stored) and _is_list(computed) and len(stored) == len(computed):
        for index, (first, second) in enumerate(zip(stored, computed, strict=True)):
            yield from differences(first, second, ignored, f"{where}[{index}]")
    elif stored != computed and not _are_close(stored, computed):
        yield f"{where} is {stored!r:.80}, and should be {computed!r:.80}"


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _are_close(first: object, second: object) -> bool:
    if not (isinstance(first, float) and isinstance(second, float)):
        return False
    return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)
