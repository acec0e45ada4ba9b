"""A user's trainer may have pickled an environment, whose class used to be in `settings`."""

import importlib
from collections.abc import Callable


def moved_to_factory(settings: str, factory: str) -> Callable[[str], object]:
    """The `__getattr__` of a settings module, through which pickle finds the factory's class."""

    def find(name: str) -> object:
        if name != factory:
            raise AttributeError(f"module {settings!r} has no attribute {name!r}")
        return getattr(importlib.import_module(settings.replace(".settings", ".factory")), name)

    return find
