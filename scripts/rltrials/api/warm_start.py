"""What the bundled learners ask of the arm that they start from."""

import json
from collections.abc import Mapping
from typing import Any

from rltrials.errors import UserError


def require_alike(own: Mapping[str, Any], source: Mapping[str, Any]) -> None:
    """Both hold the settings that decide what a policy's weights mean, by name."""
    for key in {**own, **source}:
        if own.get(key) != source.get(key):
            ours, theirs = (json.dumps(side.get(key), default=str) for side in (own, source))
            raise UserError(
                f"Its learner.{key} is {ours}, but that policy's is {theirs}. Give both the same."
            )
