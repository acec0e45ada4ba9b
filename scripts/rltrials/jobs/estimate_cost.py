"""Measure what one run of an arm will cost, from a few seconds of it."""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from rltrials.api.component import Site
from rltrials.errors import Stopped, UserError
from rltrials.jobs.answer_store import AnswerStore
from rltrials.jobs.attempt import AttemptRecorder, start_attempt
from rltrials.jobs.context import RunContext
from rltrials.jobs.evaluator import Evaluator
from rltrials.jobs.saved_policies import SavedPolicies
from rltrials.jobs.stopping import StopRequest
from rltrials.plan.arms import Arm
from rltrials.plan.evaluation import Evaluation, episode_seeds
from rltrials.plan.model import Plan
from rltrials.storage.answers import read_journal, write_answers
from rltrials.storage.checkpoints import KEPT
from rltrials.storage.locks import exclusive
from rltrials.storage.paths import RunPaths, glob
from rltrials.study.runs import Run
from rltrials.study.study import Study

EPISODES = 8
SILENT_SECONDS = 120
"""How long a script may take to log its first step."""
FORKED_SECONDS = 0.1
"""About the start-up of a job whose libraries are imported already."""


@dataclass
class Cost:
    """Of one whole run, with its share of the training of its batch."""

    batch: int = 1
    rate: float | None = None
    """The steps per second of the whole batch."""
    training_seconds: float = 0
    evaluation_seconds: float = 0
    kept_bytes: float = 0
    checkpoint_bytes: float = 0
    """Held only while the run trains."""


def estimate_cost(
    study: Study, arm: Arm, seconds: float, batch: int = 1, local: bool = True
) -> Cost:
    plan = study.plan
    # Other seeds than the plan's, and the scores are dropped: a probe gives away no result.
    first = next(name for name, it in study.grid.runs.items() if str(it.arm) == str(arm))
    seed = max(plan.seeds, default=plan.evaluation.seed) + 1
    run = Run(arm, seed, study.paths.cost_estimate(first))
    external = arm.learner is not None and arm.learner.is_external()
    imports = "import torch" if arm.learner and not external else "import gymnasium"
    training, evaluation = (
        FORKED_SECONDS if local and _is_forked(plan, stage) else _start_up_seconds(imports)
        for stage in ("train", "evaluate")
    )
    cost = Cost(batch, None, training / batch if arm.trained else 0, evaluation)
    with (
        exclusive(run.paths, "probe"),
        start_attempt(study, run, "probe", plan.resources.train.threads) as (site, recorder),
        tempfile.TemporaryDirectory(dir=run.paths.folder) as scratch,
        ExitStack() as stack,
    ):
        snapshot = None
        if arm.trained:
            brief = _train_briefly(run, Path(scratch), site, seconds, recorder, cost)
            if external:  # It has no policy before its end, so evaluation cannot be measured.
                work = sum(map(_size, Path(scratch).glob(f"*/{brief.paths.work.name}")))
                cost.kept_bytes += work * arm.steps / recorder.attempt.steps
                return cost
            last = cost.checkpoint_bytes / (KEPT + 1)
            fits = last <= plan.resources.keep_checkpoint_mb * 1e6
            if fits and arm.learner and not arm.learner.depends_on_budget():
                cost.kept_bytes += last
            saved = SavedPolicies(brief)
            snapshot = stack.enter_context(saved.snapshot(saved.steps[-1], site, Path(scratch)))
            cost.kept_bytes += len(arm.snapshots) * _size(snapshot)
        if site.device == "cuda" and not plan.gpus("evaluate"):
            site = replace(site, device="cpu")
        probe = replace(run, paths=RunPaths(Path(scratch), "evaluation"))
        store = AnswerStore(study.grid, probe, site, recorder)
        _evaluate_briefly(study, run, snapshot, site, store, cost)
    return cost


def _evaluate_briefly(
    study: Study, run: Run, snapshot: Path | None, site: Site, store: AnswerStore, cost: Cost
) -> None:
    """One full batch of episodes, and one of samples. A policy is loaded once for each."""
    arm, settings = run.arm, study.plan.evaluation
    batch = max(EPISODES, getattr(arm.learner, "evaluation_batch", 0))
    fewer = {"episodes": min(*study.grid.episode_counts(), batch), "seed": run.seed}
    few = settings.model_copy(update=fewer | {"samples": min(settings.samples, 1), "pass_at": ()})
    evaluator = Evaluator(run, few, site, store)
    entries = evaluator.evaluate(arm.steps, snapshot)
    scale, snapshots = _episodes(arm, settings) / _episodes(arm, few), len(arm.snapshots)
    sampled = few.samples * (1 if settings.final_samples_only else snapshots)
    seconds, share = evaluator.seconds, 1 / (1 + few.samples)
    cost.evaluation_seconds += (snapshots + sampled) * share * seconds["loading"] + scale * (
        snapshots * seconds["episodes"] + sampled * settings.samples * seconds["samples"]
    )
    records = sum(len(entry.model_dump_json(indent=1)) for entry in entries)
    if not arm.text:  # episodes.csv has them again.
        cost.kept_bytes += 2 * scale * snapshots * records
        return
    write_answers(store.paths.answers("", 0), evaluator.answers)
    # A journal also lists the versions of the packages, which do not grow with its answers.
    rows = (row for it in glob(store.paths.completions("*", "*")) for row in read_journal(it))
    size = _size(store.paths.folder) - sum(len(line) for row, line in rows if "packages" in row)
    answers = (snapshots + sampled * settings.samples) * size
    cost.kept_bytes += scale * share * (answers + (snapshots + settings.samples) * records)


def trial_cost(study: Study, arm: Arm, of_run: Cost) -> Cost:
    """Of one run of a trial of an arm, scaled from a run's."""
    search = study.grid.searches[arm.name]
    trial = _episodes(search.arms[arm.task], search.evaluation)
    episodes = trial / _episodes(arm, study.plan.evaluation)
    return replace(
        of_run,
        training_seconds=of_run.training_seconds * search.arms[arm.task].steps / arm.steps,
        evaluation_seconds=of_run.evaluation_seconds * episodes / len(arm.snapshots),
        kept_bytes=of_run.kept_bytes / len(arm.snapshots),
    )


def _episodes(arm: Arm, settings: Evaluation) -> int:
    """Of one snapshot, on all its tasks."""
    return sum(len(episode_seeds(arm.environment, task, settings)) for task in arm.tasks.values())


class _Timer(StopRequest):
    """Notes when the steps rise, and stops training after some seconds."""

    def __init__(self, seconds: float, steps: Callable[[], int]) -> None:
        super().__init__()
        self._seconds, self._steps, self._began = seconds, steps, time.monotonic()
        self.times: dict[int, float] = {}

    def defer_signals(self) -> None:
        self.deferring, self._began = True, time.monotonic()

    def reason(self) -> str | None:
        now = time.monotonic()
        if steps := self._steps():
            self.times.setdefault(steps, now)
        patience = self._seconds if self.times else max(self._seconds, SILENT_SECONDS)
        return "done" if now - self._began >= patience else None

    def warm_rate(self) -> float | None:
        """From the first update on, which pays for one-off set-up. A log gives many at once."""
        first = min(self.times.values(), default=0)
        start = max((step for step, at in self.times.items() if at < first + 0.01), default=0)
        end = max(self.times, default=0)
        return (end - start) / (self.times[end] - self.times[start]) if end > start else None


def _train_briefly(
    run: Run, scratch: Path, site: Site, seconds: float, recorder: AttemptRecorder, cost: Cost
) -> Run:
    """One batch of the arm, of which this returns the first run."""
    arm, attempt, learner = run.arm, recorder.attempt, run.arm.learner
    assert learner is not None and run.seed is not None

    def steps() -> int:
        """Those of whole updates. A script's seeds need not keep pace with each other."""
        reached = [context.step for context in contexts]
        return sum(reached) if learner.is_external() else len(reached) * min(reached)

    # An early snapshot, in case the learner's checkpoint cannot be played.
    early = replace(arm, snapshots=tuple(sorted({learner.stride, arm.steps})))
    runs = [Run(early, run.seed + n, RunPaths(scratch / str(n))) for n in range(cost.batch)]
    for each in runs:
        each.paths.folder.mkdir()
    timer = _Timer(seconds, steps)
    contexts = [RunContext(each, recorder, math.inf, timer) for each in runs]
    with suppress(Stopped):
        RunContext.train(contexts, site)
    if not attempt.steps_per_second:
        raise UserError(
            f"{arm} logged no step in time, so its speed is unknown. Raise --seconds, and check "
            "learner.scores."
        )
    elapsed = attempt.steps / attempt.steps_per_second
    attempt.steps = sum(context.step for context in contexts)
    cost.rate = timer.warm_rate() or attempt.steps / elapsed
    cost.training_seconds += arm.steps / cost.rate
    cost.checkpoint_bytes = (KEPT + 1) * _size(runs[0].paths.checkpoints)
    curves = sum(each.paths.curve.stat().st_size for each in runs)
    cost.kept_bytes += curves * arm.steps / attempt.steps
    return runs[0]


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _is_forked(plan: Plan, stage: str) -> bool:
    small = getattr(plan.resources, stage).threads == 1 and not plan.gpus(stage)
    return small and plan.resources.preload and sys.platform == "linux"


@cache
def _start_up_seconds(imports: str) -> float:
    """What each job pays before its first step, which this process has paid only once."""
    began = time.monotonic()
    subprocess.run([sys.executable, "-c", f"import rltrials.jobs.train; {imports}"], check=True)
    return time.monotonic() - began
