"""Evaluate one policy on every task, and score its episodes."""

import json
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from rltrials.api.component import Policy, Site
from rltrials.api.environment import Metric
from rltrials.api.episodes import Episode, play
from rltrials.errors import Diverged
from rltrials.jobs.answer_store import AnswerStore
from rltrials.jobs.recordings import TranscriptRecorder, VideoRecorder
from rltrials.plan.arms import scored_metrics
from rltrials.plan.evaluation import Evaluation, episode_seeds, sampled_name
from rltrials.storage.answers import Json
from rltrials.storage.runs import EpisodeResult, ReplayedEpisode, TaskResult
from rltrials.study.runs import Run

BATCH = 32
"""Episodes that are played side by side, unless a policy answers more prompts at once."""

log = logging.getLogger(__name__)
PASSING_SCORE = 1
LONGEST_CELL = 2000
"""Of a data set's column beside an answer. The tests of a code task can be megabytes."""


class Evaluator:
    """Plays the snapshots of one run, or one baseline, on the plan's locked episodes."""

    def __init__(
        self, run: Run, settings: Evaluation, site: Site, store: AnswerStore | None = None
    ) -> None:
        """Without a `store`, every answer of a text policy is written anew."""
        self._run, self._settings, self._site, self._store = run, settings, site, store
        self.answers: list[Json] = []
        """A row for each answer of the snapshot that was evaluated last."""
        self.seconds: dict[str, float] = defaultdict(float)
        """Spent so far on `loading` policies, and apart from that on `episodes` and `samples`."""

    def evaluate(self, step: int, snapshot: Path | None) -> list[TaskResult]:
        """One entry of an evaluation file for each task."""
        if self._run.arm.reported_metric:
            return self._reported(step)
        final, samples = step == self._run.arm.steps, self._settings.samples
        played, sampled = self._play(snapshot, final), {}
        entries = [self._score(episodes, step, name) for name, episodes in played.items()]
        if samples and (final or not self._settings.final_samples_only):
            sampled = self._play(snapshot, final, samples)
        for entry in entries if samples else ():
            self._add_samples(entry, sampled.get(entry.task, ()), keep_details=final)
        self.answers = [
            row for task in played for row in self._rows(task, played[task], sampled.get(task, ()))
        ]
        return entries

    def replay(self, snapshot: Path | None) -> ReplayedEpisode:
        """The first episode of the first task, with its transcript or its clip."""
        environment = self._run.arm.environment
        name, task = next(iter(self._run.arm.tasks.items()))
        recorder: VideoRecorder | TranscriptRecorder
        if environment.interface == "text":
            recorder = TranscriptRecorder(environment.make(self._site, task))
        else:
            options: dict[str, Any] = {"render_mode": "rgb_array"}
            recorder = VideoRecorder(environment.make(self._site, task, **options))
        with closing(recorder), self._policy(snapshot, final=True) as policy:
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

    def _play(
        self, snapshot: Path | None, final: bool, samples: int = 0
    ) -> dict[str, list[Episode]]:
        environment, played = self._run.arm.environment, {}
        began = time.monotonic() - self.seconds["loading"]
        with self._policy(snapshot, final, for_samples=bool(samples)) as policy:
            batch = max(BATCH, getattr(policy, "evaluation_batch", 0))
            for name, task in self._run.arm.tasks.items():
                seeds = episode_seeds(environment, task, self._settings)
                with ExitStack() as stack:
                    envs = [
                        stack.enter_context(closing(environment.make(self._site, task)))
                        for _ in range(min(len(seeds) * (samples or 1), batch))
                    ]
                    played[name] = play(envs, policy, seeds, self._run.seed or 0, samples)
            spent = time.monotonic() - self.seconds["loading"] - began
        self.seconds["samples" if samples else "episodes"] += spent
        return played

    @contextmanager
    def _policy(
        self, snapshot: Path | None, final: bool, for_samples: bool = False
    ) -> Iterator[Policy]:
        arm, policy = self._run.arm, None
        load = partial(self._load, snapshot, final, for_samples)
        if self._store and arm.text and arm.learner:
            temperature = self._settings.temperature if for_samples else None
            policy = self._store.policy(load, snapshot, final=final, temperature=temperature)
        loaded: Any = policy or load()
        with closing(loaded) if hasattr(loaded, "close") else ExitStack():
            yield loaded

    def _load(self, snapshot: Path | None, final: bool, for_samples: bool) -> Policy:
        arm = self._run.arm
        if arm.learner is None:
            return arm.environment.baseline(arm.name, self._site)
        learner, greedy = arm.learner, self._settings.actions == "greedy"
        if for_samples:
            learner, greedy = learner.sampling_at(self._settings.temperature), False
        began = time.monotonic()
        if (command := self._settings.serve) and learner.is_servable():
            policy = learner.served_policy(self._site, snapshot, greedy, final, command)
        else:
            policy = learner.policy(arm.environment, self._site, snapshot, greedy, final)
        self.seconds["loading"] += time.monotonic() - began
        return policy

    def _rows(
        self, task: str, episodes: Sequence[Episode], samples: Sequence[Episode]
    ) -> Iterator[Json]:
        """Sample 0 is the answer that the plain metrics score. Scores are those of its episode."""
        environment, count = self._run.arm.environment, len(samples) // len(episodes)
        metrics = scored_metrics(environment)
        data = environment.question_columns(self._run.arm.tasks[task])
        for index, first in enumerate(episodes if self._run.arm.text else ()):
            columns = {str(k): _cell(v) for k, v in data[first.seed].items()} if data else {}
            for sample, episode in enumerate(
                [first, *samples[index * count : (index + 1) * count]]
            ):
                values = _values(episode, metrics)
                scores = {name: metrics[name].scored(it) for name, it in values.items()}
                for turn, said in enumerate(episode.turns):
                    place = {"task": task, "episode": episode.seed, "sample": sample, "turn": turn}
                    yield place | said | {"scores": scores, "data": columns}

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
            scores = sampled_scores(rows, self._settings.pass_at) if rows else {}
            result.metrics |= {name: scores.get(name) for name in arm.sampled_metrics}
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


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"


def _mean(values: Sequence[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def pass_at_k(samples: int, passed: int, k: int) -> float:
    """The unbiased estimate of the chance that one of k answers passes (Chen et al., 2021)."""
    return 1 - math.comb(samples - passed, k) / math.comb(samples, k)


def sampled_scores(
    samples: Sequence[Mapping[str, float | None]], pass_at: Sequence[int]
) -> dict[str, float | None]:
    """Each metric's mean and pass@k. Beside a sample with a score, one without counts as 0."""
    found: dict[str, float | None] = {}
    for name in samples[0]:
        scores = [score for sample in samples if (score := sample[name]) is not None]
        passed = sum(score >= PASSING_SCORE for score in scores)
        found[sampled_name(name)] = math.fsum(scores) / len(samples) if scores else None
        for k in pass_at:
            found[sampled_name(name, k)] = pass_at_k(len(samples), passed, k) if scores else None
    return found
