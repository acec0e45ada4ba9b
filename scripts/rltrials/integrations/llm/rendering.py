"""A prompt as the text that a model reads: by its chat template, or else as plain text."""

import json
from typing import Any

import jinja2

from rltrials.api.text import Prompt
from rltrials.errors import UserError
from rltrials.integrations.llm.settings import LLMSettings


def render(prompt: Prompt, tokenizer: Any, settings: LLMSettings) -> str:
    """Up to and including the lead. Encode it with `add_special_tokens=False`."""
    if not (settings.chat_template and tokenizer.chat_template):
        return _start(tokenizer) + _plain(prompt)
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


def _start(tokenizer: Any) -> str:
    """The token that the tokenizer puts before any text, if there is one."""
    return tokenizer.bos_token if tokenizer.encode("a")[0] == tokenizer.bos_token_id else ""


def _plain(prompt: Prompt) -> str:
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
