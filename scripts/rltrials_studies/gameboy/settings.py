"""The `gameboy` block of a plan."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rltrials import Count, Natural, NonNegative, Settings, suggest
from rltrials_studies.gameboy.spec import Spec, listed, load_spec, lowered


class Rewards(Settings):
    """Gains are rewarded once an episode, and costs only subtract, so no loop earns anything."""

    flag: NonNegative = 1.0
    """Times the spec's reward for a flag, when it is first set."""
    milestone: NonNegative = 1.0
    """Times the spec's reward for a milestone, when it is first reached."""
    tile: NonNegative = 0.2
    """For the first visit to a square."""
    map: NonNegative = 1.0
    """For the first visit to a map."""
    level: NonNegative = 0.2
    """For each level above the highest so far."""
    badge: NonNegative = 10.0
    """For each new badge."""
    time: NonNegative = 0.002
    """The cost of a step."""
    faint: NonNegative = 1.0
    """The cost of fainting, charged once each time."""


def _sorted(names: tuple[str, ...]) -> tuple[str, ...]:
    """So that their order in a plan changes no hash and no result."""
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]!r} is listed twice")
    return tuple(sorted(names))


def _alone_or_sorted(given: str | tuple[str, ...]) -> str | tuple[str, ...]:
    if isinstance(given, str):
        return given
    if not given:
        raise ValueError("name at least one state")
    return given[0] if len(given) == 1 else _sorted(given)


Symbol = Annotated[Literal["features", "flags", "counts", "tiles"], BeforeValidator(lowered)]
Symbols = Annotated[
    tuple[Symbol, ...], Field(min_length=1), BeforeValidator(listed), AfterValidator(_sorted)
]
States = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_sorted)]
VECTOR_SYMBOLS: Symbols = ("counts", "features", "flags")


class GameSettings(Settings):
    """Settings whose hash takes in what a game's spec says, and not where it lies."""

    unhashed: ClassVar[tuple[str, ...]] = ("game",)

    game: str = "lantern"
    """A bundled game's name, or the path of a YAML spec."""

    @property
    def spec(self) -> Spec:
        return load_spec(self.game)

    def sources(self) -> dict[str, str]:
        return {"game": self.spec.meaning()}


class GameBoySettings(GameSettings):
    observation: Literal["pixel", "symbolic", "hybrid"] = "pixel"
    """The screen in 72x80 grey, the `symbols` made from memory, or both."""
    symbols: Symbols = VECTOR_SYMBOLS
    """What `symbolic` and `hybrid` show: any of the spec's symbolic `features`, its rewarded
    `flags`, the `counts` of squares, maps and steps so far, and the 20x18 map of `tiles`."""
    frame_stack: Annotated[Count, Field(le=16)] = 1
    """Show each part of the observation as it was in this many steps, the newest last."""
    start: Annotated[str | tuple[str, ...], AfterValidator(_alone_or_sorted)] = "post_intro"
    """The state of the game's spec that training episodes start from, or a list to draw from."""
    start_sampling: Literal["uniform", "least_visited"] = "uniform"
    """How one of several starts is drawn. `least_visited` weighs each by 1 / sqrt(1 + visits),
    where a visit is an episode from an earlier start that has reached the state by itself."""
    evaluation_starts: States = ()
    """The states that evaluation starts from, each a task. If empty, those of `start`."""
    max_steps: Count = 256
    """An episode is cut off after this many actions."""
    stop_at_badge: bool = True
    """End an episode when it wins a badge that its start state lacks."""
    frames_per_action: Count = 24
    """The frames emulated for each action."""
    frames_held: Count = 8
    """For how many of an action's frames the button is down."""
    max_idle_frames: Natural = 60
    """An episode first waits a seeded number of frames, up to this, which varies its randomness."""
    rewards: Rewards = Rewards()
    """The weight of each term of the reward."""

    @property
    def starts(self) -> tuple[str, ...]:
        return (self.start,) if isinstance(self.start, str) else self.start

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.frames_held >= self.frames_per_action:
            raise ValueError(
                f"frames_held ({self.frames_held}) must be below frames_per_action "
                f"({self.frames_per_action}), or the button is never let go"
            )
        return self

    @model_validator(mode="after")
    def _starts_exist(self) -> Self:
        spec = self.spec
        for key, names in (("start", self.starts), ("evaluation_starts", self.evaluation_starts)):
            for name in names:
                if name not in spec.states:
                    raise ValueError(
                        f"{key}: {spec.title} has no state {name!r}. {suggest(name, spec.states)}"
                    )
        if self.start_sampling == "least_visited" and not (spec.flags or "map" in spec.variables):
            raise ValueError(
                f"start_sampling: least_visited tells states apart by their map and flags, and the "
                f"spec of {spec.title} has neither. Add them, or use uniform."
            )
        return self

    @model_validator(mode="after")
    def _symbols_exist(self) -> Self:
        if self.symbols == VECTOR_SYMBOLS:
            return self
        if self.observation == "pixel":
            raise ValueError(
                "symbols: a pixel observation shows none. Set observation to symbolic or hybrid, "
                "or give symbols only in the arms that have one of these."
            )
        spec = self.spec
        if "tiles" in self.symbols and spec.tile_map is None:
            raise ValueError(
                f"symbols: the spec of {spec.title} has no tile_map, the address of the game's "
                "copy of the screen. Add it there, or leave tiles out."
            )
        if not any(
            {"features": spec.symbolic, "flags": spec.flags}.get(s, s) for s in self.symbols
        ):
            raise ValueError(
                f"symbols: the spec of {spec.title} has no {' and no '.join(self.symbols)}, so "
                "there is nothing to show. Add them there, or choose other symbols."
            )
        return self
