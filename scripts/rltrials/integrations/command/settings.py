"""`learner: {kind: command}` in a plan."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from rltrials.api.component import Site
from rltrials.api.environment import metric_name_fault
from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Names, Options, Real, Share
from rltrials.errors import suggest
from rltrials.importers.source import Columns, FinalRule, LogSource, Where, one_or_more
from rltrials.integrations.command.options import FLAGS, OptionFormat, known_format, plain

SEEDS = "{seeds}"
PLACEHOLDERS = ("plan", "task", "seed", "seeds", "budget", "checkpoint", "device", "threads")
# With doubled braces it stands for itself in single ones. Other braces, as in JSON, are left alone.
PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|\{(\w+)\}")
_SHELL_SYNTAX = re.compile(r"\|\|?|&&?|;|[12]?>>?(&[12])?|<")


def _split(given: object) -> object:
    return shlex.split(given) if isinstance(given, str) else given


Words = Annotated[
    tuple[StrictBool | str, ...],
    BeforeValidator(_split, json_schema_input_type=str | list[str | bool]),
]


class LoggedMetric(Settings):
    """A further metric in a script's log. It is read as the scores are, but for what it sets."""

    key: Annotated[str, Field(min_length=1)]
    """The column, key or tag that holds it."""
    files: Annotated[
        tuple[str, ...], BeforeValidator(one_or_more, json_schema_input_type=str | list[str])
    ] = ()
    """Its own files, if it is not logged with the scores."""
    columns: Columns = Field(default_factory=dict)
    """Its own, such as `{step: eval_step}`, if not those of the scores."""
    where: Where = Field(default_factory=dict)
    """Its own rows, such as `{metric: cost}`, if not those of the scores."""
    header: Names = ()
    """The names of the columns in its own files, if they have none."""
    final: FinalRule | None = None
    """Its own rule, if not that of the scores."""
    censored_at: Real | None = None
    """For a time to an event: the score of a blank or null."""


def _by_name(given: object) -> object:
    """A key stands for a metric that sets nothing else, and a list for metrics named as logged."""
    given = one_or_more(given)
    if isinstance(given, list) and all(isinstance(key, str) for key in given):
        given = {key: key for key in given}
    if not isinstance(given, dict):
        return given
    metrics = {}
    for written, metric in given.items():
        name = normalize_key(written)
        if name not in ("return", "length") and (fault := metric_name_fault(name)):
            raise ValueError(f"{fault} Give a name and then its key, as in {{cost: eval/cost}}")
        metrics[name] = metric if isinstance(metric, dict) else {"key": metric or written}
    return metrics


class ScriptLog(LogSource):
    """The log that a script writes."""

    metrics: Annotated[
        dict[str, LoggedMetric],
        BeforeValidator(
            _by_name, json_schema_input_type=dict[str, LoggedMetric | str | None] | list[str] | str
        ),
    ] = Field(default={})
    """Further metrics by name, each with its key in the log, as in `{cost: eval/cost}`."""


class CommandSettings(Settings):
    inputs: ClassVar[tuple[str, ...]] = ()
    """Further placeholders, for the folders of its recipes."""

    run: Annotated[Words, Field(min_length=1)]
    """The command line. It is split into words, and then `{plan}`, `{task}`, `{seed}`, `{budget}`,
    `{checkpoint}`, `{device}` and `{threads}` are filled in. No shell reads it. With `{seeds}` in
    place of `{seed}`, one process trains several."""
    arguments: Words = ()
    """More words for the end of the line."""
    options: Options = Field(default={})
    """The script's settings, as a mapping that arms, factors and tuning can each add to. Nested
    keys are joined by dots."""
    option_format: Annotated[str, AfterValidator(known_format)] = FLAGS
    """How each option is written: `hydra`, `absl`, `tyro`, or a form such as
    `"--gin_bindings={key}={value}"`."""
    scores: ScriptLog | None = None
    """The script's log, within its working folder. It gives the training curve, and the scores
    unless there is a `policy`."""
    policy_loader: str | None = Field(default=None, alias="policy", pattern=r"^[\w.]+:[\w.]+$")
    """`module:function`, which loads the script's saved policy for the locked evaluation."""
    more_sources: Annotated[
        tuple[str, ...], BeforeValidator(one_or_more, json_schema_input_type=str | list[str])
    ] = Field((), alias="sources")
    """Files, folders or patterns outside the project whose content decides the results."""
    task: str | None = None
    """What `{task}` stands for. By default it is the environment's id."""
    min_progress: Share = 0.9
    """The share of the budget that the log must reach, unless its next point was due only after
    the budget. A script that ends sooner has failed."""

    @property
    def form(self) -> OptionFormat:
        return OptionFormat.of(self.option_format, self._given)

    @property
    def words(self) -> list[str]:
        """All that the line says, with its placeholders, and with each value bare in a word."""
        return self._given + OptionFormat.of(FLAGS, []).words(self._options)

    def line(self, **values: Any) -> list[str]:
        """As the script gets it. Values are quoted only once their placeholders are filled in."""
        if not values:
            return self._given + self.form.words(self._options)

        def filled(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            if isinstance(value, list):
                return [it for item in value for it in (seeds if item == SEEDS else [filled(item)])]
            if not isinstance(value, str):
                return value
            alone = values.get(value[1:-1]) if PLACEHOLDER.fullmatch(value) else None
            return alone if isinstance(alone, int | list) else fill(value, **values)

        seeds = values.get("seeds", [])
        options = {fill(key, **values): filled(value) for key, value in self._options.items()}
        return list(map(str, filled(self._given))) + self.form.words(options)

    @property
    def format_advice(self) -> str | None:
        """A script may take both forms, so this is no reason to refuse it."""
        assigns = any(
            re.fullmatch(r"\+*[a-z][\w.]*=\[?\{seeds?\}\]?", word) for word in self._given
        )
        flags = [key for key in self.options if not key.startswith("-")]
        if not (assigns and flags) or "option_format" in self.model_fields_set:
            return None
        return (
            f"the command has words like KEY=VALUE, but `options` gives flags like --{flags[0]}. "
            'For Hydra, set `option_format: "{key}={value}"` under `learner`.'
        )

    @property
    def _given(self) -> list[str]:
        return list(map(plain, [*self.run, *self.arguments]))

    @property
    def _options(self) -> dict[str, Any]:
        """Hydra's `${seed}` is no placeholder."""
        if self.form.syntax != "hydra":
            return self.options
        return _each_text(self.options, lambda text: re.sub(r"\$(\{\w+\})", r"${\1}", text))

    @property
    def placeholders(self) -> set[str]:
        return {match[2] for word in self.words for match in PLACEHOLDER.finditer(word) if match[2]}

    @property
    def has_policy(self) -> bool:
        """Otherwise it reports its own scores."""
        return bool(self.policy_loader)

    def input_values(self, site: Site) -> dict[str, Any]:
        """What the placeholders in `inputs` stand for."""
        return {}

    @property
    def shares(self) -> bool:
        """Whether one process trains several seeds."""
        return "seeds" in self.placeholders

    @model_validator(mode="after")
    def _tells_its_seeds_apart(self) -> Self:
        if not self.shares:
            return self
        if "seed" in self.placeholders:
            raise ValueError(
                "the command has both {seed} and {seeds}, and a process that trains several seeds "
                "has no single one. Keep {seeds}, and let the script name its files by seed"
            )
        logs: list[Any] = [self.scores, *self.scores.metrics.values()] if self.scores else []
        for pattern in (pattern for log in logs for pattern in log.files):
            if re.search(r"events|monitor\.csv|evaluations\.npz", pattern) and not re.search(
                r"\{seed\}|(?<!monitor)\.(csv|tsv|jsonl?|ndjson)$", pattern
            ):
                raise ValueError(
                    f"with {{seeds}}, nothing says whose scores are in {pattern}. Let the script "
                    "write a log for each seed, and put {seed} in `scores.files`"
                )
        return self

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        words = self.words
        if not (self.scores or self.has_policy):
            raise ValueError(
                "give `scores`, the log that holds the script's scores, or `policy`, a function "
                "that loads its policy"
            )
        if self.scores and not (self.scores.final or self.has_policy):
            raise ValueError(
                "scores needs `final`, which makes one score of a run's log. Give a share such as "
                "`10%` for training episodes, or `last` for the script's own evaluations"
            )
        if self.scores and self.scores.metrics and self.has_policy:
            raise ValueError(
                "scores.metrics would have no effect, since a `policy` is scored on the metrics "
                "of the environment. Declare them there, and set `scores: {metrics: []}`"
            )
        nests = self.form.syntax in ("hydra", "python")
        for key, value in self.options.items():
            items = value if isinstance(value, list) else [value]
            if not nests and any(isinstance(item, dict) for item in items):
                raise ValueError(
                    f"options.{key}: a flag takes a value or a list. Quote a mapping, as JSON"
                )
        if unknown := sorted(self.placeholders - {*PLACEHOLDERS, *self.inputs}):
            name = unknown[0]
            raise ValueError(
                f"the command has the unknown placeholder {{{name}}}. "
                f"{suggest(name, PLACEHOLDERS)} To pass the braces on, write {{{{{name}}}}}"
            )
        if syntax := [word for word in self.line() if _SHELL_SYNTAX.fullmatch(word)]:
            raise ValueError(
                f"no shell reads the command, so {syntax[0]} would reach the script as a word. "
                "Put the line in a file, and run that with `bash {plan}/FILE`"
            )
        if re.match(r"\w+=", words[0]):
            raise ValueError(f"no shell reads the command. Begin it with `env {words[0]}`")
        return self


def _each_text(value: Any, change: Callable[[str], object]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def fill(word: str, **values: object) -> str:
    """In one pass, so that nothing within a value is taken for a placeholder."""
    values |= {key: ",".join(map(str, it)) for key, it in values.items() if isinstance(it, list)}
    return PLACEHOLDER.sub(lambda m: f"{{{m[1]}}}" if m[1] else str(values[m[2]]), word)
