"""A Game Boy game as a Gymnasium environment."""

import copy
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rltrials import LiveState, UserError
from rltrials_studies.gameboy.emulator import Emulator
from rltrials_studies.gameboy.episode import EpisodeScorer, EpisodeState
from rltrials_studies.gameboy.observations import ObservationBuilder
from rltrials_studies.gameboy.ram import Values
from rltrials_studies.gameboy.settings import GameBoySettings
from rltrials_studies.gameboy.spec import Spec

ACTIONS = ("a", "b", "start", "right", "left", "up", "down")
FRAMES_PER_SECOND = 60
FIRST_FACTS = ("map", "level", "party_count", "money", "badges", "flags")
"""Where a game has them, these come first, since the dashboard shows the first few."""


class GameBoyEnv(gymnasium.Env[Any, Any]):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (Gymnasium's own class attribute)
    emulator_class = Emulator
    """A subclass may name another, to change how a press is played."""

    def __init__(
        self,
        settings: GameBoySettings,
        rom: bytes,
        starts: Mapping[str, bytes],
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be 'rgb_array' or None, got {render_mode!r}")
        game = settings.spec
        self.render_mode = render_mode
        fps = FRAMES_PER_SECOND / settings.frames_per_action
        self.metadata = {**self.metadata, "render_fps": fps}
        self._settings = settings
        self._rom, self._starts = rom, starts
        self._reached: set[tuple[str, str]] = set()
        self._read, self._is_done = game.reader(), game.is_done
        self._scorer = EpisodeScorer(game, settings.rewards, settings.max_steps)
        self._observer = ObservationBuilder(settings)
        self._record: EpisodeState | None = None
        self._ending: tuple[Values, Any] | None = None
        draw = settings.observation != "symbolic" or render_mode is not None
        self.emulator = self.emulator_class(
            rom, settings.frames_per_action, settings.frames_held, draw
        )
        self.action_space = spaces.Discrete(len(ACTIONS))
        self.observation_space = self._observer.space
        self.visits: StartVisits | None = None
        if settings.start_sampling == "least_visited" and len(starts) > 1:
            self.visits = StartVisits({name: self._values_at(name) for name in starts}, game)

    def _values_at(self, start: str) -> Values:
        self.emulator.load(self._starts[start])
        return self.values()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if self._record and self._record.steps:
            self._ending = self.values(), self.emulator.picture()
        start = self._draw_start()
        self.emulator.load(self._starts[start])
        # The emulator is deterministic: only this wait makes the game's randomness differ by seed.
        self.emulator.wait(int(self.np_random.integers(self._settings.max_idle_frames + 1)))
        values = self.values()
        if self._is_done(values):
            raise UserError(
                f"The spec's `done` already holds in the state {start!r}, so its episodes would be "
                "over before they began. Change the condition, or start from another state."
            )
        self._record = self._scorer.begin(values)
        if self.visits:
            self.visits.begin(start)
        return self._observer(self.emulator, values, self._record), {"start": start}

    def _draw_start(self) -> str:
        names = list(self._starts)
        if len(names) == 1:
            return names[0]
        chances = self.visits.chances() if self.visits else None
        return names[self.np_random.choice(len(names), p=chances)]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        record = self._record
        if record is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not 0 <= action < len(ACTIONS):
            raise ValueError(f"actions are 0 to {len(ACTIONS) - 1}, got {action}")
        self.emulator.press(ACTIONS[action])
        values = self.values()
        terms = self._scorer.step(record, values)
        if self.visits:
            self.visits.note(values)
        won = self._settings.stop_at_badge and record.badges_won > 0
        over = won or self._is_done(values)
        out_of_time = not over and record.steps >= self._settings.max_steps
        info: dict[str, Any] = {"rewards": terms}
        if over or out_of_time:
            info |= self._scorer.summary(record)
            self._reached |= self._scorer.reached(record)
        observation = self._observer(self.emulator, values, record)
        return observation, sum(terms.values()), over, out_of_time, info

    def values(self) -> Values:
        """The spec's variables and flags, as they are now."""
        return self._read(self.emulator.memory)

    def render(self) -> Any:
        return np.array(self.emulator.screen()) if self.render_mode else None

    def live_state(self, with_screen: bool) -> LiveState:
        """One moment of the game, and what any episode in this environment has reached.

        The moment is the last of an episode, if one has ended since the last call. A budget is
        often a whole number of episodes, and every run would otherwise end on its first screen.
        """
        spec, ending, self._ending = self._settings.spec, self._ending, None
        values, screen = ending or (self.values(), self._next_frame() if with_screen else None)
        facts: dict[str, Any] = {name: values[name] for name in spec.variables}
        if "map" in facts:
            facts["map"] = spec.map_name(facts["map"])
        facts["flags"] = [name for name in spec.flag_names() if values[name]]
        facts = {name: facts[name] for name in FIRST_FACTS if name in facts} | facts
        reached = self._reached | (self._scorer.reached(self._record) if self._record else set())
        return LiveState(facts, reached, screen if with_screen else None)

    def _next_frame(self) -> Any:
        """From a spare emulator, since this one may draw nothing, and must not be disturbed."""
        with closing(Emulator(self._rom, 1, 0, draw=False)) as spare:
            spare.load(self.emulator.save())
            return spare.picture()

    def state_dict(self) -> dict[str, Any]:
        """All that later steps and resets depend on. The emulator's part holds the screen."""
        return {
            "emulator": self.emulator.save(),
            "generator": self.np_random.bit_generator.state,
            "record": self._record and asdict(self._record),
            "frames": list(self._observer.frames),
            "visits": self.visits and self.visits.state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.emulator.load(state["emulator"])
        self.np_random.bit_generator.state = state["generator"]
        self._record = state["record"] and EpisodeState(**copy.deepcopy(state["record"]))
        if self._settings.frame_stack > 1:
            self._observer.frames.extend(state["frames"])
        if self.visits:
            self.visits.restore(state["visits"])

    def close(self) -> None:
        self.emulator.close()


class StartVisits:
    """For each start state, the episodes that came to it from an earlier one.

    The weight that follows is that of a cell in Go-Explore (Ecoffet et al., 2021).
    """

    def __init__(self, starts: Mapping[str, Values], spec: Spec) -> None:
        # A played state also has optional flags, which an agent need not gain to get there.
        needed = {
            name: spec.required_flags(name) or list(filter(values.get, spec.flag_names()))
            for name, values in starts.items()
        }
        self._marks = {
            name: [(key, values[key]) for key in ("map", *needed[name]) if key in values]
            for name, values in starts.items()
        }
        self._ahead = {
            start: [
                name
                for name in starts
                if name != start and not (spec.flags and all(map(values.get, needed[name])))
            ]
            for start, values in starts.items()
        }
        self.counts = dict.fromkeys(starts, 0)
        self._unvisited: list[str] = []
        """By the episode in progress."""

    def chances(self) -> np.ndarray:
        weights = 1 / np.sqrt(1 + np.array(list(self.counts.values())))
        return weights / weights.sum()

    def begin(self, start: str) -> None:
        # Counting a start as its own visit would even the counts out, and so the chances.
        self._unvisited = list(self._ahead[start])

    def note(self, values: Values) -> None:
        for name in tuple(self._unvisited):
            if all(values[key] == value for key, value in self._marks[name]):
                self.counts[name] += 1
                self._unvisited.remove(name)

    def state(self) -> dict[str, Any]:
        return {"counts": dict(self.counts), "unvisited": list(self._unvisited)}

    def restore(self, state: dict[str, Any]) -> None:
        self.counts, self._unvisited = dict(state["counts"]), list(state["unvisited"])
