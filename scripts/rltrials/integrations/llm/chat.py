"""Between text and tokens. Training and evaluation both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rltrials.api.text import Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm.rendering import render
from rltrials.integrations.llm.settings import LLMSettings

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class TokenizedPrompt:
    """A prompt in tokens."""

    prompt: Prompt
    tokens: Tokens
    choices: tuple[Tokens, ...]
    """Each choice, up to the free text that follows it or else to an end token."""
    constrained: bool
    free_tokens: int
    """The most tokens of free text."""
    ranked: tuple[Tokens, ...] = ()
    """The choices without an end token, if one is drawn by their likelihoods."""


class Chat:
    def __init__(self, tokenizer: Any, model: Any, settings: LLMSettings) -> None:
        self._tokenizer = tokenizer
        self._settings = settings
        self._context = getattr(model.config, "max_position_embeddings", None)
        for option in settings.chat_options:
            if not tokenizer.chat_template or option not in tokenizer.get_chat_template():
                raise UserError(
                    f"learner.chat_options: the chat template of {settings.model} has no option "
                    f"{option!r}. Correct it, or remove it."
                )
        ends = model.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self.ends: Tokens = tuple(token for token in ends if token is not None)
        if not self.ends:
            raise UserError(f"{settings.model} has no end token. Set `eos_token` in its tokenizer.")

    def tokenize(self, prompt: Prompt, choice_only: bool = False) -> TokenizedPrompt:
        text = render(prompt, self._tokenizer, self._settings)
        tokens = self._encode(text)
        constrained = self._settings.constrain and bool(prompt.choices)
        ends_at_choice = prompt.then is None or (constrained and choice_only)
        then, end = ("", self.ends[:1]) if ends_at_choice else (prompt.then, ())
        written = tuple(self._continuation(text, tokens, f"{it}{then}") for it in prompt.choices)
        ranked = written if self._settings.choose_by == "likelihood" and len(written) > 1 else ()
        free_tokens = 0 if constrained and ends_at_choice else self._settings.max_new_tokens
        longest = free_tokens + max(map(len, ranked), default=0)
        if self._context is not None and len(tokens) + longest > self._context:
            raise UserError(
                f"A prompt of {len(tokens)} tokens and an answer of {longest} exceed the "
                f"{self._context} that {self._settings.model} can read: {prompt.latest!r:.80}... "
                "Lower learner.max_new_tokens, or use shorter prompts."
            )
        choices = tuple(choice + end for choice in written)
        return TokenizedPrompt(prompt, tokens, choices, constrained, free_tokens, ranked)

    def text(self, question: TokenizedPrompt, tokens: Sequence[int]) -> str:
        """What `tokens` add to the question."""
        # Decoded alone, they would lose a leading space with some tokenizers.
        context = list(question.tokens[-4:])
        written = [token for token in tokens if token not in self.ends]
        return self._decode(context + written)[len(self._decode(context)) :]

    def _continuation(self, text: str, tokens: Tokens, more: str) -> Tokens:
        """The tokens that `more` has after `text`, unless the two would merge at the seam."""
        whole = self._encode(text + more)
        return whole[len(tokens) :] if whole[: len(tokens)] == tokens else self._encode(more)

    def _encode(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False))

    def _decode(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
