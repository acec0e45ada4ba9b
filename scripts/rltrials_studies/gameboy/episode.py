"""What an episode has achieved, and the rewards and metrics that follow from it."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from rltrials import Metric
from rltrials_studies.gameboy.ram import Memo, Values, holds
from rltrials_studies.gameboy.settings import Rewards
from rltrials_studies.gameboy.spec import Spec

COSTS = ("time", "faint")


@dataclass
class EpisodeState:
    """All that an episode remembers. What the start state holds counts as seen."""

    steps: int = 0
    flags: dict[str, int] = field(default_factory=dict)
    """The step at which each was first set: 0 for those of the start state."""
    milestones: dict[str, int] = field(default_factory=dict)
    maps: dict[int, int] = field(default_factory=dict)
    tiles: set[tuple[int, int, int]] = field(default_factory=set)
    level: int = 0
    badges: int = 0
    """A bit for each badge ever held."""
    badges_won: int = 0
    fainted: bool = False
    highest: dict[str, int] = field(default_factory=dict)
    """Of each variable in the spec's `rewards`."""
    gains: dict[str, int] = field(default_factory=dict)
    """By how much each of those passes its value in the start state."""
    earned: dict[str, float] = field(default_factory=dict)


class EpisodeScorer:
    """Keeps an EpisodeState. A variable that the spec lacks reads 0, so its term stays 0."""

    def __init__(self, spec: Spec, weights: Rewards, max_steps: int) -> None:
        self._spec = spec
        self._metrics = metrics(spec, max_steps)
        self._flags = [(name, spec.flags[name].reward) for name in spec.flag_names()]
        self._milestones = sorted(spec.milestones.items())
        self._weights = [(term, -size if term in COSTS else size) for term, size in weights]
        self._rewarded = sorted(spec.rewards)
        self._weights += [(f"gain_{name}", spec.rewards[name]) for name in self._rewarded]
        self._nothing = dict.fromkeys(terms(spec), 0.0)
        self._time = dict(self._weights)["time"]
        self._record: EpisodeState | None = None
        self._met = Memo()
        """The moments that this record has met, and whether the party had fainted in each."""

    def begin(self, values: Values) -> EpisodeState:
        record = EpisodeState(
            highest={name: values[name] for name in self._rewarded},
            gains=dict.fromkeys(self._rewarded, 0),
            earned=self._nothing.copy(),
        )
        self._note(record, values)
        return record

    def step(self, record: EpisodeState, values: Values) -> dict[str, float]:
        """Note one more step, and return its reward, term by term."""
        record.steps += 1
        rewards, moment = self._nothing.copy(), tuple(values.values())
        if record is not self._record:
            self._record, self._met = record, Memo()
        # Only time and fainting count more than once.
        if self._met.get(moment) == record.fainted:
            rewards["time"] = self._time
            record.earned["time"] += self._time
            return rewards
        events = self._note(record, values)
        self._met.keep(moment, record.fainted)
        record.badges_won += int(events["badge"])
        for term, weight in self._weights:
            if events[term]:
                rewards[term] = weight * events[term]
                record.earned[term] += rewards[term]
        return rewards

    def _note(self, record: EpisodeState, values: Values) -> dict[str, float]:
        """Add what is new to the record, and return how much of each kind there was."""
        flag_reward = milestone_reward = 0.0
        for name, reward in self._flags:
            if values[name] and name not in record.flags:
                record.flags[name] = record.steps
                flag_reward += reward
        for name, milestone in self._milestones:
            if name not in record.milestones and holds(milestone.when, values):
                record.milestones[name] = record.steps
                milestone_reward += milestone.reward
        place = values.get("map", 0)
        tile = (place, values.get("x", 0), values.get("y", 0))
        level, badges = values.get("level", 0), values.get("badges", 0)
        fainted = values.get("hp") == 0 and values.get("max_hp", 1) > 0
        events: dict[str, float] = {
            "flag": flag_reward,
            "milestone": milestone_reward,
            "tile": tile not in record.tiles,
            "map": place not in record.maps,
            "level": max(level - record.level, 0),
            "badge": (badges & ~record.badges).bit_count(),
            "time": 1,
            "faint": fainted and not record.fainted,
        }
        for name in self._rewarded:
            events[f"gain_{name}"] = gain = max(values[name] - record.highest[name], 0)
            record.highest[name] += gain
            record.gains[name] += gain
        record.tiles.add(tile)
        record.maps.setdefault(place, record.steps)
        record.level = max(record.level, level)
        record.badges |= badges
        record.fainted = fainted
        return events

    def summary(self, record: EpisodeState) -> dict[str, Any]:
        """The `metrics` and `details` of a finished episode."""
        gained = {name: step for name, step in record.flags.items() if step}
        open_at_start = len(self._flags) - (len(record.flags) - len(gained))
        # The badge is the last rung, and winning it needs no optional flag.
        rungs = max(open_at_start + ("badges" in self._spec.variables), 1)
        scores = {
            "progress": 1.0 if record.badges_won else len(gained) / rungs,
            "badge": float(record.badges_won > 0),
            "flags": len(gained),
            "maps": len(record.maps),
            "tiles": len(record.tiles),
            "level": record.level,
            **{f"gain_{name}": gain for name, gain in record.gains.items()},
            **{f"steps_to_{name}": record.milestones.get(name) for name, _ in self._milestones},
            **{f"reward_{term}": total for term, total in record.earned.items()},
        }
        name_of = self._spec.map_name
        # A line of text for each map, since a long episode visits thousands of squares.
        tiles = {
            name_of(place): " ".join(f"{x},{y}" for _, x, y in squares)
            for place, squares in groupby(sorted(record.tiles), key=lambda tile: tile[0])
        }
        maps = {name_of(place): step for place, step in record.maps.items()}
        return {
            "metrics": {name: scores[name] for name in self._metrics},
            "details": {"flags": gained, "maps": maps, "tiles": tiles},
        }

    def reached(self, record: EpisodeState) -> set[tuple[str, str]]:
        """The kind and name of all that an episode has gained so far."""
        return {
            *(("flag", name) for name, step in record.flags.items() if step),
            *(("map", self._spec.map_name(place)) for place, step in record.maps.items() if step),
            *(("badge", f"badge {count + 1}") for count in range(record.badges_won)),
        }


def terms(spec: Spec) -> tuple[str, ...]:
    """Of a game's reward: those that a plan weighs, then those of the spec's own `rewards`."""
    return (*Rewards.model_fields, *(f"gain_{name}" for name in sorted(spec.rewards)))


def metrics(spec: Spec, max_steps: int) -> dict[str, Metric]:
    """The metrics of a game, less those whose variables or flags its spec lacks."""
    has = spec.variables.keys()
    named = {
        name: metric
        for name, measurable, metric in [
            ("progress", spec.flags or "badges" in has, Metric("Quest progress", best=1, worst=0)),
            ("flags", spec.flags, Metric("Flags gained")),
            ("badge", "badges" in has, Metric("Badge win rate", best=1, worst=0)),
            ("maps", "map" in has, Metric("Maps visited")),
            ("tiles", has & {"x", "y"}, Metric("Squares visited")),
            ("level", "level" in has, Metric("Highest level")),
        ]
        if measurable
    }
    for name in sorted(spec.rewards):
        named[f"gain_{name}"] = Metric(f"Gain in {name.replace('_', ' ')}")
    for name in sorted(spec.milestones):
        label = f"Steps to {name.replace('_', ' ')}"
        named[f"steps_to_{name}"] = Metric(label, lower_is_better=True, censored_at=max_steps)
    return named | {
        f"reward_{term}": Metric(f"Reward: {term.replace('_', ' ')}") for term in terms(spec)
    }
