"""A data set's rows and reward functions, as TRL's trainers take them.

TRL gets each prompt as the text that evaluation shows the model, with the number of its row. The
reward functions get the row itself back, so neither depends on how TRL would read the columns.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rltrials.api.text import Prompt
from rltrials.api.user_code import user_code_errors
from rltrials.errors import UserError, suggest
from rltrials.integrations.dataset.rewards import Reward, arguments
from rltrials.integrations.dataset.rows import Table
from rltrials.integrations.llm.chat import Chat

IGNORED = -100
"""The label of a token that is not trained."""


def order(count: int, budget: int, seed: int, shuffle: bool) -> list[int]:
    """The rows of a whole run. As one epoch, it has no short batch and resumes exactly."""
    generator = np.random.default_rng(seed)
    epochs = (
        generator.permutation(count) if shuffle else np.arange(count)
        for _ in range(-(-budget // count))
    )
    return np.concatenate(list(epochs))[:budget].tolist()


def completions(table: Table, column: str) -> list[str]:
    """The answers that SFT imitates."""
    if column not in table.columns:
        raise UserError(
            f"learner.completion_column: the training file has no column {column!r} with answers "
            f"to imitate. {suggest(column, table.columns)}"
        )
    texts = []
    for row in table.rows:
        match row.columns.get(column):
            case [{"role": "assistant", "content": str(text), **rest}] if not any(rest.values()):
                texts.append(text)
            case str(text) if text:
                texts.append(text)
            case int(value) | float(value):
                texts.append(str(value))
            case other:
                raise UserError(
                    f"{row.where}: the {column} is {other!r:.80}. Give text, or a list of one "
                    "message of the assistant's, with text alone."
                )
    return texts


def labelled(chat: Chat, prompt: Prompt, answer: str) -> dict[str, list[int]]:
    """Only the answer and its end token are trained, after the tokens that evaluation gives."""
    before, after = chat.answered(prompt, answer)
    return {"input_ids": [*before, *after], "labels": [IGNORED] * len(before) + list(after)}


def reward_function(reward: Reward, table: Table, chat: Chat) -> Callable[..., Any]:
    """It reads an answer as evaluation does, whereas TRL drops special tokens."""
    function, doing = reward.function, f"The reward function {reward.name}"

    def call(row: list[int], prompts: list[str], completions: list[Any], **others: Any) -> Any:
        rows = [table.rows[number] for number in row]
        questions = [chat.tokenize(each.prompt) for each in rows]
        texts = list(map(chat.text, questions, others["completion_ids"]))
        return function(**arguments(table, rows, texts) | others | dict(reward.options))

    def called(**given: Any) -> Any:
        with user_code_errors(doing):
            return call(**given)

    async def awaited(**given: Any) -> Any:
        with user_code_errors(doing):
            return await call(**given)

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    wrapper: Any = awaited if is_async else called
    wrapper.__name__ = reward.name
    return wrapper
