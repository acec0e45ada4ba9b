"""A control policy that `rltrials publish` exported, played outside its study."""

import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from rltrials.api import plugins
from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.episodes import action_seed
from rltrials.api.settings.base import merge
from rltrials.api.user_code import is_installed, root_of
from rltrials.errors import UserError, abridged
from rltrials.export import spaces
from rltrials.integrations.sb3 import names
from rltrials.migration.pickles import old_classes
from rltrials.plan import kinds
from rltrials.storage.files import file_sha256
from rltrials.storage.manifest import Manifest
from rltrials.storage.records import Record
from rltrials.storage.secrets import WITHHELD, texts

DESCRIPTION = "rltrials-run.json"
_NETWORK_PART = re.compile(
    r"(torch\.nn|torch\.optim|(stable_baselines3|sb3_contrib|sbx)[\w.]*):[A-Z]\w*"
    r"|(optax|flax\.linen|jax\.nn):\w+"
)


class ExportRecord(Record):
    """The run that an export came from, with its settings redacted."""

    study: str
    arm: str
    seed: int
    steps: int
    evaluation: dict[str, Any]
    environment: dict[str, Any]
    learner: dict[str, Any]
    spaces: dict[str, Any] | None = None
    """Of a control task."""


def load_policy(folder: str | PathLike[str], **settings: Any) -> "ExportedPolicy":
    """The control policy in a folder that `rltrials publish` wrote. It needs no study.

    It runs no code from the folder, and refuses one whose files were changed. `settings` replace
    the learner's, such as one that the export withheld.
    """
    return ExportedPolicy(Path(folder).expanduser(), settings)


def spaces_of(environment: Environment, site: Site) -> dict[str, Any]:
    """All that a control learner needs to know of an environment to rebuild its policy."""
    with closing(environment.make(site, environment.tasks()[0])) as env:
        return {
            "observations": spaces.to_json(env.observation_space),
            "actions": spaces.to_json(env.action_space),
        }


class CallablePolicy:
    """Call it with an observation to get an action, and `reset` it before each episode."""

    _policy: Policy

    @property
    def _seed(self) -> int:
        """That of its training run."""
        raise NotImplementedError

    def reset(self, seed: int = 0) -> None:
        """Begin an episode. With the seed of an evaluated episode, it acts as it did there."""
        self._policy.begin([action_seed(seed, self._seed)])

    def __call__(self, observation: Any) -> Any:
        action = self._policy.act([0], [observation])[0]
        return int(action) if isinstance(action, np.integer) else action

    def _playing(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        if hasattr(self._policy, "use_environments"):
            self._policy.use_environments([env])
        return env


class ExportedPolicy(CallablePolicy):
    """A policy on the CPU. Call it with an observation to get an action, as in evaluation.

    A learner of your own must be importable, and its `policy` is given an environment that has
    only the two spaces.
    """

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        if not (folder / DESCRIPTION).is_file():
            raise UserError(
                f"{folder} has no {DESCRIPTION}. Name a folder that `rltrials publish` wrote."
            )
        _refuse_changed(folder)
        self._run = run = ExportRecord.read(folder / DESCRIPTION)
        if run.spaces is None:
            raise UserError(
                f"{folder} holds a policy for text, not for control. See its README.md."
            )
        _refuse_withheld(merge(run.learner, settings), "learner", "load_policy(FOLDER, {})")
        _refuse_code({key: it for key, it in run.learner.items() if key not in settings}, folder)
        learner = kinds.build_learner(run.learner, settings, "learner")
        environment = _SpacesOnly(kind="exported", **run.spaces)
        greedy = run.evaluation["actions"] == "greedy"
        with old_classes():
            self._policy = learner.policy(environment, Site(folder), folder, greedy, True)
        self._inputs: list[tempfile.TemporaryDirectory[str]] = []
        self.reset()

    @property
    def _seed(self) -> int:
        return self._run.seed

    def make_environment(self, task: str | None = None, **settings: Any) -> gymnasium.Env[Any, Any]:
        """The environment that it was evaluated in, on the first task unless one is named.

        `settings` replace the plan's, such as a path, which no export holds. They may also
        give a top-level key of the plan that names a file.
        """
        files = {key: settings.pop(key, None) for key in plugins.files_to_supply()}
        given = merge(self._run.environment, settings)
        _refuse_withheld(given, "environment", "make_environment({})")
        environment = kinds.build_environment(self._run.environment, settings, "environment")
        self._inputs.append(inputs := tempfile.TemporaryDirectory())
        site = Site(
            Path(inputs.name),
            plan_keys={key: Path(it).expanduser() for key, it in files.items() if it},
        )
        for recipe in environment.recipes():
            recipe.check(site)
            site.folder(recipe).mkdir(exist_ok=True)
            recipe.build(site)
        return self._playing(environment.make(site, task or environment.tasks()[0]))


def _refuse_changed(folder: Path) -> None:
    """The card is its owner's to edit, and is never loaded."""
    if changed := [
        name
        for name, written in Manifest.of(folder).files.items()
        if name != "README.md"
        and not ((file := folder / name).is_file() and file_sha256(file) == written)
    ]:
        raise UserError(
            f"In {folder}, these files are missing, or not as its manifest says that they were "
            f"exported: {abridged(changed)}. Fetch or export the policy again."
        )


def _refuse_code(learner: dict[str, Any], folder: Path) -> None:
    """A manifest can be forged too, so an export may call only networks and the user's code."""
    for text, key in texts(learner):
        # These two are refused unless they are subclasses of the right kind.
        checked = key in ("kind", "algorithm")
        if not (names.is_path(text) and (checked or key == "policy" or names.is_name(key, text))):
            continue
        path = names.import_path(text)
        root = root_of(module := re.split("[.:]", path)[0])
        foreign = module in (*sys.stdlib_module_names, *plugins.bundled_packages()) or (
            root and is_installed(root)
        )
        if (root and root.is_relative_to(folder.resolve())) or (
            foreign and not checked and not _NETWORK_PART.fullmatch(path)
        ):
            raise UserError(
                f"Loading this export would run {text}, which it names as learner.{key}. If you "
                f"trust that code, give the setting yourself: load_policy(FOLDER, "
                f"{key.partition('.')[0]}=...)."
            )


def _refuse_withheld(settings: dict[str, Any], role: str, call: str) -> None:
    """No component may take the placeholder for the value that it stands for."""
    if keys := list(dict.fromkeys(key for text, key in texts(settings) if WITHHELD in text)):
        name, *inner = keys[0].split(".")
        value = "".join(f'{{"{part}": ' for part in inner) + "..." + "}" * len(inner)
        raise UserError(
            f"The export withheld {', '.join(f'{role}.{key}' for key in keys)}, as it does with "
            f"addresses and credentials. Give your own, as in {call.format(f'{name}={value}')}."
        )


class _SpacesOnly(Environment):
    """An environment of which only the spaces are known."""

    interface = "control"

    observations: dict[str, Any]
    actions: dict[str, Any]

    def make(self, site: Site, task: str | None = None) -> gymnasium.Env[Any, Any]:
        env: gymnasium.Env[Any, Any] = gymnasium.Env()
        env.observation_space = spaces.from_json(self.observations)
        env.action_space = spaces.from_json(self.actions)
        return env
