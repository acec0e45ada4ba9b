"""What the package adds besides its kind and its command."""

from pathlib import Path

from rltrials import Plugin

PLUGIN = Plugin(starters={"bandit": Path(__file__).with_name("bandit.yaml")})
