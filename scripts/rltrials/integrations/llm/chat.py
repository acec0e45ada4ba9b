"""Between text and tokens. Training and evaluation both come through here."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from rltrials.api.text import Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm.settings import ModelSettings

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
    def __init__(self, tokenizer: Any, model: Any, settings: ModelSettings) -> None:
        self._tokenizer = tokenizer
        self._settings = settings
        self._context = getattr(model.config, "max_position_embeddings", None)
        check_options(tokenizer, settings)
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

    def answered(self, prompt: Prompt, answer: str) -> tuple[Tokens, Tokens]:
        """A prompt, and an answer with its end token, as if the model had written it."""
        tokens = self._encode(text := render(prompt, self._tokenizer, self._settings))
        return tokens, self._continuation(text, tokens, answer) + self.ends[:1]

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


def check_options(tokenizer: Any, settings: ModelSettings) -> None:
    for option in settings.chat_options:
        template = tokenizer.get_chat_template() if tokenizer.chat_template else ""
        if option not in re.findall(r"\w+", template):
            raise UserError(
                f"learner.chat_options: the chat template of {settings.model} has no option "
                f"{option!r}. Correct it, or remove it."
            )


def render(prompt: Prompt, tokenizer: Any, settings: ModelSettings) -> str:
    """Up to and including the lead. Encode it with `add_special_tokens=False`."""
    if not (settings.chat_template and tokenizer.chat_template):
        return start_token(tokenizer) + plain(prompt)
    tools = list(prompt.tools) or None
    # A template that knows no tools would drop them without a word.
    uses_tools = tools or any(message.get("tool_calls") for message in prompt.messages)
    known = not uses_tools or "tools" in tokenizer.get_chat_template(tools=tools)
    try:
        text: str = tokenizer.apply_chat_template(
            prompt.conversation if known else _with_tools_as_text(prompt),
            tools=tools if known else None,
            tokenize=False,
            add_generation_prompt=True,
            **settings.chat_options,
        )
    except jinja2.TemplateError as error:
        raise UserError(
            f"The chat template of {settings.model} refuses this task's prompts: "
            f"{error}. Use another model."
        ) from None
    return text + prompt.lead


def start_token(tokenizer: Any) -> str:
    """The token that the tokenizer puts before any text, if there is one."""
    return tokenizer.bos_token if tokenizer.encode("a")[0] == tokenizer.bos_token_id else ""


def plain(prompt: Prompt) -> str:
    """A single question stands as it is, to be continued. In a chat, each turn names its role."""
    chat = _with_tools_as_text(prompt)
    if [message["role"] for message in chat] in (["user"], ["system", "user"]):
        text = "\n\n".join(message["content"] for message in chat)
        return f"{text}\n{prompt.lead}" if prompt.lead else text
    turns = [f"{message['role'].capitalize()}: {message['content']}" for message in chat]
    return "\n\n".join([*turns, f"Assistant: {prompt.lead}" if prompt.lead else "Assistant:"])


def _with_tools_as_text(prompt: Prompt) -> list[dict[str, Any]]:
    """The chat with its tools in the system message, and each call in its message's content."""
    chat = []
    for message in prompt.conversation:
        calls = [json.dumps(call.get("function", call)) for call in message.get("tool_calls") or ()]
        content = "\n".join(filter(None, [message.get("content"), *calls]))
        chat.append({"role": message["role"], "content": content})
    if prompt.tools:
        system = [chat.pop(0)["content"]] if chat[0]["role"] == "system" else []
        tools = "\n".join(["Tools:", *map(json.dumps, prompt.tools)])
        chat.insert(0, {"role": "system", "content": "\n\n".join([*system, tools])})
    return chat
