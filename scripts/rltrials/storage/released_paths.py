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
    "environments.baselines": {"*": "rltrials.api.baselines"},
    "environments.boardsim.env": {"Boardroom": "rltrials_studies.boardsim.env:BoardSimEnv"},
    "environments.boardsim.game": {"Luck": "rltrials_studies.boardsim.game:Randomness"},
    "environments.boardsim.minutes": {"*": "rltrials_studies.boardsim.metrics"},
    "environments.boardsim.pitches": {"*": "rltrials_studies.boardsim.pitch_scorers"},
    "environments.boardsim.settings": {"BoardSim": "rltrials_studies.boardsim.factory"},
    "environments.codereview.settings": {"*": "rltrials_studies.codereview.factory"},
    "environments.debugzero.exam": {
        "Exam": "rltrials_studies.debugzero.evaluation_env:EvaluationEnv"
    },
    "environments.debugzero.judge": {"*": "rltrials_studies.debugzero.verifier"},
    "environments.debugzero.prompts": {
        "LineListing": "rltrials_studies.debugzero.prompts:LinePrompt",
        "Listing": "rltrials_studies.debugzero.prompts:CodePrompt",
    },
    "environments.debugzero.selfplay": {
        "SelfPlay": "rltrials_studies.debugzero.selfplay_env:SelfPlayEnv"
    },
    "environments.debugzero.settings": {"DebugZero": "rltrials_studies.debugzero.factory"},
    "environments.debugzero.workshop": {"Workshop": "rltrials_studies.debugzero.bug_set:BugSet"},
    "environments.gameboy.settings": {"GameBoy": "rltrials_studies.gameboy.factory"},
    "environments.gymnasium.parts": {"*": "rltrials.integrations.gymnasium.settings"},
    "environments.gymnasium.settings": {"Gymnasium": "rltrials.integrations.gymnasium.factory"},
    "environments.openenv.settings": {"OpenEnv": "rltrials.integrations.openenv.factory"},
    "environments.reported": {"*": "rltrials.integrations.reported_metrics"},
    "environments.seeds": {"*": "rltrials.api.environment"},
    "environments.text": {"*": "rltrials.api.text"},
    "environments.text_environment": {"*": "rltrials.api.environment"},
    "evaluation.exported": {"*": "rltrials.export.load_policy"},
    "learners.grpo": {},
    "learners.grpo.settings": {"*": "rltrials.integrations.llm.grpo.factory"},
    "learners.ppo": {},
    "learners.ppo.settings": {"*": "rltrials.integrations.ppo.factory"},
    "learners.reinforce.options": {"Options": "rltrials_studies.reinforce:ActionFeatures"},
    "learners.reinforce.settings": {"Reinforce": "rltrials_studies.reinforce"},
    "plan.components": {
        "Environment": "rltrials.api.environment",
        "Learner": "rltrials.api.learner",
        "Metric": "rltrials.api.environment",
        "Trainer": "rltrials.api.learner",
        "*": "rltrials.api.component",
    },
    "plan.figures": {
        "ChecklistFigure": "rltrials_studies.gameboy.figures:FlagChecklist",
        "CurveFigure": "rltrials.api.figures.curve",
        "MapFigure": "rltrials_studies.gameboy.figures:VisitMap",
        "MetricsFigure": "rltrials.api.figures.metrics",
        "RaceFigure": "rltrials_studies.gameboy.figures:MilestoneRace",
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
        return getattr(importlib.import_module(module), renamed or name)
