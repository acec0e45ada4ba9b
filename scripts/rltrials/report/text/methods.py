"""How a study was done, in plain text that says no more than its plan and records do."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from glob import escape
from typing import Any

from rltrials.analysis.design import Design
from rltrials.plan.tuning import Range
from rltrials.provenance.identity import FILES
from rltrials.report import ledger
from rltrials.report.redaction import redact, redact_text
from rltrials.report.text.statistics import statistics
from rltrials.report.text.wording import timing, tuned_value
from rltrials.storage.attempts import Attempt
from rltrials.storage.plans import Difference, RegistrationSummary
from rltrials.storage.stats import Stats
from rltrials.study.effects import ignoring_actions
from rltrials.study.grid import Grid
from rltrials.study.study import Study
from rltrials.words import counted, in_sentence, listing, plural, span

SETTINGS_TABLE, SPACE_TABLE = "the table of settings", "the table of the search space"
MAX_LISTED = 8
"""More tasks than this are only counted."""


def methods(study: Study, design: Design, stats: Stats) -> list[list[str]]:
    """The paragraphs of a paper's methods. Settings are left to its tables."""
    secrets = [arm.settings() for arm in study.grid.played_arms()]
    paragraphs = [
        [
            *_design(study, stats),
            *_training(study, stats),
            redact_text(tuning_sentence(study, f"(see {SPACE_TABLE})")),
            evaluation(study, study.grid.tasks, stats.label, named=False),
            *score_sources(study, stats.label),
        ],
        *statistics(design, stats),
        [
            *registration(stats.registered),
            *unrecorded(study.grid, stats.label),
            *(redact_text(sentence, secrets) for sentence in stats.disclosures),
        ],
    ]
    return [list(filter(None, sentences)) for sentences in paragraphs]


def unrecorded(grid: Grid, label: Callable[[str], str] = str) -> Iterator[str]:
    inherited = set(grid.naming.aliases.table.inherited)
    runs = (run for run in grid.runs.values() if run.name in inherited)
    if arms := sorted(
        {it.arm.name for it in runs if FILES in grid.naming.named(it.arm).identity.parts}
    ):
        yield (
            f"Runs of {listing(map(label, arms))} were made by an earlier release of rltrials, "
            "which kept no copy of their code, and did not record the configs, data and libraries "
            "that it read. They are taken to be those of the time of the upgrade."
        )


def evaluation(
    study: Study, tasks: Sequence[str], label: Callable[[str], str] = str, named: bool = True
) -> str:
    given, grid, tasks = study.plan.evaluation, study.grid, list(map(label, tasks))
    if grid.every_arm().keys() <= grid.sources().keys():
        return ""
    where = f"the task {tasks[0]}" if len(tasks) == 1 else f"each of the tasks {listing(tasks)}"
    if not named:
        where = "the task" if len(tasks) == 1 else "each task"
    where = "its own task" if study.plan.suite and len(tasks) > 1 else where
    who = "Each policy that rltrials played" if grid.sources() else "Each policy"
    deaf = list(map(label, ignoring_actions(grid))) if given.actions == "sampled" else []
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
            f" {'The final policy' if given.final_samples_only else 'It'} also gave "
            f"{counted(given.samples, 'sampled answer')} to each at temperature "
            f"{given.temperature:g}, for the metrics marked as sampled"
            f"{passes if given.pass_at else ''}."
        )
    return text


def score_sources(study: Study, label: Callable[[str], str] = str) -> Iterator[str]:
    """Where the scores are from that no locked evaluation gave."""
    by_rule = defaultdict(list)
    for name, arm in study.grid.arms.items():
        if arm.reported_metric:
            source = arm.reporting()["scores"]
            further = "".join(
                f" Its {in_sentence(label(metric))} is {_logged(source | dict(own))}."
                for metric, own in arm.logged_metrics.items()
            )
            by_rule[f"{_logged(source)} in a run's log.{further}"].append(name)
    for rule, arms in by_rule.items():
        every = len(arms) == len(study.grid.arms) > 2
        whose = "all trained arms" if every else listing(map(label, arms))
        yield f"The scores of {whose} are self-reported: each is {rule}"
    for name, imported in study.grid.imported.items():
        yield (
            f"{label(name)} was not run here. Its scores are {_logged(imported.source.changed())} "
            f"in existing files (hash {imported.files_hash!s:.12})."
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


def whereabouts(study: Study, counted: Sequence[Attempt]) -> Iterator[tuple[str, str]]:
    """Where the plan and the code are. Paths start at the study's folder, between backticks."""
    paths, relative = study.paths, study.paths.relative
    places = [f"The authors' file is `{study.plan_file.name}`."]
    if study.code and (
        copies := sorted(paths.code(study.code.key).rglob(escape(study.plan_file.name)))
    ):
        places.append(f"The study's folder has a copy, `{relative(copies[0])}`.")
    places.append("Every setting is in the protocol below")
    registered = ""
    if study.registration:
        registered = f", and as registered in the study's `{relative(paths.registration)}`"
    yield "Plan", f"{' '.join(places)}{registered}."
    keys = sorted({attempt.code for attempt in counted if attempt.code})
    if folders := [f"`{relative(paths.code(key))}`" for key in keys]:
        code = f"The study's folder has the authors' own code as it ran, in {listing(folders)}."
    elif study.code:
        code = "The runs kept no copy of the authors' own code, so ask them for it."
    elif study.grid.runs:
        code = "The plan names only installed packages. Their versions are under Compute."
    else:
        code = "No run was made here, and the logs do not say which code wrote them."
    if commits := sorted({attempt.commit[:12] for attempt in counted if attempt.commit}):
        dirty = ", with uncommitted changes" if any(it.dirty for it in counted) else ""
        named = listing(f"`{commit}`" for commit in commits)
        code += f" The runs were made at the git {plural(len(commits), 'commit')} {named}{dirty}."
    yield "Code", code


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


def step_meaning(grid: Grid, label: Callable[[str], str] = str) -> list[str]:
    """A sentence for studies of language models, where readers expect steps of the optimiser."""
    names = [
        name for name, arm in grid.arms.items() if arm.learner and arm.learner.counts_prompts()
    ]
    if not names:
        return []
    of = f" of {listing(map(label, names))}" if len(names) < len(grid.arms) else ""
    return [f"A step{of} is one prompt with all of its answers."]


def _with_full_stop(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def _design(study: Study, stats: Stats) -> Iterator[str]:
    plan, grid = study.plan, study.grid

    def named(names: Iterable[str]) -> str:
        return listing(map(stats.label, names))

    arms = [name for name in stats.arms if name in grid.arms or name in grid.imported]
    tasks = named(stats.tasks)
    if len(stats.tasks) > 1:
        many = len(stats.tasks) > MAX_LISTED
        tasks = counted(len(stats.tasks), "task") if many else f"the tasks {tasks}"
    where = "" if tasks == "main" else f" on {tasks}"  # A script's one task need have no name.
    if plan.factors:
        factors = listing(f"{stats.label(it)} ({named(plan.factors[it])})" for it in plan.factors)
        beside = [name for name in arms if not plan.cells.get(name)]
        verb = "crossed the factors" if len(plan.factors) > 1 else "varied"
        did = "compared" if grid.fixed else "trained"
        yield f"We {verb} {factors}, and {did} these {len(arms) - len(beside)} arms{where}."
        if beside:
            yield f"Beside them we compared {named(beside)}."
    elif len(arms) > 1:
        yield f"We compared {named(arms)}{where}."
    else:
        yield f"We studied {named(arms)}{where}."
    if baselines := grid.baselines:
        subject = "The baseline was" if len(baselines) == 1 else "The baselines were"
        yield f"{subject} {named(baselines)}."


def _training(study: Study, stats: Stats) -> Iterator[str]:
    plan, grid, label = study.plan, study.grid, stats.label
    if fixed := grid.fixed:
        what = "were fixed models" if fixed[1:] else "was a fixed model"
        yield f"{listing(map(label, fixed))} {what}, which we did not train."
    if not (arms := grid.trained_arms()):
        if grid.imported:
            yield f"The scores are those after {span(grid.budgets())} steps of training."
        return
    budgets = [plan.budget_of(arm.name, arm.task) for arm in arms]
    budget = f"{span(budgets)} {plural(max(budgets), 'step')}"
    if [arm.steps for arm in arms] != budgets:
        budget += ", rounded up to whole updates,"
    seeds = counted(len(plan.seeds), "seed")
    if plan.stages:
        seeds = f"{span(stats.arms[name].n for name in grid.arms.keys() - fixed)} of {seeds}"
    each = ", separately on each task" if plan.suite else ""
    who = "Each arm" if plan.factors else "Each method, or arm,"
    if grid.imported or len(grid.arms) == 1:
        who = label(*grid.arms) if len(grid.arms) == 1 else "Each arm that ran here"
    who = "Each other arm that ran here" if fixed else who
    yield f"{who} was trained for {budget} with {seeds}{each}."
    yield from step_meaning(grid, label)
    for name, arm in grid.arms.items():
        if arm.source:
            same = "seed and task" if plan.suite else "seed"
            yield (
                f"Each run of {label(name)} started from the final policy of "
                f"{label(arm.source.name)} with the same {same}, and its steps count from there."
            )
    script = any(arm.learner and arm.learner.is_external() for arm in arms)
    whose = "the script" if script else "the libraries"
    yield f"Settings were as in {SETTINGS_TABLE}, and otherwise at the defaults of {whose}."


def tuning_sentence(study: Study, space: str = "") -> str:
    """`space` says where the search space is given. By default it is spelt out."""
    tuning = study.plan.tuning
    if tuning is None:
        return ""
    if not space:
        spaces = {
            arm: "; ".join(map(" ".join, own.items())) for arm, own in search_spaces(study).items()
        }
        each = ". ".join(f"For {arm}: {own}" for arm, own in spaces.items())
        space = f"({next(iter(spaces.values())) if len(set(spaces.values())) == 1 else each})"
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
        f"{space}. Trials trained on seeds {tuning.seeds[0]} to "
        f"{tuning.seeds[-1]}{repeats}{f' with {changes}' if changes else ''}, and were scored on "
        f"{tuning.metric or study.plan.metric} in {tuning.episodes} episodes of their own. "
        "The arm's runs took the values of its best trial."
    )


def search_spaces(study: Study) -> dict[str, dict[str, str]]:
    """By arm and setting, the values that tuning could try."""
    return {
        arm: {key: _span(values) for key, values in redact(dict(search.space)).items()}
        for arm, search in study.grid.searches.items()
    }


def _span(values: Range | list[Any]) -> str:
    if isinstance(values, Range):
        ends = f"from {values.low:g} to {values.high:g}"
        return f"{ends} on a log scale" if values.log else ends
    return f"among {', '.join(map(tuned_value, values))}"
