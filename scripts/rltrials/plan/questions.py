"""Studies whose tasks are fixed lists of questions: their defaults, and what they must keep to."""

import numpy as np

from rltrials.api.environment import Environment, evaluation_seeds
from rltrials.plan.evaluation import Evaluation
from rltrials.plan.model import Plan


def episode_seeds(environment: Environment, task: str, settings: Evaluation) -> list[int]:
    """Those that evaluation plays. The seed of a question is its place in the list."""
    if (groups := environment.questions(task)) is None:
        assert settings.episodes != "all"
        return evaluation_seeds(settings.seed, settings.episodes)
    order = np.random.default_rng(settings.seed).permutation(len(groups)).tolist()
    return sorted(order if settings.episodes == "all" else order[: settings.episodes])


def with_question_defaults(plan: Plan) -> Plan:
    """Every question is asked, and verdicts cover questions too, unless the plan says otherwise."""
    changes: dict[str, object] = {}
    if "episodes" not in plan.evaluation.model_fields_set:
        changes["evaluation"] = plan.evaluation.model_copy(update={"episodes": "all"})
    if "over" not in plan.analysis.model_fields_set:
        changes["analysis"] = plan.analysis.model_copy(update={"over": "seeds_and_questions"})
    if "baselines" not in plan.model_fields_set:  # A random policy would only stay silent.
        changes["baselines"] = ()
    return plan.model_copy(update=changes)
