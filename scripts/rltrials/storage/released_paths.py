"""Lets pickle find a class or a function at the path that it had in a release.

A user's trainer may have pickled all that the public interface gave it, and loads that with its
own `pickle.loads`. So the old paths are served by an import hook, which imports nothing until then.
"""

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# For each released module, where its names are now: `module`, or `module:Name` if renamed.
# "*" stands for all the other names.
MOVED: dict[str, dict[str, str]] = {
    "environments.baselines": {"*": "api.baselines"},
    "environments.boardsim.env": {"Boardroom": "environments.boardsim.env:BoardSimEnv"},
    "environments.boardsim.game": {"Luck": "environments.boardsim.game:Randomness"},
    "environments.boardsim.minutes": {"*": "environments.boardsim.metrics"},
    "environments.boardsim.pitches": {"*": "environments.boardsim.pitch_scorers"},
    "environments.boardsim.settings": {"BoardSim": "environments.boardsim.factory"},
    "environments.codereview.settings": {"*": "environments.codereview.factory"},
    "environments.debugzero.exam": {"Exam": "environments.debugzero.evaluation_env:EvaluationEnv"},
    "environments.debugzero.judge": {"*": "environments.debugzero.verifier"},
    "environments.debugzero.prompts": {
        "LineListing": "environments.debugzero.prompts:LinePrompt",
        "Listing": "environments.debugzero.prompts:CodePrompt",
    },
    "environments.debugzero.selfplay": {
        "SelfPlay": "environments.debugzero.selfplay_env:SelfPlayEnv"
    },
    "environments.debugzero.settings": {"DebugZero": "environments.debugzero.factory"},
    "environments.debugzero.workshop": {"Workshop": "environments.debugzero.bug_set:BugSet"},
    "environments.gameboy.settings": {"GameBoy": "environments.gameboy.factory"},
    "environments.gymnasium.parts": {"*": "environments.gymnasium.settings"},
    "environments.gymnasium.settings": {"Gymnasium": "environments.gymnasium.factory"},
    "environments.openenv.settings": {"OpenEnv": "environments.openenv.factory"},
    "environments.reported": {"*": "environments.reported_metrics"},
    "environments.seeds": {"*": "api.seeds"},
    "environments.text": {"*": "api.text"},
    "environments.text_environment": {"*": "api.environment"},
    "evaluation.exported": {"*": "export.load_policy"},
    "learners.grpo": {},
    "learners.grpo.settings": {"*": "learners.llm.grpo.factory"},
    "learners.ppo": {},
    "learners.ppo.settings": {"*": "learners.on_policy.factory"},
    "learners.reinforce.options": {"Options": "learners.reinforce.policy:ActionFeatures"},
    "learners.reinforce.settings": {"Reinforce": "learners.reinforce.factory"},
    "plan.components": {
        "Environment": "api.environment",
        "Learner": "api.learner",
        "Metric": "api.environment",
        "Trainer": "api.learner",
        "*": "api.component",
    },
    "plan.figures": {
        "ChecklistFigure": "environments.gameboy.figures:FlagChecklist",
        "CurveFigure": "figures.curve",
        "MapFigure": "environments.gameboy.figures:VisitMap",
        "MetricsFigure": "figures.metrics",
        "RaceFigure": "environments.gameboy.figures:MilestoneRace",
    },
}


class ReleasedPaths(SourceFileLoader):
    """Finds and loads each module of `MOVED`: today's if there is one, and else an empty one."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "rltrials" or inner not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None, is_package=True)
        spec.loader = cls(name, spec.origin or "")
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        vars(module)["__getattr__"] = self._moved

    def _moved(self, name: str) -> object:
        moves = MOVED[self.name.removeprefix("rltrials.")]
        target = moves.get(name, moves.get("*"))
        if not target or name.startswith("__"):
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        module, _, renamed = target.partition(":")
        return getattr(importlib.import_module(f"rltrials.{module}"), renamed or name)
