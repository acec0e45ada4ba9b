"""A game as data: its ROM, variables, flags, maps and the way to each save state."""

import functools
import hashlib
from collections.abc import Callable, Collection, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rltrials import Count, Natural, NonNegative, Settings, UserError, read_settings, suggest
from rltrials_studies.files import digest
from rltrials_studies.gameboy.ram import (
    Address,
    Condition,
    Flag,
    Memo,
    Memory,
    Values,
    Variable,
    holds,
)

BUNDLED = Path(__file__).parent / "games"


def lowered(word: object) -> str:
    return str(word).strip().lower()


def listed(given: object) -> object:
    return given if isinstance(given, list | tuple) else [given]


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
Sha1 = Annotated[str, Field(pattern=r"^[0-9A-Fa-f]{40}$"), AfterValidator(str.lower)]
Button = Annotated[
    Literal["a", "b", "start", "select", "right", "left", "up", "down", "wait"],
    BeforeValidator(lowered),
]
Required = Annotated[Condition, Field(min_length=1)]


class Milestone(Settings):
    """A point of the game. The steps that an episode takes to reach it are a metric."""

    when: Required
    """It is reached when this first holds."""
    reward: NonNegative = 0.0
    """The reward when an episode first reaches it."""


class Feature(Settings):
    """A part of the symbolic observation."""

    variable: Name
    """The variable or flag that it shows."""
    scale: Count | None = None
    """One number: the variable divided by this constant, and at most 1."""
    over: Name | None = None
    """One number: the variable divided by this other variable, and at most 1."""
    values: Annotated[list[Natural], Field(min_length=1)] | None = None
    """A number for each of these, which is 1 while the variable has that value."""
    when: Condition = {}  # noqa: RUF012 (pydantic copies defaults)
    """Zero unless this holds, for variables that go stale."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if [self.scale, self.over, self.values].count(None) != 2:
            raise ValueError("give exactly one of scale, over and values")
        return self


class Party(Settings):
    """How `rltrials inspect` groups variables into the members of a party."""

    count: Name
    """The variable that says how many slots are filled."""
    slots: Annotated[list[dict[Name, Name]], Field(min_length=1)]
    """For each slot, the variable behind each of its fields."""


class Stage(Settings):
    """A step of a button script."""

    name: str
    """What an error calls it."""
    press: Annotated[list[Button], Field(min_length=1), BeforeValidator(listed)]
    """Pressed in turn, over and over."""
    pause: Natural = 0
    """Frames to wait after each press, for a screen where one press too many does harm.
    It is rounded up to a multiple of 24."""
    until: Required
    """The stage is done when this holds."""
    limit: Count = 100
    """The stage fails after this many presses."""


class Reflex(Settings):
    """Takes over from any stage while its condition holds, to get through text and battles."""

    when: Required
    """When it takes over."""
    press: Button
    """What it presses."""


class State(Settings):
    """A save state that episodes can start from."""

    after: Name | None = None
    """The state that the script, or the player, starts from. Power-on if left out."""
    script: list[Stage] = Field(default_factory=list)
    """The presses that lead to it. Without any, the user plays it with `rltrials play`."""
    reflexes: list[Reflex] = Field(default_factory=list)
    """The first that applies takes over from the script."""
    checks: Required
    """What must hold in it."""

    @model_validator(mode="after")
    def _reflexes_need_a_script(self) -> Self:
        if self.reflexes and not self.script:
            raise ValueError("reflexes interrupt a script, and this state has none")
        return self


class Spec(Settings):
    """A game."""

    title: str
    """What messages and figures call it."""
    sha1: Annotated[list[Sha1], Field(min_length=1), BeforeValidator(listed)]
    """Of each ROM that these addresses hold for."""
    variables: dict[Name, Variable] = Field(default_factory=dict)
    """`map`, `x`, `y`, `level`, `hp`, `max_hp` and `badges` give reward terms and metrics."""
    party: Party | None = None
    """The variables of the player's team."""
    maps: dict[Natural, str] = Field(default_factory=dict)
    """A name for each value of the variable `map`."""
    flags: dict[Name, Flag] = Field(default_factory=dict)
    """The events that are rewarded and counted as progress."""
    milestones: dict[Name, Milestone] = Field(default_factory=dict)
    """Each gives the metric `steps_to_NAME`."""
    done: Annotated[list[Required], BeforeValidator(listed)] = Field(default_factory=list)
    """An episode ends as soon as one of these conditions holds, such as `{lives: 0}`."""
    rewards: dict[Name, NonNegative] = Field(default_factory=dict)
    """By variable: the reward for each unit by which it passes its episode's highest value."""
    symbolic: list[Feature] = Field(default_factory=list)
    """The features of the symbolic observation."""
    tile_map: Annotated[Address, Field(le=0x10000 - 18 * 20)] | None = None
    """The address of the game's copy of the screen: 18 rows of 20 tile numbers."""
    states: dict[Name, State] = Field(default_factory=dict)
    """The save states, by name."""

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        if both := sorted(self.variables.keys() & self.flags.keys()):
            raise ValueError(f"{both[0]!r} is the name of both a variable and a flag")
        known = [*self.variables, *self.flags]
        for where, name in self._uses():
            if name not in known:
                raise ValueError(f"{where}: no variable or flag {name!r}. {suggest(name, known)}")
        for name in self.states:
            self.route(name)
        return self

    @model_validator(mode="after")
    def _flags_differ(self) -> Self:
        owners: dict[tuple[int, int], str] = {}
        for name, flag in self.flags.items():
            if (owner := owners.setdefault((flag.address, flag.bit), name)) != name:
                raise ValueError(f"flags: {owner!r} and {name!r} are the same bit")
        return self

    def _uses(self) -> Iterator[tuple[str, str]]:
        yield from (("rewards", name) for name in self.rewards)
        yield from (("done", name) for condition in self.done for name in condition)
        if party := self.party:
            fields = [name for slot in party.slots for name in slot.values()]
            yield from (("party", name) for name in [party.count, *fields])
        for key, milestone in self.milestones.items():
            yield from ((f"milestones.{key}", name) for name in milestone.when)
        for index, feature in enumerate(self.symbolic):
            names = [feature.variable, feature.over, *feature.when]
            yield from ((f"symbolic.{index}", name) for name in names if name)
        for key, state in self.states.items():
            conditions = [state.checks, *(stage.until for stage in state.script)]
            for condition in conditions + [reflex.when for reflex in state.reflexes]:
                yield from ((f"states.{key}", name) for name in condition)

    def route(self, last: str) -> list[str]:
        """The states passed from power-on, ending with `last`."""
        route = [last]
        while (before := self.states[route[0]].after) is not None:
            where = f"states.{route[0]}.after"
            if before not in self.states:
                raise ValueError(f"{where}: no state {before!r}. {suggest(before, self.states)}")
            if before in route:
                raise ValueError(f"{where}: {before!r} leads in a circle, never to power-on")
            route.insert(0, before)
        return route

    def is_done(self, values: Values) -> bool:
        return any(holds(condition, values) for condition in self.done)

    def map_name(self, number: int) -> str:
        return self.maps.get(number, f"map {number}")

    def flag_names(self) -> list[str]:
        """In the order of memory, so that the order in the file means nothing."""
        return sorted(self.flags, key=lambda name: (self.flags[name].address, self.flags[name].bit))

    def required_flags(self, state: str) -> list[str]:
        """The flags that the checks of a state, and of those before it, ask to be set."""
        checks = [self.states[name].checks for name in self.route(state)]
        return [
            flag
            for flag in self.flag_names()
            if any(flag in each and not holds({flag: each[flag]}, {flag: 0}) for each in checks)
        ]

    def reader(self) -> Callable[[Memory], Values]:
        readers = [(name, part.reader()) for name, part in self.variables.items()]
        readers += [(name, flag.reader()) for name, flag in self.flags.items()]
        spans = (range(part.address, part.address + part.size) for part in self.variables.values())
        addresses = {flag.address for flag in self.flags.values()}.union(*spans)
        # With two bytes of the ROM, since an itemgetter of fewer gives no tuple.
        fetch, known = itemgetter(0, 1, *addresses), Memo()

        def read_all(memory: Memory) -> Values:
            raw = bytes(fetch(memory))
            values = known.get(raw) or known.keep(
                raw, {name: read(memory) for name, read in readers}
            )
            return values.copy()

        return read_all

    def meaning(self, without: Collection[str] = ()) -> str:
        """A hash that comments, layout, labels and the file's place do not change."""
        labels: Any = {"title": True, "states": {"__all__": {"script": {"__all__": {"name"}}}}}
        labels["tile_map"] = True  # It enters the hash of those runs alone that see it.
        labels |= dict.fromkeys(["party", *without], True)
        content = self.model_dump(mode="json", exclude_defaults=True, exclude=labels)
        return digest(content | {"maps": sorted(self.maps)})


def locate(game: str) -> Path:
    """The spec of a bundled game, by name, or of a user's game, by path."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.yaml"))}
    path = bundled.get(lowered(game), Path(game).expanduser())
    if not path.is_file():
        raise UserError(
            f"The game {game!r} is neither bundled nor the path of a YAML spec. "
            + suggest(lowered(game), bundled)
        )
    return path.resolve()


def load_spec(game: str) -> Spec:
    path = locate(game)
    status = path.stat()
    return _parse(path, (status.st_mtime_ns, status.st_size))


@functools.lru_cache
def _parse(path: Path, _revision: tuple[int, int]) -> Spec:
    try:
        return read_settings(Spec, path)
    except UserError as error:
        raise UserError(f"The game spec {path} is not valid:\n{error}") from None


MAX_BYTES = 8 * 2**20  # The largest ROM.
ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!")


def read_rom(game: str, given: Path | None, option: str = "--config rom=PATH") -> bytes:
    """The ROM at `given`, or else the `.gb` or `.gbc` file beside the game's spec."""
    spec = load_spec(game)
    expected = (
        f"This needs the ROM of {spec.title}, with SHA-1 {' or '.join(spec.sha1)}. "
        f"Name it with `{option}`."
    )
    beside = (locate(game).with_suffix(ending) for ending in (".gb", ".gbc"))
    path = given or next(filter(Path.exists, beside), None)
    if path is None:
        raise UserError(f"No ROM is given. {expected}")
    try:
        with path.open("rb") as file:
            rom = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read the ROM {path}: {error.strerror}. {expected}") from None
    sha1 = hashlib.sha1(rom).hexdigest()
    if sha1 in spec.sha1:
        return rom
    if rom.startswith(ARCHIVES):
        raise UserError(f"{path} is an archive: unpack it first. {expected}")
    raise UserError(f"{path} is another file, with SHA-1 {sha1}. {expected}")
