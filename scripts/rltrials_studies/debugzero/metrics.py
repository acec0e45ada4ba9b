"""The rates that evaluation reports: overall, by bug family and by function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rltrials import CurveFigure, Metric, MetricsFigure
from rltrials.drawing import Figure
from rltrials_studies.code.mutations import FAMILIES
from rltrials_studies.debugzero.prompts import PROPOSER, SOLVER
from rltrials_studies.debugzero.verifier import Bug

ROWS = 12
"""The most functions in one figure."""


@dataclass(frozen=True)
class Rate:
    """The share of a role's answers that got a verdict."""

    role: str
    verdict: str
    label: str
    wanted: bool = False

    def metric(self, part: str | None = None) -> Metric:
        label = f"{self.label}: {part}" if part else self.label
        return Metric(
            label,
            lower_is_better=not self.wanted,
            best=int(self.wanted),
            worst=int(not self.wanted),
        )


RATES = {
    "pass_rate": Rate(SOLVER, "solved", "Fixed", wanted=True),
    "syntax_errors": Rate(SOLVER, "syntax_error", "Syntax error"),
    "repairs_unchanged": Rate(SOLVER, "unchanged", "Repair unchanged"),
    "proposals_valid": Rate(PROPOSER, "valid", "Valid bug", wanted=True),
    "proposals_unchanged": Rate(PROPOSER, "unchanged", "Proposal unchanged"),
    "proposals_passing": Rate(PROPOSER, "still_passing", "Proposal changed but passing"),
}


def score(bug: Bug, verdicts: Mapping[str, str]) -> dict[str, float]:
    """The metrics that an episode bears on, from the verdict on each role that answered."""
    return {
        key: float(verdicts[rate.role] == rate.verdict)
        for name, rate in RATES.items()
        if rate.role in verdicts
        for key in (name, _of_family(name, bug.family), _of_function(name, bug.function))
    }


def metrics(rates: Sequence[str], functions: Sequence[str]) -> dict[str, Metric]:
    found = {name: RATES[name].metric() for name in rates}
    for name in rates:
        rate = RATES[name]
        found |= {_of_family(name, it): rate.metric(it.replace("_", " ")) for it in FAMILIES}
        found |= {_of_function(name, it): rate.metric(it) for it in functions}
    return found


def figures(rates: Sequence[str], functions: Sequence[str]) -> dict[str, Figure]:
    found: dict[str, Figure] = {}
    if len(rates) > 1:
        found["rates"] = MetricsFigure(
            tuple(rates), "Share of answers", "What became of each role's answers, held out."
        )
    found["training_solve_rate"] = CurveFigure(
        "solve_rate", "Share of repairs that pass", "Sampled repairs of training bugs."
    )
    if "proposals_valid" in rates:
        found["training_valid_rate"] = CurveFigure(
            "valid_rate", "Share of proposals that are valid", "Sampled proposals in training."
        )
    else:
        found["training_proposal_solve_rate"] = CurveFigure(
            "proposal_solve_rate",
            "Share of repairs that pass",
            "Sampled repairs of the proposer's bugs, in the arms that have a proposer.",
        )
    pages = [functions[start : start + ROWS] for start in range(0, len(functions), ROWS)]
    for name in rates:
        rate = RATES[name]
        label = f"Share of {'repairs' if rate.role == SOLVER else 'proposals'}"
        found[f"{name}_by_family"] = MetricsFigure(
            tuple(_of_family(name, family) for family in FAMILIES),
            label,
            "By the family that was planted or asked for. A family that did not come up is blank.",
        )
        for number, page in enumerate(pages if rate.wanted else (), 1):
            found[f"{name}_by_function_{number}"] = MetricsFigure(
                tuple(_of_function(name, function) for function in page),
                label,
                "By held-out function. Each rests on few episodes.",
            )
    return found


def _of_family(rate: str, family: str) -> str:
    return f"{rate}.family.{family}"


def _of_function(rate: str, function: str) -> str:
    return f"{rate}.function.{function}"
