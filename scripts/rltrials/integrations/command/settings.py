"""`learner: {kind: command}` in a plan."""

import re
import shlex
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from rltrials.api.settings.base import Settings
from rltrials.api.settings.types import Options, Share
from rltrials.errors import suggest
from rltrials.importers.source import LogSource, one_or_more

PLACEHOLDERS = ("plan", "task", "seed", "budget", "checkpoint", "device", "threads")
# With doubled braces it stands for itself in single ones. Other braces, as in JSON, are left alone.
PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|\{(\w+)\}")
_SHELL_SYNTAX = re.compile(r"\|\|?|&&?|;|[12]?>>?(&[12])?|<")


def _split(given: object) -> object:
    return shlex.split(given) if isinstance(given, str) else given


Words = Annotated[
    tuple[StrictBool | str, ...],
    BeforeValidator(_split, json_schema_input_type=str | list[str | bool]),
]


class CommandSettings(Settings):
    run: Annotated[Words, Field(min_length=1)]
    """The command line. It is split into words, and then `{plan}`, `{task}`, `{seed}`, `{budget}`,
    `{checkpoint}`, `{device}` and `{threads}` are filled in. No shell reads it."""
    arguments: Words = ()
    """More words for the end of the line."""
    options: Options = Field(default={})
    """More flags, as a mapping that arms, factors and tuning can each add to. `{lr: 0.1}` gives
    `--lr 0.1`, `true` gives the flag alone, and `false` or `null` leaves it out."""
    scores: LogSource | None = None
    """The script's log, within its working folder. It gives the training curve, and the scores
    unless there is a `policy`."""
    policy_loader: str | None = Field(default=None, alias="policy", pattern=r"^[\w.]+:[\w.]+$")
    """`module:function`, which loads the script's saved policy for the locked evaluation."""
    more_sources: Annotated[
        tuple[str, ...], BeforeValidator(one_or_more, json_schema_input_type=str | list[str])
    ] = Field((), alias="sources")
    """More files, folders or patterns beside the plan whose content decides the results."""
    task: str | None = None
    """What `{task}` stands for. By default it is the environment's id."""
    min_progress: Share = 0.9
    """The share of the budget that the log must reach, unless its next point was due only after
    the budget. A script that ends sooner has failed."""

    @property
    def words(self) -> list[str]:
        """The whole line, with its placeholders."""
        words = [*self.run, *self.arguments]
        for key, value in sorted(self.options.items()):
            if value is not None and value is not False:
                words.append(key if key.startswith("-") else f"--{key}")
                words += [] if value is True else value if isinstance(value, list) else [value]
        return [str(word).lower() if isinstance(word, bool) else str(word) for word in words]

    @property
    def placeholders(self) -> set[str]:
        return {match[2] for word in self.words for match in PLACEHOLDER.finditer(word) if match[2]}

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        words = self.words
        if not (self.scores or self.policy_loader):
            raise ValueError(
                "give `scores`, the log that holds the script's scores, or `policy`, a function "
                "that loads its policy"
            )
        if self.scores and not (self.scores.final or self.policy_loader):
            raise ValueError(
                "scores needs `final`, which makes one score of a run's log. Give a share such as "
                "`10%` for training episodes, or `last` for the script's own evaluations"
            )
        if any(isinstance(value, dict) for value in self.options.values()):
            raise ValueError("options: a flag takes a value or a list. Quote a mapping, as JSON")
        if unknown := sorted(self.placeholders - set(PLACEHOLDERS)):
            name = unknown[0]
            raise ValueError(
                f"the command has the unknown placeholder {{{name}}}. "
                f"{suggest(name, PLACEHOLDERS)} To pass the braces on, write {{{{{name}}}}}"
            )
        if syntax := [word for word in words if _SHELL_SYNTAX.fullmatch(word)]:
            raise ValueError(
                f"no shell reads the command, so {syntax[0]} would reach the script as a word. "
                "Put the line in a file, and run that with `bash {plan}/FILE`"
            )
        if re.match(r"\w+=", words[0]):
            raise ValueError(f"no shell reads the command. Begin it with `env {words[0]}`")
        return self


def fill(word: str, **values: object) -> str:
    """In one pass, so that nothing within a value is taken for a placeholder."""
    return PLACEHOLDER.sub(lambda m: f"{{{m[1]}}}" if m[1] else str(values[m[2]]), word)
