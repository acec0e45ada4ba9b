"""`environment: {kind: boardsim}` in a plan."""

from typing import Literal, Self

from pydantic import model_validator

from rltrials import NonNegative, Settings


class BoardSimSettings(Settings):
    reward: Literal["aligned", "original"] = "aligned"
    """`aligned` is the change in profitability; `original` mostly rewards votes and a sale."""
    invalid_penalty: NonNegative = 0.5
    """Taken from the reward for an answer that names no option. The board then decides alone."""
    prompt: Literal["full", "brief", "choice"] = "full"
    """`brief` shows only the event and its options; `full` adds the company and the board.
    `choice` is like `brief`, but asks for no pitch."""
    shuffle_options: bool = True
    """Show each round's options in an order drawn from the episode's seed."""
    pitch_scorer: Literal["tfidf", "minilm"] = "tfidf"
    """Compare pitches with the members' creeds by their words, or by MiniLM embeddings."""
    probe: bool = True
    """In evaluation, also ask who will oppose an option, before the votes are shown."""
    held_out_wordings: bool = False
    """In evaluation, play each game again with the events and options in words that training never
    shows. This adds the metric `held_out_profitability`, and `length` then counts both games."""

    @model_validator(mode="after")
    def _nothing_gives_the_wording_away(self) -> Self:
        if self.held_out_wordings and self.prompt == "full":
            raise ValueError(
                "`held_out_wordings` needs `prompt: brief` or `prompt: choice`, since the full "
                "prompt explains each option in the words of training"
            )
        return self
