"""The command `rltrials pulls`."""

from pathlib import Path

import rltrials


def pulls(results: Path, arm: str, seed: int = 1):
    """Show the lever that a run's final policy pulls."""
    policy = rltrials.load(results).policy(arm, seed)
    print(f"{arm} pulls lever {policy(0)}.")
