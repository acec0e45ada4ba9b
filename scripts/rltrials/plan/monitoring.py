"""Who hears of a study while it runs. None of it enters a hash or a registration."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from rltrials.api import plugins
from rltrials.api.settings.base import Settings, normalize_key
from rltrials.api.settings.types import Count, NonNegative, Positive
from rltrials.errors import suggest

EVENTS = (*plugins.events(), "plateau", "checkpoint", "stall", "crash", "finished")
if TYPE_CHECKING:
    Event = str
else:
    Event = Literal[EVENTS]

_NO_SECRETS = (
    "name an environment variable here, never a URL, which would be stored with the results. "
    "Run `export ALERT_URL=...`, and write `channels: [ALERT_URL]`"
)


def _words(given: object) -> list[Any]:
    """Take one word for a list, and `a,b` as `--config` sends it."""
    if given is None or given is False:
        return []
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return list(given) if isinstance(given, list | tuple) else [given]


def _variables(given: object) -> list[str]:
    names = [re.fullmatch(r"\$?\{?([A-Za-z_]\w*)\}?", str(word), re.A) for word in _words(given)]
    if given is True or not all(names):
        raise ValueError(_NO_SECRETS)  # Without the value, which may be a secret.
    return list(dict.fromkeys(name[1] for name in names if name))


def _events(given: object) -> tuple[Event, ...]:
    names = [normalize_key(word) for word in _words(given)]
    for name in names:
        if name not in (*EVENTS, "all"):
            raise ValueError(f"unknown event {name!r}. {suggest(name, EVENTS)}")
    return tuple(event for event in EVENTS if event in names or "all" in names)


def _switch_or_mode(given: object) -> object:
    if isinstance(given, bool):
        return {} if given else None
    return {"mode": given} if isinstance(given, str) else given


def _project_name(name: object) -> object:
    if not re.fullmatch(r"[^/\\#?%:]{1,128}", str(name)):
        raise ValueError("W&B takes up to 128 characters, and none of / \\ # ? % :")
    return name


class Wandb(Settings):
    """Where runs go in Weights & Biases. The key comes from `wandb login` or WANDB_API_KEY."""

    project: Annotated[str, BeforeValidator(_project_name)] = "rltrials"
    """The project. Within it, a run's group is its study and its job type is its arm."""
    entity: str | None = None
    """The team or user that owns the project, if not your default one."""
    mode: Literal["auto", "online", "offline"] = "auto"
    """`offline` writes files for `wandb sync`. `auto` is online unless WANDB_MODE says not."""


class Tracking(Settings):
    """The trackers that get each run's curve, screens and evaluation."""

    tensorboard: bool = False
    """Write event files under the study's `tensorboard/`."""
    wandb: Annotated[
        Wandb | None,
        BeforeValidator(
            _switch_or_mode,
            json_schema_input_type=Wandb | bool | Literal["online", "offline"] | None,
        ),
    ] = None
    """Log to Weights & Biases: `true`, `online`, `offline`, or its settings."""
    checkpoints: bool = False
    """Also send each policy snapshot to W&B as an artifact. Training state is never sent."""

    @model_validator(mode="before")
    @classmethod
    def _take_names(cls, given: Any) -> Any:
        if isinstance(given, dict | cls):
            return given
        if given is True:
            raise ValueError("name a tracker, as in {tensorboard: true} or {wandb: true}")
        return dict.fromkeys(map(str, _words(given)), True)

    @model_validator(mode="after")
    def _has_room_for_checkpoints(self) -> Self:
        if self.checkpoints and not self.wandb:
            raise ValueError("only W&B can hold checkpoints: set wandb, or take checkpoints out")
        return self

    def trackers(self) -> list[str]:
        return [name for name in ("tensorboard", "wandb") if getattr(self, name)]


class Alerts(Settings):
    """What is announced while a study runs, and where. The study's `alerts.jsonl` gets it all."""

    channels: Annotated[
        tuple[str, ...], BeforeValidator(_variables, json_schema_input_type=list[str] | str)
    ] = ()
    """The names of environment variables that each hold one Apprise URL. Never the URLs."""
    events: Annotated[
        tuple[Event, ...],
        BeforeValidator(_events, json_schema_input_type=list[Event] | Event | Literal["all"]),
    ] = tuple(event for event in EVENTS if event != "checkpoint")
    """The events that reach the channels, or `all`. If set, they also reach the terminal."""
    cooldown_seconds: NonNegative = 600
    """The least time between two messages on one kind of event. Failures and the end never wait."""
    plateau_steps: Count | None = None
    """The stretch over which training reward must improve. By default a quarter of the budget."""
    stall_seconds: Positive = 60
    """How long an idle job may make no progress. One that computes gets ten times as long."""

    @model_validator(mode="before")
    @classmethod
    def _take_channels(cls, given: Any) -> Any:
        if "://" in repr(given):  # Under whichever key: any other refusal would quote it.
            raise ValueError(_NO_SECRETS)
        return given if isinstance(given, dict | cls) else {"channels": given}
