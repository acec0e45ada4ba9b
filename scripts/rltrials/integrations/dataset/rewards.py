"""Call reward functions as TRL does, and refuse what they must not return."""

import asyncio
import atexit
import copy
import inspect
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from rltrials.api.text import Answer
from rltrials.api.user_code import defined_at, load, user_code_errors
from rltrials.errors import UserError, suggest
from rltrials.integrations.dataset.rows import RESERVED, Row, Table
from rltrials.integrations.dataset.settings import RANDOM, RewardSettings

TRIAL_ANSWERS = (Answer("The answer is 42.", tokens=(1, 2, 3)), Answer("", tokens=(0,)))
TRIAL_SECONDS = 1
"""For one function on one file, since a function may run code or ask a judge."""


class TrainerState:
    """A function's `trainer_state` where TRL does not train. A run is one epoch, as there."""

    num_train_epochs = 1
    is_world_process_zero = is_local_process_zero = True
    log_history: Sequence[dict[str, float]] = ()

    def __init__(self, max_steps: int = 1) -> None:
        self.global_step = 0
        """The optimiser's steps so far."""
        self.told_budget = False
        """If so, a longer run would have been rewarded otherwise, and cannot go on from this."""
        self._max_steps = max_steps

    @property
    def max_steps(self) -> int:
        self.told_budget = True
        return self._max_steps

    @property
    def epoch(self) -> float:
        return self.global_step / self.max_steps


def coin_flip(completions: Sequence[Any], **columns: Any) -> list[float]:
    """The random control: 0 or 1, whatever the answer."""
    return [float(random.random() < 0.5) for _ in completions]


@dataclass(frozen=True)
class Reward:
    name: str
    function: Callable[..., Any]
    weight: float
    options: tuple[tuple[str, Any], ...] = ()
    """Further arguments of every call."""

    @classmethod
    def named(cls, name: str, settings: RewardSettings) -> Self:
        path, options = str(settings.function), settings.options
        function = coin_flip if path == RANDOM else load(path)
        with user_code_errors(f"Making the reward function {name} with its options"):
            if inspect.isclass(function) or (options and _makes_function(function)):
                function, options = function(**options), {}
        if not callable(function):
            raise UserError(f"environment.rewards: {path} gives {function!r:.80}, and no function.")
        return cls(name, function, settings.weight, tuple(options.items()))

    def scores(
        self,
        table: Table,
        row: Row,
        answers: Sequence[Answer],
        seed: int,
        state: TrainerState | None = None,
    ) -> list[float | None]:
        """One for each answer to a row. None means that the function does not apply to it.

        Without a `state`, it is that of step 0, so that all policies are judged by one function.
        """
        doing = f"{row.where}: scoring the answer {answers[0].text!r:.80} with {self.name}"
        with user_code_errors(doing), _seeded(seed):
            given = self.function(
                **arguments(table, [row] * len(answers), [answer.text for answer in answers]),
                **dict(self.options),
                completion_ids=[
                    list(it.tokens) if it.tokens or not it.text else _NoTokens() for it in answers
                ],
                trainer_state=state or TrainerState(),
                log_extra=_discard,
                log_metric=_discard,
            )
            if inspect.iscoroutine(given):
                given = _event_loop().run(given)
        given = given.tolist() if hasattr(given, "tolist") else given
        if not isinstance(given, list | tuple) or len(given) != len(answers):
            fault = f"for {len(answers)} completion(s). Return a list with a number for each"
        elif not all(score is None or _is_finite(score) for score in given):
            fault = "as scores. Give finite numbers, or None where the function does not apply"
        else:
            return [None if score is None else float(score) for score in given]
        raise UserError(f"{row.where}: {defined_at(self.function)} returned {given!r:.80} {fault}.")

    def check(self, table: Table) -> None:
        """Look for its columns in every row, and try it on as many as a moment allows."""
        with user_code_errors(f"Reading the arguments of {self.name}"):
            taken = inspect.signature(self.function).parameters.values()
        place = defined_at(self.function)
        if not any(argument.kind is argument.VAR_KEYWORD for argument in taken):
            raise UserError(f"{place} is given every column, so add `**kwargs` to its arguments.")
        for argument in taken:
            by_name = argument.kind in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY)
            given = argument.name in (*RESERVED, *dict(self.options))
            if by_name and argument.default is argument.empty and not given:
                if argument.name == "prompt":
                    raise UserError(f"{place} gets the prompts as `prompts`. Rename its argument.")
                table.require(argument.name, f"{place} takes as an argument")
        # `**kwargs` would swallow a misspelt option.
        named = [it.name for it in taken if it.kind is not it.VAR_KEYWORD]
        for option, _ in self.options:
            if option in (*RESERVED, *table.columns):
                raise UserError(f"{place} gets {option!r} from the data. Rename that option.")
            if option not in named:
                raise UserError(f"{place} has no argument {option!r}. {suggest(option, named)}")
        self.scores(table, table.rows[0], TRIAL_ANSWERS[:1], seed=0)
        deadline = time.monotonic() + TRIAL_SECONDS
        for row in table.rows:
            self.scores(table, row, TRIAL_ANSWERS, seed=0)
            if time.monotonic() > deadline:
                break


def _makes_function(given: Callable[..., Any]) -> bool:
    taken = inspect.signature(given).parameters.values()
    return not any(it.name in RESERVED or it.kind is it.VAR_KEYWORD for it in taken)


def arguments(table: Table, rows: Sequence[Row], texts: Sequence[str]) -> dict[str, Any]:
    """What a function is told of these answers to these rows. It may alter its copies."""
    filled = [copy.deepcopy(table.filled(row)) for row in rows]
    columns = {name: [row[name] for row in filled] for name in table.columns}
    columns["prompts"] = columns.pop("prompt")
    columns["completions"] = [
        [{"role": "assistant", "content": text}] if row.conversational else text
        for row, text in zip(rows, texts, strict=True)
    ]
    return columns


class _NoTokens(Sequence[int]):
    """Those of an answer that came as plain text. An empty list would pass for a short answer."""

    def __len__(self) -> int:
        raise UserError(
            "A reward function reads `completion_ids`, but the policy answered with text alone. "
            "Let it return `rltrials.Answer(text, tokens=...)`, or let the function read the text."
        )

    def __getitem__(self, index: Any) -> Any:
        return len(self)


@cache
def _event_loop() -> asyncio.Runner:
    """One for all calls, as in TRL: a judge's client keeps connections that belong to it."""
    runner = asyncio.Runner()
    atexit.register(runner.close)
    return runner


def _discard(*given: Any, **named: Any) -> None:
    """Stands for TRL's loggers, so that a function that calls them also runs outside TRL."""


def _is_finite(score: Any) -> bool:
    try:
        return math.isfinite(score)
    except (TypeError, ValueError):
        return False


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """TRL's signature has no generator, so a noisy function draws from the global ones."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
