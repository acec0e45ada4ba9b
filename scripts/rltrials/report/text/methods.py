"""How a study was done, in plain text that says no more than its plan and records do."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rltrials.analysis.design import Design
from rltrials.plan.tuning import Range
from rltrials.provenance.identity import FILES
from rltrials.report import ledger
from rltrials.report.redaction import redact, redact_text
from rltrials.report.text.arms import settings_sentences
from rltrials.report.text.statistics import statistics
from rltrials.report.text.wording import timing, tuned_value
from rltrials.storage.attempts import Attempt
from rltrials.storage.plans import Difference, RegistrationSummary
from rltrials.storage.stats import Stats
from rltrials.study.effects import ignoring_actions
from rltrials.study.grid import Grid
from rltrials.study.study import Study
from rltrials.words import counted, listing, plural, span


def methods(study: Study, stats: Stats) -> list[str]:
    """The sentences of a methods paragraph."""
    secrets = [arm.settings() for arm in study.grid.played_arms()]
    sentences = [
        *_design(study, stats),
        *settings_sentences(study),
        redact_text(tuning_sentence(study)),
        evaluation(study, study.grid.tasks),
        *score_sources(study),
        *unrecorded(study.grid),
        *statistics(Design.of(study), stats),
        *registration(stats.registered),
        *(redact_text(sentence, secrets) for sentence in stats.disclosures),
    ]
    return [sentence for sentence in sentences if sentence]


def unrecorded(grid: Grid) -> Iterator[str]:
    inherited = set(grid.naming.aliases.table.inherited)
    runs = (run for run in grid.runs.values() if run.name in inherited)
    if arms := sorted(
        {it.arm.name for it in runs if FILES in grid.naming.named(it.arm).identity.parts}
    ):
        yield (
            f"Runs of {listing(arms)} were made by an earlier release of rltrials, which kept no "
            "copy of their code, and did not record the configs, data and libraries that it read. "
            "They are taken to be those of the time of the upgrade."
        )


def evaluation(study: Study, tasks: Sequence[str]) -> str:
    given, grid = study.plan.evaluation, study.grid
    if grid.every_arm().keys() <= grid.sources().keys():
        return ""
    where = f"the task {tasks[0]}" if len(tasks) == 1 else f"each of the tasks {listing(tasks)}"
    where = "its own task" if study.plan.suite and len(tasks) > 1 else where
    who = "Each policy that rltrials played" if grid.sources() else "Each policy"
    deaf = ignoring_actions(grid) if given.actions == "sampled" else {}
    exception = f" No actions could be sampled for {listing(deaf)}." if deaf else ""
    if grid.questions():
        return _questions(study, who, where) + exception
    return (
        f"{who} was evaluated on {counted(grid.episode_counts()[0], 'episode')} of {where}, with "
        f"{given.actions} actions. The episodes' seeds were the same for all policies (evaluation "
        f"seed {given.seed}), and a policy's score is its mean over them.{exception}"
    )


def _questions(study: Study, who: str, where: str) -> str:
    given = study.plan.evaluation
    asked = f"{span(study.grid.episode_counts())} questions of {where}"
    drawn = f"the same {asked}, drawn with evaluation seed {given.seed}"
    text = (
        f"{who} gave one {given.actions} answer to each of "
        f"{f'the {asked}' if given.episodes == 'all' else drawn}, and its score is its mean over "
        "them."
    )
    if given.samples:
        passes = " and the unbiased estimate of pass@k, in which a score of at least 1 passes"
        text += (
            f" It also gave {counted(given.samples, 'sampled answer')} to each at temperature "
            f"{given.temperature:g}, for the metrics marked as sampled"
            f"{passes if given.pass_at else ''}."
        )
    return text


def score_sources(study: Study) -> Iterator[str]:
    """Where the scores are from that no locked evaluation gave."""
    by_rule = defaultdict(list)
    for name, arm in study.grid.arms.items():
        if arm.reported_metric:
            source = arm.reporting()["scores"]
            further = "".join(
                f" Each value of {metric.replace('_', ' ')} is {_logged(source | dict(own))}."
                for metric, own in arm.logged_metrics.items()
            )
            by_rule[f"{_logged(source)} in a run's log.{further}"].append(name)
    for rule, arms in by_rule.items():
        yield f"The scores of {listing(arms)} are self-reported: each is {rule}"
    for name, imported in study.grid.imported.items():
        yield (
            f"{name} was not run here. Its scores are {_logged(imported.source.changed())} in "
            f"existing files (hash {imported.files_hash!s:.12})."
        )


def _logged(source: dict[str, Any]) -> str:
    rule, key = source.get("final", "last"), redact_text(source["key"])
    return (
        f"the last value of {key}"
        if rule == "last"
        else f"the mean of {key} over the last {rule} of the steps"
    )


def registration(registered: RegistrationSummary | None) -> list[str]:
    """A sentence on the registration, and one on each deviation from it."""
    if registered is None:
        return ["The study is exploratory: no registration binds it."]
    commit = f", commit {registered.commit[:12]}" if registered.commit else ""
    deviations = registered.deviations
    sentences = [
        f"The protocol was registered on {timing(registered)} "
        f"(hash {registered.hash[:12]}{commit}).",
        f"It had {counted(len(deviations), 'deviation')}."
        if deviations
        else "There were no deviations from it.",
    ]
    for count, deviation in enumerate(deviations, start=1):
        changes = "; ".join(map(describe_change, deviation.differences))
        sentences.append(
            f"Deviation {count} ({timing(deviation)}) changed {changes.replace(' -> ', ' to ')}. "
            f"Its reason: {_with_full_stop(redact_text(deviation.why))}"
        )
    return sentences


def describe_change(difference: Difference) -> str:
    before, after = redact([difference.before, difference.after], difference.setting)
    return str(Difference(setting=difference.setting, before=before, after=after))


def provenance(attempts: Sequence[Attempt], counted: Sequence[Attempt]) -> dict[str, list[str]]:
    """The ledger's, with the facts of each input kept together, and without local paths."""
    made = (redact(attempt.inputs) for attempt in attempts if attempt.inputs)
    inputs = {", ".join(f"{name} {fact}" for name, fact in facts.items()) for facts in made}
    return ledger.provenance(attempts, counted) | {"Inputs": sorted(inputs)}


def rerun(attempts: Sequence[Attempt]) -> str:
    """What another machine needs to give the very same scores."""
    computed = [a for a in attempts if a.job in ("trial", "train", "evaluate") and a.finished]
    sets = sorted({attempt.instruction_set or "not recorded" for attempt in computed})
    text = (
        "A rerun can give identical scores only with the same package versions, number of threads "
        f"and instruction set ({', '.join(sets) or 'not recorded'})."
    )
    if sets == ["avx2"]:
        text += " On a processor with AVX-512, add --config instruction_set=avx2."
    if any(attempt.device not in (None, "cpu") for attempt in computed):
        text += " On a GPU it also needs the same model, and deterministic: true in both runs."
    return f"{text} Otherwise sums round differently, and each run is like one of another seed."


def step_meaning(grid: Grid) -> list[str]:
    """A sentence for studies of language models, where readers expect steps of the optimiser."""
    names = [
        name for name, arm in grid.arms.items() if arm.learner and arm.learner.counts_prompts()
    ]
    if not names:
        return []
    of = f" of {listing(names)}" if len(names) < len(grid.arms) else ""
    return [f"A step{of} is one prompt with all of its answers."]


def _with_full_stop(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def _design(study: Study, stats: Stats) -> Iterator[str]:
    plan, grid = study.plan, study.grid
    if not grid.arms:
        tasks = f" on {counted(len(grid.tasks), 'task')} ({listing(grid.tasks)})"
        yield (
            f"We compared {listing([*grid.imported, *grid.baselines])}"
            f"{tasks if plan.suite else ''}, after {span(grid.budgets())} steps of training."
        )
        return
    baselines = f", beside {counted(len(grid.baselines), 'baseline')}"
    yield (
        f"We trained {counted(len(grid.arms), 'arm')} ({listing(grid.arms)})"
        + (f"{baselines} ({listing(grid.baselines)})." if grid.baselines else ".")
    )
    if plan.factors:
        factors = (f"{name} ({', '.join(levels)})" for name, levels in plan.factors.items())
        beside = [name for name, levels in plan.cells.items() if not levels]
        apart = f", apart from {listing(beside)}," if beside else ""
        yield f"The arms{apart} crossed the factors {listing(factors)}."
    if plan.suite:
        tasks = counted(len(plan.suite), "task")
        yield f"Each run trained on one of {tasks} ({listing(plan.suite)})."
    for role in ("environment", "learner"):
        kinds = dict.fromkeys(getattr(arm, role).kind for arm in grid.trained_arms())
        yield f"The {role}{' was' if len(kinds) == 1 else 's were'} {listing(kinds)}."
    arms = grid.trained_arms()
    budgets = [plan.budget_of(arm.name, arm.task) for arm in arms]
    unequal = len({arm.steps for arm in arms}) > 1
    rounded = dict.fromkeys(
        f"{arm.steps:,} for {arm}" if unequal else f"{arm.steps:,}"
        for arm, budget in zip(arms, budgets, strict=True)
        if arm.steps != budget
    )
    budget = f"{span(budgets)} {plural(max(budgets), 'step')} a run"
    if rounded:
        budget += ", rounded up to whole updates"
    if 0 < len(rounded) <= 6:
        budget += f" ({listing(rounded)})"
    seeds = f"{counted(len(plan.seeds), 'seed')} ({listing(sorted(plan.seeds))})"
    if plan.stages:
        used = listing(f"{stats.arms[name].n} for {name}" for name in grid.arms)
        seeds = f"the first of the seeds {listing(plan.seeds)} ({used})"
    if plan.suite:
        seeds += " on each task"
    yield f"Each arm ran with {seeds} and a budget of {budget}."
    yield from step_meaning(grid)
    for name, arm in grid.arms.items():
        if plan.overrides(name).budget:
            own = span(plan.budget_of(name, task) for task in plan.tasks)
            yield f"The budget of {name} was {own}."
        if arm.source:
            same = "seed and task" if plan.suite else "seed"
            yield (
                f"Each run of {name} started from the final policy of {arm.source.name} with the "
                f"same {same}, and its steps count from there."
            )


def tuning_sentence(study: Study) -> str:
    tuning = study.plan.tuning
    if tuning is None:
        return ""
    spaces = {arm: _space(search.space) for arm, search in study.grid.searches.items()}
    space = ". ".join(f"For {arm}: {own}" for arm, own in spaces.items())
    space = next(iter(spaces.values())) if len(set(spaces.values())) == 1 else space
    repeats = f", {tuning.seeds_per_trial} for each trial" if tuning.seeds_per_trial > 1 else ""
    changes = ", ".join(f"{key} {value}" for key, value in redact(tuning.environment).items())
    how = "all drawn at random"
    if learnt := tuning.trials - tuning.random_trials:
        how = (
            f"{tuning.random_trials} drawn at random and then {learnt} proposed by Optuna's TPE "
            "sampler"
        )
    return (
        f"Each arm was first tuned in {tuning.trials} trials of {tuning.budget:,} steps, {how} "
        f"({space}). Trials trained on seeds {tuning.seeds[0]} to "
        f"{tuning.seeds[-1]}{repeats}{f' with {changes}' if changes else ''}, and were scored on "
        f"{tuning.metric or study.plan.metric} in {tuning.episodes} episodes of their own. "
        "The arm's runs took the values of its best trial."
    )


def _space(space: Mapping[str, Any]) -> str:
    return "; ".join(f"{key} {_span(values)}" for key, values in redact(dict(space)).items())


def _span(values: Range | list[Any]) -> str:
    if isinstance(values, Range):
        ends = f"from {values.low:g} to {values.high:g}"
        return f"{ends} on a log scale" if values.log else ends
    return f"among {', '.join(map(tuned_value, values))}"
