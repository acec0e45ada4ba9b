"""What a study's tuning searched, and what it found."""

from typing import Any

from rltrials.plan.study import Study
from rltrials.plan.tuning import Range
from rltrials.reporting.redaction import redact
from rltrials.reporting.wording import number


def tuning_sentence(study: Study) -> str:
    tuning = study.plan.tuning
    if tuning is None:
        return ""
    space = "; ".join(f"{key} {_span(values)}" for key, values in redact(tuning.space).items())
    changes = ", ".join(f"{key} {value}" for key, value in redact(tuning.environment).items())
    return (
        f"Each arm was first tuned in {tuning.trials} trials of {tuning.budget:,} steps, proposed "
        f"by Optuna's TPE sampler ({space}). Trials trained on seeds {tuning.seeds[0]} to "
        f"{tuning.seeds[-1]}{f' with {changes}' if changes else ''}, and were scored on "
        f"{tuning.metric or study.plan.metric} in {tuning.episodes} episodes of their own. "
        "The arm's runs took the values of its best trial."
    )


def tuning_table(study: Study) -> list[list[str]]:
    """A header, and each arm's winner. Empty without tuning."""
    if study.plan.tuning is None:
        return []
    settings = list(study.plan.tuning.space)
    rows = [["Arm", "Trials", "Diverged", "Best trial", "Its score", *settings]]
    for arm, search in study.grid.searches.items():
        if winner := search.winner:
            trials = search.results()
            counts = [len(trials), sum(bool(trial.diverged) for trial in trials), winner.number]
            values = [_value(redact(winner.values)[setting]) for setting in settings]
            rows.append([arm, *map(str, counts), number(winner.score), *values])
    return rows


def _span(values: Range | list[Any]) -> str:
    if isinstance(values, Range):
        return f"from {values.low:g} to {values.high:g}{' on a log scale' * values.log}"
    return f"among {', '.join(map(_value, values))}"


def _value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
