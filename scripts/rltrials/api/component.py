"""What environments and learners have in common.

A component is its own typed settings. Its module is imported to check a plan and build the DAG,
so it imports torch and the like only inside the methods that need them.
"""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from rltrials.api import plugins
from rltrials.api.figures.base import Figure
from rltrials.api.settings.base import Settings, at_default, digest, resolved
from rltrials.api.settings.trees import without
from rltrials.api.source_hashes import class_hashes, source_hashes
from rltrials.api.user_code import Located
from rltrials.storage.paths import PREPARED
from rltrials.storage.runs import PreparedRecord

# Such a class is refused, with its name and line.
warnings.filterwarnings("ignore", 'Field name .* shadows .* parent ".*(Learner|Environment)"')


@dataclass(frozen=True)
class Site:
    """Where a job runs. Nothing here enters a hash.

    Each key that a `Plugin` adds to plans is an attribute too.
    """

    inputs: Path
    """The folder that holds the folders of all recipes."""
    device: str = "cpu"
    """The device for torch: `cpu`, `cuda` or `mps`."""
    threads: int = 1
    """The cores that the job was given."""
    gpus: int = 0
    """The GPUs that the job computes on. Before any job, those that training will ask for."""
    plan_keys: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The values of those added keys. This is not public."""
    aliases: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)
    """Pairs of a recipe's key and the name that the study stores it under. This is not public."""

    def __getattr__(self, name: str) -> Any:
        if name in (given := vars(self).get("plan_keys", {})):
            return given[name]
        if name.startswith("_") or name not in plugins.plan_keys():
            raise AttributeError(f"'Site' object has no attribute {name!r}")
        return plugins.plan_keys()[name].get_default(call_default_factory=True)

    def folder(self, recipe: Recipe) -> Path:
        """Where the files of a recipe lie."""
        return self.inputs / dict(self.aliases).get(recipe.key, recipe.key)

    def made(self, recipe: Recipe) -> dict[str, str] | None:
        """What a recipe's `build` returned, or None if it has not been built."""
        path = self.folder(recipe) / PREPARED
        return PreparedRecord.read(path).made if path.exists() else None


@dataclass(frozen=True)
class Baseline:
    """A policy that needs no training."""

    seeded: bool
    """Played once for each seed of the plan. Otherwise it is a constant, played once."""
    description: str = field(default="", compare=False)
    """A sentence on how it plays, for the report."""


class Policy(Protocol):
    """Plays a batch of episodes side by side.

    It may also have `use_environments(envs)`, which is given the episodes' environments before
    `begin`, for what no observation holds, such as which actions are valid. Evaluation calls
    its `close()`, if it has one, when it is done.

    A text policy's answers are stored as they come. With `stream_answers(episodes, prompts)`,
    which yields pairs of an episode and its answer in any order, none has to wait for its batch.
    """

    def begin(self, seeds: Sequence[int]) -> None:
        """Forget earlier episodes. Episode `i` takes any randomness from `seeds[i]` alone."""

    def act(self, episodes: Sequence[int], observations: Sequence[Any]) -> Sequence[Any]:
        """One action for each episode that is still going, named by its index in `seeds`."""


class Hashed(Settings, ABC):
    """Settings that decide a result, and so name the folder that holds it."""

    version: ClassVar[int] = 1
    """Raise it with any change of code that alters results."""
    unhashed: ClassVar[tuple[str, ...]] = ()
    """Settings that change no result, such as a path. A registration still holds them."""

    def sources(self) -> dict[str, str]:
        """Hashes of what the settings only point to, such as a file's content, by name."""
        return {}

    def used_sources(self) -> dict[str, str]:
        """Those that name its folder. Narrow a hash here if only a part of a file is read.

        A registration holds the `sources` themselves.
        """
        return self.sources()

    def identity(self) -> dict[str, Any]:
        settings = {key: value for key, value in resolved(self).items() if key not in self.unhashed}
        return {"settings": settings, "version": self.version, "sources": self.used_sources()}


class Recipe(Hashed):
    """How to make an input that runs share, such as a bank of tasks or a downloaded model.

    List it in the `recipes` of an environment or a learner, and one job builds it before any run.
    """

    name: ClassVar[str]
    """The start of its folder's name."""

    @property
    def key(self) -> str:
        """Tells it from others, by its settings, its sources and its code."""
        # A new setting of its class leaves it alone, so another recipe may hold it as a source.
        chosen = without(self.identity(), frozenset(at_default(self, ("settings",))))
        return f"{self.name}-{digest(chosen)}"

    def identity(self) -> dict[str, Any]:
        own = super().identity()
        return own | {"sources": class_hashes(type(self)) | own["sources"]}

    def check(self, site: Site) -> None:
        """Raise a UserError, quickly and before any job starts, if a user's file is wrong."""

    @abstractmethod
    def build(self, site: Site) -> dict[str, str]:
        """Fill the empty `site.folder(self)`. Returns hashes and revisions for the ledger."""


class Component(Located, Hashed):
    """Environments and learners are frozen [pydantic](https://docs.pydantic.dev) models.

    Each annotated attribute, named in lower case, is a key of the plan's block. A setting cannot
    take the name of a member of its base.
    """

    kind: str
    """An installed kind, or a class of your own as `module:Class`."""

    interface: ClassVar[Literal["control", "text"]]
    """Set it to `"control"` or `"text"`. An environment and its learner must agree."""

    def sources(self) -> dict[str, str]:
        """By name, hashes of your code and of any data that decides results. Extend `super()`'s."""
        module = users_module(self)
        return source_hashes(self.plan_folder, module) | plugins.release(module) if module else {}

    def recipes(self) -> list[Recipe]:
        """The inputs that must be built before this component is used."""
        return []

    def baselines(self) -> dict[str, Baseline]:
        """The untrained policies that a plan may list under `baselines`, by name."""
        return {}

    def playing(self, greedy: bool) -> dict[str, Any]:
        """The settings that decide how even an untrained policy plays, such as a limit on tokens.

        A learner's baseline takes them from the arms that it is compared with.
        """
        return {}

    def is_external(self) -> bool:
        """Whether it lies in a script, whose settings are unknown here. This is not public."""
        return False

    def command_line(self) -> tuple[str, ...]:
        """How its script is started, without options. This is not public."""
        return ()

    def figures(self) -> dict[str, Figure]:
        """By file name, figures to draw beside the standard ones, such as a `CurveFigure`."""
        return {}

    def identity(self) -> dict[str, Any]:
        return {**super().identity(), "inputs": [recipe.key for recipe in self.recipes()]}


def users_module(component: Component) -> str | None:
    """The module that gives its class, unless that comes with rltrials."""
    module, named, _ = component.kind.partition(":")
    if named:
        return module
    entry = plugins.provider(component.kind, type(component))
    return entry.module if entry else None
