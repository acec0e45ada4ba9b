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
from rltrials.integrations.dataset.rows import Row, Table
from rltrials.integrations.llm.chat import Chat
from rltrials.integrations.llm.trl.settings import TRLSettings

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


def answers(table: Table, settings: TRLSettings) -> list[tuple[str, ...]]:
    """For each row, the answer that SFT imitates, or the two that DPO compares."""
    for column, key in settings.answer_columns.items():
        if column not in table.columns:
            raise UserError(
                f"{key}: the training file has no column {column!r} with answers for "
                f"{settings.trainer_name}. {suggest(column, table.columns)}"
            )
    return [tuple(_answer(row, it) for it in settings.answer_columns) for row in table.rows]


def _answer(row: Row, column: str) -> str:
    """Published preferences often repeat the prompt before the answer."""
    asked = row.columns["prompt"]
    asked = asked if row.conversational else [{"role": "user", "content": asked}]
    match given := row.columns.get(column):
        case [*before, {"role": "assistant", "content": str(text), **rest}] if not any(
            rest.values()
        ) and before in ([], asked):
            return text
        case str(text) if text:
            return text
        case int(value) | float(value):
            return str(value)
    raise UserError(
        f"{row.where}: the {column} is {given!r:.80}. Give text, or a list of one message of the "
        "assistant's, with text alone. Only the row's own prompt may stand before that."
    )


def labelled(chat: Chat, prompt: Prompt, answer: str) -> dict[str, list[int]]:
    """Only the answer and its end token are trained, after the tokens that evaluation gives."""
    before, after = chat.answered(prompt, answer)
    return {"input_ids": [*before, *after], "labels": [IGNORED] * len(before) + list(after)}


def compared(chat: Chat, prompt: Prompt, chosen: str, rejected: str) -> dict[str, list[int]]:
    (before, better), (_, worse) = (chat.answered(prompt, it) for it in (chosen, rejected))
    return {"prompt_ids": list(before), "chosen_ids": list(better), "rejected_ids": list(worse)}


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
