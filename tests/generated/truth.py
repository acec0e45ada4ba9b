"""What a plan's runs must score, worked out from the plan and the manual alone."""

import itertools
from dataclasses import dataclass
from statistics import fmean

from .own import world

SCRIPT_POINTS = 20


def arms(plan):
    """By name, each trained arm's levels and its layers of overrides."""
    own = {name: arm for name, arm in plan["arms"].items() if "logs" not in arm}
    factors = plan.get("factors", {})
    axes = [own] * bool(own) + list(factors.values())
    return {
        "-".join(parts): (
            dict(zip(factors, parts[bool(own) :], strict=True)),
            [axis[part] for axis, part in zip(axes, parts, strict=True)],
        )
        for parts in itertools.product(*axes)
    }


def tasks(plan):
    """By the name of each task that is scored, the task that is trained on, and its bonus."""
    if "suite" in plan:
        return {task: (task, 0) for task in plan["suite"]}
    environment = plan["environment"]
    played = environment.get("tasks", {environment.get("id", "main"): {}})
    return {name: ("main", it.get("options", {}).get("bonus", 0)) for name, it in played.items()}


def chosen_tasks(plan, choice):
    every = list(tasks(plan))
    trained = plan["environment"].get("train_on", every)
    groups = {None: trained, "all": every, "held_out": [it for it in every if it not in trained]}
    return choice if isinstance(choice, list) else groups[choice]


def budget(plan, task):
    return plan.get("suite", {}).get(task, {}).get("budget", plan["budget"])


def final_score(points, rule):
    """From the values by step: the last, or the mean over a last share of the steps."""
    end = max(points)
    share = 0 if rule in (None, "last") else float(rule[:-1]) / 100
    return fmean(value for step, value in points.items() if step > end - end * share or step == end)


@dataclass
class Trained:
    """An arm on one task."""

    learner: dict
    options: dict
    budget: int
    snapshots: int
    task: str
    bonus: float

    @classmethod
    def of(cls, plan, arm, scored_task, tuned=()):
        task, bonus = tasks(plan)[scored_task]
        own = arms(plan)[arm][1]
        for_task = [layer.get("suite", {}).get(task, {}) for layer in own]
        learner, options = {}, {}
        for layer in [plan, plan.get("suite", {}).get(task, {}), *own, *for_task]:
            learner |= layer.get("learner", {})
            options |= layer.get("learner", {}).get("options", {})
        options |= {key.removeprefix("options."): value for key, value in dict(tuned).items()}
        snapshots = 1 if "policy" in learner else plan["snapshots"]
        return cls(learner, options, budget(plan, task), snapshots, task, bonus)

    @property
    def self_reporting(self):
        return "scores" in self.learner and "policy" not in self.learner

    def curve(self, seed):
        """By snapshot, the scores by metric, or None once the run has failed."""
        steps = [self.budget * (n + 1) // self.snapshots for n in range(self.snapshots)]
        return {step: self.scores(seed, step) for step in steps}

    def scores(self, seed, step):
        if world.has_failed(self.options, self.task, seed, step):
            return None
        if not self.self_reporting:
            return _with_bonus(world.scores(self.options, self.task, seed, step), self.bonus)
        log = self.learner["scores"]
        logged = (self.budget * (n + 1) // SCRIPT_POINTS for n in range(SCRIPT_POINTS))
        points = {
            at: world.scores(self.options, self.task, seed, at) for at in logged if at <= step
        }
        return {
            key: final_score({at: it[key] for at, it in points.items()}, log["final"])
            for key in (log["key"], *log.get("metrics", ()))
        }


@dataclass
class Imported:
    options: dict
    seeds: list
    """A published constant has only a blank one, and no step."""
    final: str | None = None
    length: int = 1
    """In budgets."""

    def points(self, plan, scored_task, seed):
        """What its log holds, by step."""
        task, bonus = tasks(plan)[scored_task]
        steps = [budget(plan, task) * (n + 1) // 4 for n in range(4 * self.length)]
        scores = {step: world.scores(self.options, task, seed or 0, step) for step in steps}
        metric = plan.get("metric", "return")
        points = {step: _with_bonus(it, bonus)[metric] for step, it in scores.items()}
        return points if seed else {0: points[steps[-1]]}

    def curve(self, plan, scored_task, seed):
        task, logged = tasks(plan)[scored_task][0], self.points(plan, scored_task, seed)
        points = {step: value for step, value in logged.items() if step <= budget(plan, task)}
        points[max(points)] = final_score(points, self.final)
        return {
            step: None
            if world.has_failed(self.options, task, seed, step)
            else {plan.get("metric", "return"): value}
            for step, value in points.items()
        }


def _with_bonus(scores, bonus):
    return {"return": scores["return"] + bonus, "cost": scores["cost"] - bonus}
