"""The `gameboy` block of a plan, and the recipe of the save state that it starts from."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import model_validator

from rltrials.environments.gameboy import episode
from rltrials.environments.gameboy.rewards import Rewards
from rltrials.environments.gameboy.rom import read_rom
from rltrials.environments.gameboy.spec import Spec, load_spec
from rltrials.errors import UserError
from rltrials.plan.components import (
    Baseline,
    CurveFigure,
    Environment,
    Hashed,
    Metric,
    MetricsFigure,
    Policy,
    Recipe,
    Site,
)
from rltrials.plan.settings import Count, Natural, suggest
from rltrials.runs.files import atomic

if TYPE_CHECKING:
    from rltrials.environments.gameboy.env import GameBoyEnv


class OfGame(Hashed):
    """Settings whose hash takes in what a game's spec says, and not where it lies."""

    game: str = "lantern"
    """A bundled game's name, or the path of a YAML spec."""

    @property
    def spec(self) -> Spec:
        return load_spec(self.game)

    def sources(self) -> dict[str, str]:
        return {"game": self.spec.meaning()}

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        identity["settings"].pop("game", None)
        return identity


class SaveState(OfGame, Recipe):
    name: ClassVar[str] = "save-state"

    state: str

    def path(self, site: Site) -> Path:
        return site.folder(self) / f"{self.state}.state"

    def check(self, site: Site) -> None:
        read_rom(self.game, site.rom)

    def build(self, site: Site) -> dict[str, str]:
        from rltrials.environments.gameboy.states import play_to

        rom = read_rom(self.game, site.rom)
        # Beside the folder, which is removed when its job fails.
        screenshot = site.inputs / f"{self.key}-failed.png"
        state = play_to(self.spec, rom, self.state, screenshot)
        with atomic(self.path(site)) as scratch:
            scratch.write_bytes(state)
        return {
            "rom_sha1": hashlib.sha1(rom).hexdigest(),
            "state_sha256": hashlib.sha256(state).hexdigest(),
        }


class GameBoy(OfGame, Environment):
    """A Game Boy game, played with seven buttons from a save state."""

    interface: ClassVar[Literal["control", "text"]] = "control"
    presentation: ClassVar[tuple[str, ...]] = ("observation",)
    payment: ClassVar[tuple[str, ...]] = ("rewards",)

    kind: Literal["gameboy"] = "gameboy"
    observation: Literal["pixel", "symbolic", "hybrid"] = "pixel"
    """The screen in 72x80 grey, a vector made from memory, or both."""
    start: str = "post_intro"
    """The state of the game's spec that episodes start from."""
    max_steps: Count = 256
    stop_at_badge: bool = True
    """End an episode when it wins a badge."""
    frames_per_action: Count = 24
    frames_held: Count = 8
    """For how many of an action's frames the button is down."""
    max_idle_frames: Natural = 60
    """An episode first waits a seeded number of frames, up to this, which varies its luck."""
    rewards: Rewards = Rewards()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.frames_held >= self.frames_per_action:
            raise ValueError(
                f"frames_held ({self.frames_held}) must be below frames_per_action "
                f"({self.frames_per_action}), or the button is never let go"
            )
        spec = self.spec
        if self.start not in spec.states:
            raise ValueError(
                f"start: {spec.title} has no state {self.start!r}. "
                + suggest(self.start, spec.states)
            )
        return self

    def recipes(self) -> list[Recipe]:
        return [SaveState(game=self.game, state=self.start)]

    def tasks(self) -> list[str]:
        return [self.start]

    def metrics(self) -> dict[str, Metric]:
        return episode.metrics(self.spec, self.max_steps)

    def figures(self) -> dict[str, CurveFigure | MetricsFigure]:
        terms = tuple(f"reward_{term}" for term in episode.TERMS)
        times = tuple(name for name in self.metrics() if name.startswith("steps_to_"))
        figures: dict[str, CurveFigure | MetricsFigure] = {
            "reward_terms": MetricsFigure(terms, "Reward", "Each term's sum over an episode.")
        }
        if times:
            caption = f"Steps to each milestone. One not reached counts as {self.max_steps}."
            figures["milestones"] = MetricsFigure(times, "Steps", caption)
        return figures

    def baselines(self) -> dict[str, Baseline]:
        return {"random": Baseline(seeded=True)}

    def make(
        self, site: Site, task: str | None = None, render_mode: str | None = None
    ) -> GameBoyEnv:
        from rltrials.environments.gameboy.env import GameBoyEnv

        return GameBoyEnv(self, *self.files(site, task), render_mode)

    def files(self, site: Site, task: str | None = None) -> tuple[bytes, bytes]:
        """The ROM, and the save state that a task starts from."""
        path = SaveState(game=self.game, state=task or self.start).path(site)
        if not path.is_file():
            raise UserError(f"The save state {path} is missing. Run the workflow to make it.")
        return read_rom(self.game, site.rom), path.read_bytes()

    def baseline(self, name: str, site: Site) -> Policy:
        from gymnasium.spaces import Discrete

        from rltrials.environments.baselines import RandomPolicy
        from rltrials.environments.gameboy.env import ACTIONS

        if name not in self.baselines():
            raise UserError(f"There is no baseline {name!r}. {suggest(name, self.baselines())}")
        return RandomPolicy(Discrete(len(ACTIONS)))
