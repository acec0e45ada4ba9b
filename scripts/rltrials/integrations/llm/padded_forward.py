"""The padded pass: one row for each sequence, which every causal model can read."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch.nn.utils.rnn import pad_sequence

from rltrials.integrations.llm.chat import Tokens
from rltrials.integrations.llm.completion import Completion
from rltrials.integrations.llm.loading import Model


class PaddedForward:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._head_is_all = False

    def hidden(self, sequences: Sequence[Tokens], places: Sequence[Sequence[int]]) -> torch.Tensor:
        """What the head reads at each of a sequence's `places`: (all places, hidden size)."""
        longest, row_of = _rows(sequences)
        rows = [row_of[it] for it, some in zip(sequences, places, strict=True) for _ in some]
        columns = [place for some in places for place in some]
        head, read = self._model.get_output_embeddings(), []

        def intercept(_: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
            read.append(inputs[0])
            return inputs[0][:1, -1:]

        with head.register_forward_pre_hook(intercept):
            logits = self._model(**self._batch(longest, "right"), use_cache=False).logits
        self._head_is_all = torch.equal(logits.float(), head(read[0][:1, -1:]).float())
        return read[0][rows, columns]

    def head(self, hidden: torch.Tensor) -> torch.Tensor:
        """The logits: (places, vocabulary)."""
        head = self._model.get_output_embeddings()
        if self._head_is_all:
            return head(hidden).float()
        # The model goes on to scale or cap its logits, so it is run with these states put in.
        with head.register_forward_pre_hook(lambda *_: hidden[None]):
            return self._model(**self._batch([(0,)], "right"), use_cache=False).logits[0].float()

    def write(
        self,
        completions: Sequence[Completion],
        pick: Callable[[Sequence[Completion], torch.Tensor], torch.Tensor],
    ) -> None:
        """Finish the completions. `generate` knows each model's cache; `pick` chooses tokens."""

        def loop(
            model: Model,
            input_ids: torch.Tensor,
            logits_processor: Any,
            stopping_criteria: Any,
            generation_config: Any,
            **state: Any,
        ) -> None:
            """In place of `generate`'s own, which would pick again, and wait to see if it ends."""
            outputs = model._prefill(input_ids, generation_config, state)
            while True:
                tokens = pick(completions, outputs.logits[:, -1].float())
                if all(completion.done for completion in completions):
                    return
                state = model._update_model_kwargs_for_generation(outputs, state)
                input_ids = torch.cat([input_ids, tokens[:, None]], 1)
                outputs = model(
                    **model.prepare_inputs_for_generation(
                        input_ids, next_sequence_length=1, **state
                    )
                )

        questions = [completion.question for completion in completions]
        self._model.generate(
            **self._batch([completion.context for completion in completions], "left"),
            max_new_tokens=max(
                question.free_tokens + max(map(len, question.choices), default=0)
                for question in questions
            ),
            custom_generate=loop,
            use_cache=True,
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


def _rows(sequences: Sequence[Tokens]) -> tuple[list[Tokens], dict[Tokens, int]]:
    """The sequences to read, and the row of each. A chat's turns all lie in the row of its last."""
    longest: list[Tokens] = []
    row_of = {}
    for sequence in sorted(set(sequences), reverse=True):
        if not longest or longest[-1][: len(sequence)] != sequence:
            longest.append(sequence)
        row_of[sequence] = len(longest) - 1
    return longest, row_of
