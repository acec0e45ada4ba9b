"""A data set's rows and reward functions, as TRL's trainers take them.

TRL gets each prompt as the text that evaluation shows the model, with the number of its row. The
reward functions get the row itself back, so neither depends on how TRL would read the columns.
"""

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from rltrials.api.text import Prompt
from rltrials.api.user_code import user_code_errors
from rltrials.errors import UserError, suggest

Row = dict[str, Any]
IGNORED = -100
"""The label of a token that is not trained."""


@runtime_checkable
class Rows(Protocol):
    """What TRL needs of an environment."""

    def training_rows(self) -> list[Row]: ...

    def reward_functions(self) -> Sequence[Any]:
        """Each has a `name`, a `function` and a `weight`."""


def order(count: int, budget: int, seed: int, shuffle: bool) -> list[int]:
    """The rows of a whole run. As one epoch, it has no short batch and resumes exactly."""
    generator = np.random.default_rng(seed)
    epochs = (
        generator.permutation(count) if shuffle else np.arange(count)
        for _ in range(-(-budget // count))
    )
    return np.concatenate(list(epochs))[:budget].tolist()


def prompt(row: Row) -> Prompt:
    given, tools = row["prompt"], row.get("tools") or ()
    return (
        Prompt(given, tools=tools)
        if isinstance(given, str)
        else Prompt("", messages=given, tools=tools)
    )


def completions(rows: Sequence[Row], column: str) -> list[str]:
    """The answers that SFT imitates."""
    if column not in rows[0]:
        raise UserError(
            f"learner.completion_column: the training file has no column {column!r} with answers "
            f"to imitate. {suggest(column, rows[0])}"
        )
    texts = []
    for number, row in enumerate(rows, start=1):
        match row[column]:
            case [{"role": "assistant", "content": str(text), **rest}] if not any(rest.values()):
                texts.append(text)
            case str(text) if text:
                texts.append(text)
            case int(value) | float(value):
                texts.append(str(value))
            case other:
                raise UserError(
                    f"Row {number} of the training file has {other!r:.80} as its {column}. Give "
                    "text, or a list of one message of the assistant's, with text alone."
                )
    return texts


def labelled(tokenizer: Any, question: str, answer: str) -> Row:
    """Only the answer and its end token are trained, after the tokens that evaluation gives."""
    before, whole, alone = tokenizer([question, question + answer, answer])["input_ids"]
    after = whole[len(before) :] if whole[: len(before)] == before else alone
    after = [*after, tokenizer.eos_token_id]
    return {"input_ids": before + after, "labels": [IGNORED] * len(before) + after}


def reward_function(
    name: str, function: Any, rows: Sequence[Row], decode: Callable[[int, list[int]], str]
) -> Callable[..., Any]:
    """`decode` reads an answer to a row as evaluation does, whereas TRL drops special tokens."""

    def call(row: list[int], prompts: list[str], completions: list[Any], **others: Any) -> Any:
        completions = list(map(decode, row, others["completion_ids"]))
        asked = [copy.deepcopy(rows[number]) for number in row]  # A function may alter them.
        columns = {key: [each[key] for each in asked] for key in asked[0]}
        if not isinstance(asked[0]["prompt"], str):
            completions = [[{"role": "assistant", "content": text}] for text in completions]
        columns["prompts"] = columns.pop("prompt")
        return function(**columns | others, completions=completions)

    def reward(**given: Any) -> Any:
        with user_code_errors(f"The reward function {name}"):
            return call(**given)

    async def awaited(**given: Any) -> Any:
        with user_code_errors(f"The reward function {name}"):
            return await call(**given)

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    wrapper: Any = awaited if is_async else reward
    wrapper.__name__ = name
    return wrapper
