"""Checks and advice that come before any job."""

import sys
from collections import defaultdict
from collections.abc import Iterator

from rltrials.errors import UserError
from rltrials.plan.decision_rule import underpowered
from rltrials.plan.study import Study
from rltrials.training.devices import visible_gpus


def check_components(study: Study) -> None:
    site = study.site(threads=study.plan.resources.train.threads)
    for arm in study.grid.played_arms():
        try:
            arm.environment.check(site)
            if arm.learner:
                arm.learner.check(arm.environment, site)
        except UserError as error:
            raise UserError(f"Arm {arm.name}: {error}") from None


def advice(study: Study) -> Iterator[str]:
    """What a user should know before spending compute. A dry run shows it too."""
    plan, grid = study.plan, study.grid
    seeds = f"{len(plan.seeds)} seed(s)"
    if plan.stages:
        seeds = f"{plan.stages} to {len(plan.seeds)} seeds in stages of {plan.stages}"
    yield (
        f"Study {plan.study} ({study.registration_status}): {len(grid.arms)} arm(s) x {seeds}, "
        f"{plan.budget:,} steps each."
    )
    if tuning := plan.tuning:
        yield f"Tuning comes first: {tuning.trials} trials an arm, {tuning.budget:,} steps each."
    for steps in sorted({arm.steps for arm in grid.arms.values()} - {plan.budget}):
        names = [arm.name for arm in grid.arms.values() if arm.steps == steps]
        who = "every arm" if len(names) == len(grid.arms) else " and ".join(names)
        verb = "trains" if len(names) in (1, len(grid.arms)) else "train"
        yield f"Note: {who} {verb} for {steps:,} steps, a whole number of updates."
    tasks = len(next(iter(grid.arms.values())).environment.tasks())
    weak = underpowered(plan.hypotheses, plan.analysis, grid.seed_counts(), plan.cells, tasks)
    for sentence in weak + grid.comparability_warnings():
        yield f"Warning: {sentence}"


def _learner_notes(study: Study) -> Iterator[str]:
    """Each sentence once, with the arms that it holds for."""
    arms = defaultdict(list)
    for arm in study.grid.arms.values():
        if learner := arm.learner:
            for note in type(learner).dry_run_notes(learner, arm.environment, study.plan.budget):
                arms[note].append(arm.name)
    for note, names in arms.items():
        yield f"Note: in {' and '.join(dict.fromkeys(names))}, {note}"


def local_gpus(study: Study, offered: int | None) -> list[str]:
    """The GPUs that local jobs will share. Refuses a plan that this machine cannot serve."""
    plan, visible = study.plan, visible_gpus()
    wanted = max(plan.gpus(stage, bool(offered)) for stage in ("train", "evaluate"))
    if plan.device == "mps" and sys.platform != "darwin":
        raise UserError("device is mps, which only a Mac has. Set it to auto, cpu or cuda.")
    if plan.device == "auto" and visible and not wanted:
        print(
            f"Note: training on the CPU. Give `--resources gpu={len(visible)}` to use this "
            "machine's GPUs, or set `device: cpu`.",
            file=sys.stderr,
        )
    if plan.device in ("cpu", "mps"):
        # The learner needs none, so only an offer counts: an environment may render on one.
        return (visible or [str(index) for index in range(offered)])[:offered] if offered else []
    if not wanted:
        return []
    if max(wanted, offered or 0) > len(visible):
        raise UserError(
            f"{max(wanted, offered or 0)} GPU(s) are asked for (device: {plan.device}), but this "
            f"machine shows {len(visible)} to CUDA. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES. "
            "To run on the CPU, give `--config device=cpu` and no `--resources gpu`."
        )
    if offered is not None and offered < wanted:
        raise UserError(f"Each job needs {wanted} GPU(s), but --resources offers {offered}.")
    return visible[:offered]
