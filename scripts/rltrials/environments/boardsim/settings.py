"""`environment: {kind: boardsim}` in a plan."""

from typing import Literal

from rltrials.settings.base import Settings
from rltrials.settings.types import NonNegative


class BoardSimSettings(Settings):
    reward: Literal["aligned", "original"] = "aligned"
    """`aligned` is the change in profitability; `original` mostly rewards votes and a sale."""
    invalid_penalty: NonNegative = 0.5
    """Taken from the reward for an answer that names no option. The board then decides alone."""
    prompt: Literal["full", "brief"] = "full"
    """`brief` shows only the event and its options; `full` adds the company and the board."""
    shuffle_options: bool = True
    """Show each round's options in an order drawn from the episode's seed."""
    pitch_scorer: Literal["tfidf", "minilm"] = "tfidf"
    """Compare pitches with the members' creeds by their words, or by MiniLM embeddings."""
    probe: bool = True
    """In evaluation, also ask who will oppose an option, before the votes are shown."""
