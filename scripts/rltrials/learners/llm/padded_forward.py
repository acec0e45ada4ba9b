"""The padded pass: one row for each sequence, which every causal model can read."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch.nn.utils.rnn import pad_sequence

from rltrials.learners.llm.chat import Tokens
from rltrials.learners.llm.completion import Completion
from rltrials.learners.llm.loading import Model


class PaddedForward:
    def __init__(self, model: Model) -> None:
        self._model = model

    def logits(self, sequences: Sequence[Tokens], places: Sequence[Sequence[int]]) -> torch.Tensor:
        """The logits that follow each of a sequence's `places`: (all places, vocabulary)."""
        device = self._model.device
        rows = [row for row, some in enumerate(places) for _ in some]
        columns = torch.tensor([place for some in places for place in some], device=device)
        inputs = self._batch(sequences, "right")
        if "logits_to_keep" in inspect.signature(self._model.get_base_model().forward).parameters:
            inputs["logits_to_keep"], columns = columns.unique(return_inverse=True)
        return self._model(**inputs, use_cache=False).logits[rows, columns].float()

    def write(
        self,
        completions: Sequence[Completion],
        pick: Callable[[Sequence[Completion], torch.Tensor], None],
    ) -> None:
        """Finish the completions. `generate` knows each model's cache; `pick` chooses tokens."""

        def steer(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            rows = [row for row, completion in enumerate(completions) if not completion.done]
            pick([completions[row] for row in rows], logits[rows].float())
            picked = torch.tensor([[each.tokens[-1]] for each in completions], device=logits.device)
            return torch.full_like(logits, -torch.inf).scatter(1, picked, 0)

        def done(tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([each.done for each in completions], device=tokens.device)

        questions = [completion.question for completion in completions]
        self._model.generate(
            **self._batch([completion.context for completion in completions], "left"),
            max_new_tokens=max(
                question.free_tokens + max(map(len, question.choices), default=0)
                for question in questions
            ),
            logits_processor=[steer],
            stopping_criteria=[done],
            do_sample=False,
            use_cache=True,
            eos_token_id=None,
            pad_token_id=0,
        )

    def _batch(
        self, sequences: Sequence[Tokens], side: Literal["left", "right"]
    ) -> dict[str, torch.Tensor]:
        rows = [torch.tensor(sequence, device=self._model.device) for sequence in sequences]
        # Masked by length: the pad token is often the end token, which a chat also contains.
        present = [torch.ones_like(row) for row in rows]
        return {
            "input_ids": pad_sequence(rows, batch_first=True, padding_side=side),
            "attention_mask": pad_sequence(present, batch_first=True, padding_side=side),
        }
