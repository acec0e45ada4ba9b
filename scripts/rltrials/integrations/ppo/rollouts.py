"""The runs of a stack play side by side, and their steps get advantages."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rltrials.errors import Diverged
from rltrials.integrations.control.shards import EpisodeEnd
from rltrials.integrations.ppo.fast.rollout import Timeout
from rltrials.integrations.ppo.layer_sizes import VECTOR
from rltrials.integrations.ppo.normalization import RunningMeanStd
from rltrials.integrations.ppo.run import RETURN, Run, not_finite
from rltrials.integrations.ppo.spaces import Arrays


class Experience(NamedTuple):
    """Arrays of (run, ..., step), where the steps of a run's environments follow each other."""

    outputs: np.ndarray
    actions: np.ndarray
    values: np.ndarray
    advantages: np.ndarray


class Collector:
    """One rollout. Its arrays are (step, environment), with the environments of all runs in turn.

    A run that fails gets a fault, and steps no more. What stands in its place is never used.
    """

    def __init__(self, runs: Sequence[Run], faults: dict[int, Exception]) -> None:
        self._runs, self._faults = runs, faults
        self._model, settings = runs[0].model, runs[0].settings
        self._steps, self._envs = settings.n_steps, settings.n_envs
        self._shares = [slice(i * self._envs, (i + 1) * self._envs) for i in range(len(runs))]
        self._moments = {
            name: RunningMeanStd.stack([run.moments[name] for run in runs])
            for name in runs[0].moments
        }
        self._gammas = np.repeat([run.settings.gamma for run in runs], self._envs)
        self._curious = bool(settings.rnd_coef)
        self._timeouts: list[Timeout] = []
        self._reached: list[Arrays] = []  # What each step led to, for the novelty bonus.
        self.logs: list[dict[str, float]] = [{} for _ in runs]

    def collect(self, log_stds: np.ndarray) -> Experience | None:
        """None if every run has failed."""
        runs, networks, distribution = self._runs, self._model.networks, self._model.distribution
        noises = [
            distribution.noise(run.generator, (self._steps, self._envs), std)
            for run, std in zip(runs, np.exp(log_stds), strict=True)
        ]
        noise = np.stack(noises, axis=1, dtype=np.float32)
        outputs = np.empty_like(noise)
        rewards = np.empty((self._steps, len(runs) * self._envs), np.float32)
        starts = np.zeros((self._steps + 1, len(runs) * self._envs), bool)
        starts[0] = np.concatenate([run.starts for run in runs])
        seen = {
            key: np.concatenate([run.observations[key] for run in runs])
            for key in runs[0].observations
        }
        networks.begin_rollout()
        for step in range(self._steps):
            outputs[step] = given = networks.act(seen, starts[step])
            if not (results := self._step(distribution.choose(given + noise[step]))):
                return None
            observations, rewards[step], _, endings = zip(*results, strict=True)
            seen = self._observe(observations)
            if self._curious:
                self._reached.append({key: part.copy() for key, part in seen.items()})
            if any(endings):
                self._end_episodes(step, endings, starts[step + 1])
        for run, own in zip(runs, self._shares, strict=True):
            run.observations = {key: part[own] for key, part in seen.items()}
            run.starts = starts[-1, own]
        rewards = self._training_rewards(rewards, starts[1:])
        for index, run in enumerate(runs):
            run.moments = {name: moments.of_run(index) for name, moments in self._moments.items()}
        values, beyond = networks.values(seen, starts[-1], self._timeouts)
        for (step, env, _), value in zip(self._timeouts, beyond, strict=True):
            rewards[step, env] += self._gammas[env] * value
        advantages = self._advantages(rewards, values, starts[1:])
        actions = distribution.encode(distribution.choose(outputs + noise))
        return Experience(*map(self._by_run, (outputs, actions, values[:-1], advantages)))

    def _step(self, chosen: np.ndarray) -> list[Any]:
        faults = self._faults
        if chosen.dtype.kind == "f":
            advice = "The policy's actions are no longer numbers. Lower learner.learning_rate."
            for run in self._spoilt(chosen):
                faults.setdefault(run, Diverged(advice))
        actions = self._model.adapter.actions(chosen)
        results: list[Any] = [None] * len(actions)
        for index, own in enumerate(self._shares):
            if index not in faults:
                try:
                    results[own] = self._runs[index].pool.step(actions[own])
                except Exception as error:  # noqa: BLE001 (it is raised for that run)
                    faults[index] = error
        if not faults:
            return results
        sound = next(filter(None, results), None)
        return [result or (*sound[:3], None) for result in results] if sound else []

    def _spoilt(self, values: np.ndarray) -> list[int]:
        """The runs with a value that is not finite."""
        if math.isfinite(np.vdot(values, values)):
            return []
        finite = np.isfinite(values).reshape(len(self._runs), -1).all(axis=1)
        return np.flatnonzero(~finite).tolist()

    def _observe(self, observations: Sequence[Any]) -> Arrays:
        seen = self._model.adapter.observations(observations)
        if (vectors := seen.get(VECTOR)) is None:
            return seen
        for run in self._spoilt(vectors):
            self._faults.setdefault(run, not_finite("an observation"))
        if moments := self._moments.get(VECTOR):
            by_run = vectors.reshape(len(self._runs), self._envs, -1)
            moments.update(by_run, stacked=True)
            seen[VECTOR] = moments.standardize(by_run).reshape(vectors.shape)
        return seen

    def _end_episodes(
        self, step: int, endings: Sequence[EpisodeEnd | None], starts: np.ndarray
    ) -> None:
        for env, ending in enumerate(endings):
            if not ending:
                continue
            starts[env], run = True, env // self._envs
            self._runs[run].pool.scores.append(ending.scores)
            for name, score in ending.scores.items():
                if not math.isfinite(score or 0):
                    what = "a reward" if name == "return" else f"a metric {name!r}"
                    self._faults.setdefault(run, not_finite(what))
            if ending.truncated or self._curious:
                last = self._last_observation(run, ending)
                if ending.truncated:
                    self._timeouts.append((step, env, last))
                for key, part in last.items() if self._curious else ():
                    self._reached[-1][key][env] = part

    def _last_observation(self, run: int, ending: EpisodeEnd) -> Arrays:
        last = self._model.adapter.last_observation(ending.observation)
        if not np.isfinite(last.get(VECTOR, 0)).all():
            self._faults.setdefault(run, not_finite("an observation"))
        if moments := self._moments.get(VECTOR):
            last[VECTOR] = moments.of_run(run).standardize(last[VECTOR])
        return last

    def _training_rewards(self, rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Normalised, and with any bonus."""
        for index in self._spoilt(rewards.T):
            self._faults.setdefault(index, not_finite("a reward"))
        if moments := self._moments.get(RETURN):
            returns = rewards.astype(np.float64)
            returns[0] += self._gammas * np.concatenate([run.returns for run in self._runs])
            _accumulate(returns, self._gammas * ~ends)
            by_run = returns.reshape(self._steps, -1, self._envs).swapaxes(0, 1)
            variances = moments.update_in_turn(np.ascontiguousarray(by_run))
            rewards = RunningMeanStd(variance=variances.T.repeat(self._envs, 1)).scale(rewards)
            for run, own in zip(self._runs, self._shares, strict=True):
                run.returns = returns[-1, own] * ~ends[-1, own]
        for index, (run, own) in enumerate(zip(self._runs, self._shares, strict=True)):
            if run.rnd and index not in self._faults:
                reached = [{key: part[own] for key, part in it.items()} for it in self._reached]
                bonuses, self.logs[index] = run.rnd.bonuses(reached)
                rewards[:, own] += bonuses
        return rewards

    def _advantages(self, rewards: np.ndarray, values: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """By generalised advantage estimation (Schulman et al., 2016)."""
        lambdas = np.repeat([run.settings.gae_lambda for run in self._runs], self._envs)
        discounts = self._gammas * ~ends
        advantages = rewards + discounts * values[1:] - values[:-1]
        _accumulate(advantages[::-1], (discounts * lambdas)[-2::-1])
        return advantages.astype(np.float32)

    def _by_run(self, array: np.ndarray) -> np.ndarray:
        parts = array.reshape(self._steps, len(self._runs), self._envs, -1).transpose(1, 3, 2, 0)
        return np.ascontiguousarray(parts).reshape(*parts.shape[:2], -1)


def _accumulate(rows: np.ndarray, decays: np.ndarray) -> None:
    """Add to each row the one before it, times that one's decay."""
    for before, row, decay in zip(rows, rows[1:], decays, strict=False):
        row += decay * before
