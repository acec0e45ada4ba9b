"""The `gameboy` block of a plan."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rltrials.api.component import Policy, Recipe, Site
from rltrials.api.environment import Environment, Metric
from rltrials.environments.gameboy import episode
from rltrials.environments.gameboy.figures import game_figures
from rltrials.environments.gameboy.recipes import OfGame, SaveState
from rltrials.environments.gameboy.rewards import Rewards
from rltrials.environments.gameboy.rom import read_rom
from rltrials.environments.gameboy.spec import listed
from rltrials.errors import UserError, suggest
from rltrials.figures.base import Figure
from rltrials.settings.base import normalize_key
from rltrials.settings.types import Count, Natural

if TYPE_CHECKING:
    from rltrials.environments.gameboy.env import GameBoyEnv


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


Symbol = Annotated[Literal["features", "flags", "counts", "tiles"], BeforeValidator(normalize_key)]
Symbols = Annotated[
    tuple[Symbol, ...], Field(min_length=1), BeforeValidator(listed), AfterValidator(_sorted)
]
States = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_sorted)]
VECTOR_SYMBOLS: Symbols = ("counts", "features", "flags")


class GameBoy(OfGame, Environment):
    """A Game Boy game, played with seven buttons from a save state."""

    interface: ClassVar[Literal["control", "text"]] = "control"
    presentation: ClassVar[tuple[str, ...]] = (
        *("observation", "symbols", "frame_stack"),
        # A score is of one task, which names its own start, and all arms have the same tasks.
        *("start", "start_sampling", "evaluation_starts"),
    )
    payment: ClassVar[tuple[str, ...]] = ("rewards",)
    evaluation_only: ClassVar[tuple[str, ...]] = ("evaluation_starts",)
    filmed: ClassVar[bool] = True

    kind: Literal["gameboy"] = "gameboy"
    """Selects this environment."""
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
    """An episode first waits a seeded number of frames, up to this, which varies its luck."""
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

    def sources(self) -> dict[str, str]:
        tiles = {"tile_map": f"0x{self.spec.tile_map:X}"} if "tiles" in self.symbols else {}
        return super().sources() | tiles

    def identity(self) -> dict[str, Any]:
        """A registration holds the whole spec, and a run only the parts that it uses."""
        sees_features = self.observation != "pixel" and "features" in self.symbols
        used = self.spec.meaning(without=["states"] if sees_features else ["states", "symbolic"])
        return super().identity() | {"sources": self.sources() | {"game": used}}

    def check(self, site: Site) -> None:
        for state in self._save_states():
            state.warn_if_replaced(site)

    def recipes(self) -> list[Recipe]:
        return list(self._save_states())

    def _save_states(self) -> list[SaveState]:
        names = dict.fromkeys([*self.starts, *self.evaluation_starts])
        return [SaveState(game=self.game, state=name) for name in names]

    def tasks(self) -> list[str]:
        return list(self.evaluation_starts or self.starts)

    def metrics(self) -> dict[str, Metric]:
        return episode.metrics(self.spec, self.max_steps)

    def figures(self) -> dict[str, Figure]:
        return game_figures(self.spec, self.max_steps)

    def make(
        self, site: Site, task: str | None = None, render_mode: str | None = None
    ) -> GameBoyEnv:
        from rltrials.environments.gameboy.env import GameBoyEnv

        return GameBoyEnv(self, *self.files(site, task), render_mode)

    def files(self, site: Site, task: str | None = None) -> tuple[bytes, dict[str, bytes]]:
        """The ROM, and by name the save state of a task, or all those that training starts from."""
        states = {}
        for name in [task] if task else self.starts:
            path = SaveState(game=self.game, state=name).path(site)
            if not path.is_file():
                raise UserError(f"The save state {path} is missing. Run the workflow to make it.")
            states[name] = path.read_bytes()
        return read_rom(self.game, site.rom), states

    def baseline(self, name: str, site: Site) -> Policy:
        from gymnasium.spaces import Discrete

        from rltrials.api.baselines import RandomPolicy
        from rltrials.environments.gameboy.env import ACTIONS

        if name not in self.baselines():
            raise UserError(f"There is no baseline {name!r}. {suggest(name, self.baselines())}")
        return RandomPolicy(Discrete(len(ACTIONS)))
