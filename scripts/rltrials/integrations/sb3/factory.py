"""The `sb3` learner."""

from pathlib import Path
from typing import Any, Self

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Environment
from rltrials.api.figures.base import Figure
from rltrials.api.figures.curve import CurveFigure
from rltrials.api.learner import Learner, require_alike
from rltrials.api.settings.base import merge, validate
from rltrials.api.source_hashes import source_hashes
from rltrials.api.training import TrainingContext
from rltrials.api.user_code import import_from
from rltrials.errors import UserError
from rltrials.integrations.sb3 import names, zoo
from rltrials.integrations.sb3.settings import SB3Settings, linear_start

_ONLY_LOGGED = ("verbose", "stats_window_size")


class SB3(SB3Settings, Learner):
    """Any algorithm of Stable-Baselines3, sb3-contrib or SBX, with the library's own defaults."""

    interface = "control"
    unhashed = ("zoo", "zoo_entry")

    def pair_with(self, environment: Environment) -> tuple[Self, Environment]:
        """With the Zoo's entry written into the settings, which is how it enters the hash."""
        given = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        given["algorithm"] = names.canonical(self.algorithm)
        if names.rollout(self.algorithm) is None:
            if self.n_envs > 1:
                raise UserError("ARS plays one episode at a time. Remove n_envs.")
            given["n_envs"] = 1  # In the Zoo it counts ARS's processes.
        env_kwargs: dict[str, Any] = {}
        if self.zoo:
            entry = zoo.read_entry(self.zoo, self.zoo_entry, environment, self.plan_folder)
            given = merge(entry.settings, given) | {"zoo_entry": entry.name}
            env_kwargs = entry.env_kwargs
        learner = validate(type(self), given)
        if learner.noise_type and learner.noise_std is None:
            raise UserError("noise_type needs a noise_std, such as 0.1.")
        if learner.noise_std is not None and "noise_type" not in given:
            raise UserError("noise_std needs a noise_type: normal or ornstein-uhlenbeck.")
        environment = zoo.with_wrappers(environment, learner, env_kwargs, bool(self.env_wrapper))
        given["env_wrapper"] = []
        if zoo.has_atari_preset(environment):
            given["frame_stack"] = None
        learner = validate(type(self), given)
        learner.sources()  # A name that cannot be found is told here, with its arm.
        return learner, environment

    def dry_run_notes(self, environment: Environment, budget: int) -> list[str]:
        notes = []
        if self.zoo:
            entry = zoo.read_entry(self.zoo, self.zoo_entry, environment, self.plan_folder)
            source = f"the entry {entry.name} of {self.zoo}"
            if entry.n_timesteps not in (None, budget):
                notes.append(
                    f"{source} is for {entry.n_timesteps:,} steps, but the plan's budget of "
                    f"{budget:,} is used."
                )
            elif entry.name == "default":
                notes.append(f"{source} is used.")
            if entry.ignored:
                notes.append(f"{source} sets {', '.join(entry.ignored)}, which is not used.")
        if (start := self.options.get("learning_starts", 0)) >= budget:
            notes.append(f"learning_starts is {start:,}, so nothing is learnt in {budget:,} steps.")
        return notes

    def idle_settings(self, environment: Environment, site: Site) -> dict[str, str]:
        """Those that the library ignores. A default, or what is only logged, has no reason."""
        idle = {} if self.noise_type else {"noise_std": "it needs a `noise_type`"}
        if self.frame_stack == 1:
            idle["frame_stack"] = ""
        if names.is_path(self.algorithm):  # A class of your own may read any of its options.
            return idle
        taken = names.parameters(names.algorithm_class(self.algorithm))
        given = {key: parameter.default for key, parameter in taken.items()} | self.options
        entropy = given.get("ent_coef", "auto")
        for ignored, keys, reason in (
            (
                not given.get("use_sde"),
                ("sde_sample_freq", "use_sde_at_warmup"),
                "it needs `use_sde`",
            ),
            (not given.get("use_rms_prop"), ("rms_prop_eps",), "it needs `use_rms_prop`"),
            (not str(entropy).startswith("auto"), ("target_entropy",), "it needs `ent_coef: auto`"),
            (
                given.get("replay_buffer_class"),
                ("n_steps",),
                "the library takes n-step returns only with no `replay_buffer_class`",
            ),
            (
                given.get("exploration_initial_eps") == given.get("exploration_final_eps"),
                ("exploration_fraction",),
                "it needs a final rate of exploration that differs from the initial one",
            ),
        ):
            idle |= {f"options.{key}": reason for key in keys if ignored}
        idle |= {
            f"options.{key}": ""
            for key, parameter in taken.items()
            if key in _ONLY_LOGGED or given[key] == parameter.default
        }
        normalize = self.normalize if isinstance(self.normalize, dict) else {}
        for switch, keys in (
            ("norm_obs", ("clip_obs",)),
            ("norm_reward", ("clip_reward", "gamma")),
        ):
            if not normalize.get(switch, True):
                idle |= {f"normalize.{key}": f"it needs `{switch}`" for key in keys}
        return idle

    def depends_on_budget(self) -> str | None:
        name, options = names.namesake(self.algorithm), self.options
        if name is None:
            return f"{self.algorithm} is a class of your own, which may read the budget"
        for key, value in options.items():
            if linear_start(value) is not None:
                return f"the schedule `{key}: {value}` depends on the budget"
        start, end = options.get("exploration_initial_eps", 1), options.get("exploration_final_eps")
        if name in ("dqn", "qrdqn") and start != end:
            return "its exploration falls over a share of the budget"
        return None

    @property
    def stride(self) -> int:
        import_from(self.plan_folder)
        rollout = names.rollout(self.algorithm)
        match rollout and self.options.get(rollout.option, rollout.default):
            case int(steps) | [int(steps), "step"]:
                return steps * self.n_envs
        return self.n_envs  # An update follows whole episodes, of any length.

    def sources(self) -> dict[str, str]:
        classes = [n for n in (self.algorithm, self.policy_name) if n and names.is_path(n)]
        modules = names.own_modules([*classes, *names.names_in(self.options)])
        return super().sources() | source_hashes(self.plan_folder, *modules)

    def figures(self) -> dict[str, Figure]:
        caption = "Mean return of the training episodes that ended in each rollout."
        return {"training_return": CurveFigure("return", "Training return", caption)}

    def check(self, environment: Environment, site: Site) -> None:
        from rltrials.integrations.sb3.check import check_options, check_spaces

        if self.torch_threads > site.threads:
            raise UserError(
                f"learner.torch_threads is {self.torch_threads}, but a training job has only "
                f"{site.threads}. Lower it, or give training more threads and cores."
            )
        check_options(self)
        # An environment with inputs cannot be made yet. Training meets the same checks.
        if not environment.recipes():
            check_spaces(self, environment, site)

    def preloaded_modules(self) -> list[str]:
        return ["rltrials.integrations.sb3.training", "torch._dynamo"]  # Any optimiser imports it.

    def check_warm_start(self, source: Learner) -> None:
        if not isinstance(source, SB3):
            raise UserError(f"sb3 cannot read a policy of {source.kind}. Train that arm with sb3.")
        name = names.canonical(self.algorithm)
        if name.startswith(("sbx:", "sbx.")) or (
            names.is_path(name) and names.uses_jax(names.algorithm_class(name))
        ):
            raise UserError("SBX takes no warm start. Use the algorithm's torch version.")
        require_alike(self.network, source.network)

    def run_training(self, environment: Environment, site: Site, context: TrainingContext) -> None:
        from rltrials.integrations.sb3.training import train

        train(self, environment, site, context)

    def ignores_greedy(self) -> str | None:
        name = names.namesake(self.algorithm)
        return f"a policy of {name} draws no actions" if name in ("ars", "ddpg", "td3") else None

    def policy(
        self, environment: Environment, site: Site, snapshot: Path | None, greedy: bool, final: bool
    ) -> Policy:
        from rltrials.integrations.sb3.snapshots import SnapshotPolicy

        if snapshot is None:
            raise ValueError(f"{self.kind} has no baselines, so its policy needs a snapshot")
        return SnapshotPolicy(self, environment, site, snapshot, greedy)
