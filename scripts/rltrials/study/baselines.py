"""The untrained policies that a plan asks for, and whose settings each of them plays with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from rltrials.api.learner import Learner
from rltrials.api.settings.base import MissingKeys, normalize_key
from rltrials.errors import UserError, suggest
from rltrials.plan import kinds
from rltrials.plan.arms import Arm
from rltrials.plan.model import Plan
from rltrials.plan.suite import on_task


class Baselines:
    """Builds them, given by name each trained arm on each task."""

    def __init__(
        self, plan: Plan, trained: Mapping[str, Sequence[Arm]], is_known: Callable[[Arm], bool]
    ) -> None:
        """`is_known` tells whether the study has already settled on a baseline."""
        self._plan, self._trained, self._is_known = plan, trained, is_known
        self.seeded_for_samples: set[str] = set()
        """Those that are constants, but for the metrics of `evaluation.samples`."""
        self.borrowed: dict[str, str] = {}
        """By baseline, the arm whose settings it is played with, in place of the plan's own."""

    def build(self, name: str, task: str | None) -> tuple[Arm, bool]:
        """A baseline, and whether it is played for each seed."""
        plan = self._plan
        environment, learner = kinds.environment_of(plan, None, task), shared_learner(plan, task)
        if not (learner and learner.trains) and name not in environment.baselines():
            learner = self._borrowed_learner(Arm(name, environment, None, task=task))
        untrained = learner.baselines() if learner else {}
        offered = environment.baselines() | untrained
        if name not in offered:
            advice = "" if learner else " That of a learner needs a whole `learner` in the plan."
            raise UserError(
                f"baselines: unknown baseline {name!r}. {suggest(name, offered)}{advice}"
            )
        if name in map(normalize_key, plan.crossed):
            raise UserError(f"arms.{name}: a baseline has this name. Rename the arm.")
        arm = Arm(name, environment, None, task=task)
        if name not in untrained:
            return arm, offered[name].seeded
        # A learner's policy draws its actions if it is told to, and one draw is no constant.
        seeded = offered[name].seeded or plan.evaluation.actions == "sampled"
        if plan.evaluation.samples and not seeded:
            self.seeded_for_samples.add(name)
            seeded = True
        arm = replace(arm, learner=learner)
        if rival := self._rival_to_follow(arm):
            self.borrowed[name] = rival.name
        return self._as_its_rivals(arm), seeded

    def rivals(self, baseline: Arm) -> list[Arm]:
        """The arms that a learner's baseline is tested against, as their own untrained policy."""
        claims = [{claim.arm, claim.other} for claim in self._plan.hypotheses if claim.arm]
        return [
            arm
            for arm in self._offering(baseline)
            if not self._plan.hypotheses or {arm.name, baseline.name} in claims
        ]

    def _as_its_rivals(self, baseline: Arm) -> Arm:
        rival = self._rival_to_follow(baseline)
        return baseline.playing_as(rival, self._plan.evaluation) if rival else baseline

    def _rival_to_follow(self, baseline: Arm) -> Arm | None:
        """A learner's baseline plays as the arms that it stands for do, if they agree."""
        evaluation = self._plan.evaluation
        rivals = self.rivals(baseline) or self._offering(baseline)
        own, *others = (arm.playing(evaluation) for arm in (baseline, *rivals))
        if own in others or not others or any(other != others[0] for other in others):
            return None
        return rivals[0]

    def _offering(self, baseline: Arm) -> list[Arm]:
        """The arms that have such an untrained policy."""
        arms = (arm for name in sorted(self._trained) for arm in self._trained[name])
        return [
            arm
            for arm in arms
            if arm.task == baseline.task
            and arm.learner
            and baseline.name in arm.learner.baselines()
        ]

    def _borrowed_learner(self, baseline: Arm) -> Learner | None:
        """That of an arm that offers a baseline, if all start from one model.

        It is the first by name, unless the study has settled on another.
        """
        plan, name, task = self._plan, baseline.name, baseline.task
        learners = {arm: kinds.learner_of(plan, arm, task) for arm in sorted(plan.crossed)}
        learners = {arm: own for arm, own in learners.items() if name in own.baselines()}
        inputs = {frozenset(recipe.key for recipe in own.recipes()) for own in learners.values()}
        if len(inputs) > 1:
            raise UserError(
                f"baselines: the arms start from different models, so {name} could be any of "
                "them. Name its model in a `learner` of the plan's own."
            )
        if not learners:
            return None
        played = {arm: replace(baseline, learner=own) for arm, own in learners.items()}
        known = (arm for arm, it in played.items() if self._is_known(self._as_its_rivals(it)))
        self.borrowed[name] = lender = next(known, min(learners))
        return learners[lender]


def shared_learner(plan: Plan, task: str | None) -> Learner | None:
    """The plan's own, unless it leaves a part to the arms."""
    try:
        return kinds.learner_of(plan, None, task)
    except MissingKeys:
        return None


def can_play_random(plan: Plan) -> bool:
    """Whether the default baseline fits. Nobody named it, so it must be no cause for a refusal."""
    for task in plan.tasks:
        with on_task(task):
            own, played = (
                kinds.environment_of(plan, arm, task) for arm in (None, min(plan.crossed))
            )
        if "random" not in own.baselines() or not (task or {*own.tasks()} == {*played.tasks()}):
            return False
    return "random" not in map(normalize_key, plan.crossed)
