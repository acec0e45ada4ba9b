"""The `warnings` of stats.json: what the scores themselves ask a reader to beware of."""

from collections.abc import Iterator, Mapping

from rltrials.analysis.counted import Arms, Counted
from rltrials.analysis.design import Design
from rltrials.analysis.normalization import scale_warnings
from rltrials.errors import abridged
from rltrials.plan.decision_rule import underpowered
from rltrials.storage.stats import ArmStats
from rltrials.words import named


def cautions(
    scores: Counted, arms: Mapping[str, ArmStats], unstable: Mapping[str, list[str]]
) -> Iterator[str]:
    """`unstable` has the seeds of such arms that never beat the random baseline."""
    runs, design = scores.runs, scores.design
    yield from scores.rows.warnings
    yield from _failures(arms)
    yield from _copies(arms, design)
    yield from scale_warnings(runs, design)
    yield from _instability(runs, unstable, design)
    yield from _few_seeds(runs, design)
    yield from _unevenness(runs, design)
    if not design.stages:
        yield from underpowered(
            design.hypotheses,
            design.analysis,
            {name: arm.count and len(arm.seeds) for name, arm in runs.items()},
            design.cells,
            lambda claim: design.tasks_of(claim, scores.tasks),
            design.independent_tasks,
            fixed=design.fixed,
            label=named,
            judged=True,
        )


def _failures(arms: Mapping[str, ArmStats]) -> Iterator[str]:
    counts = [
        f"{arm.failed_runs} of the {arm.runs} runs of {named(name)} failed (seed "
        f"{', '.join(map(str, arm.failed))}), so the 95% interval of its failure rate is "
        f"{arm.failure_rate_ci[0]:.0%} to {arm.failure_rate_ci[1]:.0%}."
        for name, arm in arms.items()
        if arm.failed and arm.failure_rate_ci
    ]
    if counts:
        yield (
            f"{' '.join(counts)} A failed run ranks last and scores the floor, which the IQM can "
            "hide. Figures and tables of episodes and of other metrics describe only the others"
            + (", unless they say otherwise." if any(it.metrics for it in arms.values()) else ".")
        )


def _copies(arms: Mapping[str, ArmStats], design: Design) -> Iterator[str]:
    copied = {name: arm for name, arm in arms.items() if arm.copies and not arm.constant}
    groups = [
        f"seeds {abridged([first, *(s for s in arm.copies if arm.copies[s] == first)], 5, ', ')} "
        f"of {named(name)}"
        for name, arm in copied.items()
        for first in dict.fromkeys(arm.copies.values())
    ]
    if groups:
        yield (
            f"Runs with the same curve or weights count once: {abridged(groups)}. Check that the "
            "seed reaches every random generator."
        ) + (
            " An arm's other seeds are not trained once its first three are one run. List an arm "
            "that draws no random numbers under `analysis.deterministic`."
            if any(arm.n == 1 and not design.was_run_elsewhere(n) for n, arm in copied.items())
            else ""
        )
    declared = design.analysis.deterministic
    if varying := [named(name) for name in arms if name in declared and not arms[name].constant]:
        yield f"The runs of {', '.join(varying)} differ, so they count as seeds, not as a constant."


def _instability(runs: Arms, unstable: Mapping[str, list[str]], design: Design) -> Iterator[str]:
    each = [
        f"{named(name)} is unstable: {len(seeds)} of {len(runs[name].seeds)} seeds "
        f"({', '.join(seeds)}) never beat the random baseline."
        for name, seeds in unstable.items()
    ]
    if each:
        fate = "left out, as the plan says" if design.analysis.exclude_unstable else "kept"
        yield f"{' '.join(each)} {'These arms are' if each[1:] else 'The arm is'} {fate}."


def _few_seeds(runs: Arms, design: Design) -> Iterator[str]:
    if single := [named(name) for name, arm in runs.items() if arm.count == 1]:
        yield f"A single seed ({', '.join(single)}) shows no spread, so it has no interval."
    if two := [named(name) for name, arm in runs.items() if arm.count == 2]:
        yield f"Two seeds ({', '.join(two)}) say little about the spread."
    if (fewest := min((runs[name].fewest for name in design.arms), default=0)) > 1:
        yield (
            "No interval covers a failure mode that no seed has shown. With "
            f"{fewest} seeds, one that strikes {1 - 0.05 ** (1 / fewest):.0%} of runs would still "
            "go unseen in one study of twenty."
        )


def _unevenness(runs: Arms, design: Design) -> Iterator[str]:
    if gaps := {name: arm.unshared_steps for name, arm in runs.items() if arm.unshared_steps}:
        each = abridged([f"{n} of {named(name)}" for name, n in gaps.items()], separator=", ")
        yield f"A curve leaves out the steps that some of its runs lack: {each}."
    counts = {
        name: runs[name].fewest
        for name in design.arms
        if design.sources.get(name) != "imported" and name not in design.repeats
    }
    if len(set(counts.values())) > 1 and not design.stages:
        each = ", ".join(f"{named(name)} has {count}" for name, count in counts.items())
        yield f"Check that no run is missing, as the numbers of seeds differ: {each}."
    if short := [
        f"{len(own)} of {named(name)} on {named(task)}, against {len(arm.seeds)}"
        for name, arm in runs.items()
        for task, own in zip(arm.tasks, arm.task_seeds, strict=True)
        if len(own) < len(arm.seeds)
    ]:
        yield (
            "Check that no run is missing, as some tasks have fewer seeds than others: "
            f"{abridged(short)}. Every task weighs the same."
        )
    ends = {name: int(runs[name].steps[-1]) for name in design.arms}
    if len(set(ends.values())) > 1:
        uneven = any(len({s[-1] for s, _ in runs[name].task_curves}) > 1 for name in ends)
        each = ", ".join(f"{named(name)} at {step:,}" for name, step in ends.items())
        steps = "steps (means over tasks)" if uneven else "steps"
        yield f"The arms end at different {steps}: {each}."
