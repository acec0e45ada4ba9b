"""Evaluate one policy on every task, and score its episodes."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import fmean
from typing import Any

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Metric
from rltrials.api.episodes import Episode, play
from rltrials.errors import Diverged
from rltrials.jobs.recordings import TranscriptRecorder, VideoRecorder
from rltrials.plan.arms import scored_metrics
from rltrials.plan.evaluation import Evaluation, episode_seeds, sampled_name
from rltrials.storage.runs import EpisodeResult, ReplayedEpisode, TaskResult
from rltrials.study.runs import Run

BATCH = 32
"""Episodes that are played side by side, unless a policy answers more prompts at once."""

log = logging.getLogger(__name__)
PASSING_SCORE = 1


class Evaluator:
    """Plays the snapshots of one run, or one baseline, on the plan's locked episodes."""

    def __init__(self, run: Run, settings: Evaluation, site: Site) -> None:
        self._run, self._settings, self._site = run, settings, site

    def evaluate(self, step: int, snapshot: Path | None) -> list[TaskResult]:
        """One entry of an evaluation file for each task."""
        if self._run.arm.reported_metric:
            return self._reported(step)
        final, samples = step == self._run.arm.steps, self._settings.samples
        played = self._play(self._policy(snapshot, final))
        entries = [self._score(episodes, step, name) for name, episodes in played.items()]
        if samples:
            sampled = self._play(self._policy(snapshot, final, for_samples=True), samples)
            for entry in entries:
                self._add_samples(entry, sampled[entry.task], keep_details=final)
        return entries

    def replay(self, snapshot: Path | None) -> ReplayedEpisode:
        """The first episode of the first task, with its transcript or its clip."""
        environment = self._run.arm.environment
        name, task = next(iter(self._run.arm.tasks.items()))
        policy = self._policy(snapshot, final=True)
        recorder: VideoRecorder | TranscriptRecorder
        if environment.interface == "text":
            recorder = TranscriptRecorder(environment.make(self._site, task))
        else:
            options: dict[str, Any] = {"render_mode": "rgb_array"}
            recorder = VideoRecorder(environment.make(self._site, task, **options))
        with closing(recorder):
            first = episode_seeds(environment, task, self._settings)[:1]
            (episode,) = play([recorder], policy, first, agent=self._run.seed or 0)
        return ReplayedEpisode(
            task=name,
            episode=episode.seed,
            length=episode.metrics["length"],
            metrics=_values(episode, scored_metrics(environment)),
            **recorder.recording(),
        )

    def _reported(self, step: int) -> list[TaskResult]:
        """The learner's own scores, which have no episodes."""
        arm, learner, scores = self._run.arm, self._run.arm.learner, {}
        assert learner is not None
        for name, metric in arm.reported.items():
            score = learner.reported_score(self._run.paths.work, step, step == arm.steps, metric)
            if score is None and name == arm.reported_metric:
                return []
            if score is not None and not math.isfinite(score):
                what = name if metric else "score"
                raise Diverged(f"The {what} that the script logged by step {step:,} is {score}.")
            scores[name] = score
        return [
            TaskResult(step=step, task=task, distinct_episodes=0, scores=scores, episodes=[])
            for task in arm.tasks
        ]

    def _play(self, policy: Policy, samples: int = 0) -> dict[str, list[Episode]]:
        environment, played = self._run.arm.environment, {}
        batch = max(BATCH, getattr(policy, "evaluation_batch", 0))
        for name, task in self._run.arm.tasks.items():
            seeds = episode_seeds(environment, task, self._settings)
            with ExitStack() as stack:
                envs = [
                    stack.enter_context(closing(environment.make(self._site, task)))
                    for _ in range(min(len(seeds) * (samples or 1), batch))
                ]
                played[name] = play(envs, policy, seeds, self._run.seed or 0, samples)
        return played

    def _policy(self, snapshot: Path | None, final: bool, for_samples: bool = False) -> Policy:
        arm = self._run.arm
        if arm.learner is None:
            return arm.environment.baseline(arm.name, self._site)
        learner, greedy = arm.learner, self._settings.actions == "greedy"
        if for_samples:
            learner, greedy = learner.sampling_at(self._settings.temperature), False
        return learner.policy(arm.environment, self._site, snapshot, greedy, final)

    def _score(self, episodes: Sequence[Episode], step: int, task: str) -> TaskResult:
        metrics = scored_metrics(self._run.arm.environment)
        rows = [_values(episode, metrics) for episode in episodes]
        distinct = len({episode.trace.digest() for episode in episodes})
        if self._run.arm.environment.questions(self._run.arm.tasks[task]) is not None:
            distinct = len(episodes)  # The questions differ, even if the answers do not.
        if distinct == 1 < len(episodes) and step == self._run.arm.steps:
            log.warning(
                "All %d evaluation episodes were the same one. "
                "Let the start vary, or set `evaluation.actions: sampled`.",
                len(episodes),
            )
        return TaskResult(
            step=step,
            task=task,
            distinct_episodes=distinct,
            scores={
                name: _mean([metric.scored(row[name]) for row in rows])
                for name, metric in metrics.items()
            },
            episodes=[
                EpisodeResult(seed=episode.seed, metrics=row, details=episode.details)
                for episode, row in zip(episodes, rows, strict=True)
            ],
        )

    def _add_samples(
        self, entry: TaskResult, episodes: Sequence[Episode], keep_details: bool
    ) -> None:
        arm, count = self._run.arm, self._settings.samples
        own = arm.environment.metrics()
        for index, result in enumerate(entry.episodes):
            samples = episodes[index * count : (index + 1) * count]
            rows = [_values(sample, own) for sample in samples]
            scores = sampled_scores(rows, self._settings.pass_at)
            result.metrics |= {name: scores[name] for name in arm.sampled_metrics}
            if keep_details:
                kept = [(it.details or {}) | row for it, row in zip(samples, rows, strict=True)]
                result.details = (result.details or {}) | {"samples": kept}
        for name in arm.sampled_metrics:
            entry.scores[name] = _mean([result.metrics[name] for result in entry.episodes])


def _values(episode: Episode, metrics: Mapping[str, Metric]) -> dict[str, float | None]:
    reached = {f"{name}_reached": value is not None for name, value in episode.metrics.items()}
    given = reached | episode.metrics
    values = {name: None if given[name] is None else float(given[name]) for name in metrics}
    for name, value in values.items():
        if value is not None and not math.isfinite(value):
            raise Diverged(
                f"The episode with seed {episode.seed} gave {name} = {value}. "
                "Check the environment's rewards, and the training curve for divergence."
            )
    return values


def _mean(values: Sequence[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def pass_at_k(samples: int, passed: int, k: int) -> float:
    """The unbiased estimate of the chance that one of k answers passes (Chen et al., 2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def sampled_scores(
    samples: Sequence[Mapping[str, float | None]], pass_at: Sequence[int]
) -> dict[str, float | None]:
    """Each metric's mean and pass@k. A sample without a score does not pass."""
    found: dict[str, float | None] = {}
    for name in samples[0]:
        scores = [score for sample in samples if (score := sample[name]) is not None]
        passed = sum(score >= PASSING_SCORE for score in scores)
        found[sampled_name(name)] = fmean(scores) if scores else None
        for k in pass_at:
            found[sampled_name(name, k)] = pass_at_k(len(samples), passed, k) if scores else None
    return found
