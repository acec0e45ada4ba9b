"""The `codereview` block of a plan has only the settings of a task bank, in `code/settings.py`."""

from rltrials.environments.released_paths import moved_to_factory

__getattr__ = moved_to_factory(__name__, "CodeReview")
