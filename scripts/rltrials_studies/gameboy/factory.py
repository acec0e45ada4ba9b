"""Makes a game's episodes, save states, metrics and figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from rltrials import Environment, Metric, Recipe, Site, UserError
from rltrials.drawing import Figure
from rltrials_studies.gameboy import episode
from rltrials_studies.gameboy.figures import game_figures
from rltrials_studies.gameboy.recipes import SaveState
from rltrials_studies.gameboy.settings import GameBoySettings
from rltrials_studies.gameboy.spec import read_rom

if TYPE_CHECKING:
    from rltrials_studies.gameboy.env import GameBoyEnv


class GameBoy(GameBoySettings, Environment):
    """A Game Boy game, played with seven buttons from a save state."""

    interface = "control"
    presentation = (
        *("observation", "symbols", "frame_stack"),
        # A score is of one task, which names its own start, and all arms have the same tasks.
        *("start", "start_sampling", "evaluation_starts"),
    )
    payment = ("rewards",)
    evaluation_only = ("evaluation_starts",)
    filmed = True

    kind: Literal["gameboy"] = "gameboy"
    """Selects this environment."""

    def sources(self) -> dict[str, str]:
        tiles = {"tile_map": f"0x{self.spec.tile_map:X}"} if "tiles" in self.symbols else {}
        return super().sources() | tiles

    def used_sources(self) -> dict[str, str]:
        """A registration holds the whole spec, and a run only the parts that it uses."""
        sees_features = self.observation != "pixel" and "features" in self.symbols
        used = self.spec.meaning(without=["states"] if sees_features else ["states", "symbolic"])
        return self.sources() | {"game": used}

    def unused_settings(self) -> dict[str, str]:
        return {} if len(self.starts) > 1 else {"start_sampling": "it needs several `start` states"}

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

    def tasks_not_trained_on(self) -> list[str]:
        return [task for task in self.tasks() if task not in self.starts]

    def metrics(self) -> dict[str, Metric]:
        return episode.metrics(self.spec, self.max_steps)

    def figures(self) -> dict[str, Figure]:
        return game_figures(self.spec, self.max_steps)

    def make(
        self, site: Site, task: str | None = None, render_mode: str | None = None
    ) -> GameBoyEnv:
        from rltrials_studies.gameboy.env import GameBoyEnv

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
