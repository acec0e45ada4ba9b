"""The losses of PPO and A2C with their gradients, and the passes over a rollout."""

from collections.abc import Sequence

import numpy as np

from rltrials.integrations.ppo.backend import Array, to_numpy
from rltrials.integrations.ppo.optimizer import WEIGHTS, Optimizer
from rltrials.integrations.ppo.rollouts import Experience
from rltrials.integrations.ppo.run import Run
from rltrials.integrations.ppo.settings import PPOSettings

_TERMS = ("policy_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")
_POLICY, _VALUE, _ENTROPY, _KL, _CLIPPED = range(len(_TERMS))
_EPSILON = 1e-5  # Stable-Baselines3's, for both optimisers.


class Stack:
    """Runs that learn together. They may differ in any setting that is only a factor."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self._model, self._settings = runs, runs[0].model, runs[0].settings
        backend, each = self._model.backend, [run.settings for run in runs]
        parameters = backend.zeros(3, len(runs), self._model.size)
        for index, run in enumerate(runs):
            parameters[:, index] = run.parameters
            run.parameters = parameters[:, index]
        self._is_ppo = isinstance(self._settings, PPOSettings)
        counts = [run.gradient_steps for run in runs]
        self.optimizer = Optimizer(parameters, counts, self._is_ppo, _EPSILON, backend)
        self._max_norms = backend.column([own.max_grad_norm for own in each])
        self._weights = parameters[WEIGHTS]
        self._log_std = self._weights[:, self._model.log_std, None]
        self._model.networks.bind(self._weights, self.optimizer.gradients)
        samples = self._settings.minibatch
        self._of_errors = backend.column([2 * own.vf_coef / samples for own in each])
        self._of_entropies = None
        if any(own.ent_coef for own in each):
            self._of_entropies = backend.column([-own.ent_coef / samples for own in each])
        self._clip = backend.column([getattr(own, "clip_range", 0) for own in each])
        targets = enumerate(getattr(own, "target_kl", None) for own in each)
        self._kl_limits = {index: 1.5 * target for index, target in targets if target}
        self._terms = backend.zeros(len(runs), len(_TERMS), samples)

    def log_stds(self) -> np.ndarray:
        return np.array(to_numpy(self._log_std[:, :, 0]))

    def finite(self) -> np.ndarray:
        """Whether each run's weights are."""
        return to_numpy(self._model.backend.xp.isfinite(self._weights).all(1))

    def learn(self, experience: Experience) -> dict[str, np.ndarray]:
        """Returns each run's mean of each term. That of the KL divergence is of its last pass."""
        outputs, actions, values, advantages = experience
        before = self._model.distribution.likelihood(
            np, outputs, actions, self.log_stds()[:, :, None]
        )
        columns = [advantages, advantages + values, before.log_probs[:, None], actions]
        table = np.concatenate(columns, axis=1)
        totals, counts = np.zeros((len(self.runs), len(_TERMS))), np.zeros(len(self.runs))
        divergences, going = np.zeros(len(self.runs)), np.ones(len(self.runs), bool)
        for _ in range(getattr(self._settings, "n_epochs", 1)):
            for index, (sums, count) in self._epoch(table, going).items():
                totals[index] += sums
                counts[index] += count
                divergences[index] = sums[_KL] / count
            if not going.any():
                break
        means = dict(zip(_TERMS, totals.T / counts, strict=True)) | {"approx_kl": divergences}
        return means if self._is_ppo else {name: means[name] for name in _TERMS[:_KL]}

    def _epoch(self, table: np.ndarray, going: np.ndarray) -> dict[int, tuple[np.ndarray, int]]:
        """By run, the sums of its minibatches' terms, and their number. Stops mark `going`."""
        runs, backend = self.runs, self._model.backend
        order, batches = self._minibatches(table, going)
        rates = [run.learning_rate if goes else None for run, goes in zip(runs, going, strict=True)]
        terms, counts = backend.zeros(len(order), len(runs), len(_TERMS)), going * len(order)
        minibatches = zip(self._model.networks.place(order), backend.array(batches), strict=True)
        for number, (steps, batch) in enumerate(minibatches):
            terms[number] = self._gradients(steps, batch)
            for index in self._moved_too_far(terms[number], going):
                counts[index], going[index], rates[index] = number + 1, False, None
            if not any(rate is not None for rate in rates):
                break
            for run, rate in zip(runs, rates, strict=True):
                run.gradient_steps += rate is not None
            self.optimizer.clip(self._max_norms)
            self.optimizer.step(rates)
        sums = np.cumsum(to_numpy(terms), axis=0, dtype=np.float64)
        return {run: (sums[count - 1, run], count) for run, count in enumerate(counts) if count}

    def _moved_too_far(self, terms: Array, going: np.ndarray) -> list[int]:
        """A device is waited for only if some run has a `target_kl`."""
        if not self._kl_limits:
            return []
        divergences = to_numpy(terms[:, _KL]).tolist()
        return [i for i, limit in self._kl_limits.items() if going[i] and divergences[i] > limit]

    def _minibatches(self, table: np.ndarray, going: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps of (minibatch, run, sample), and their (minibatch, run, column, sample)."""
        runs, columns, size = table.shape
        samples = self._settings.minibatch
        order = np.tile(np.arange(size), (runs, 1))
        for index in np.flatnonzero(going).tolist() if self._is_ppo else ():
            generator = self.runs[index].generator
            if self._settings.recurrent:  # Sequences stay whole, and are cut at a random place.
                order[index] = np.roll(order[index], -generator.integers(size))
            else:
                generator.shuffle(order[index])
        steps = np.ascontiguousarray(order.reshape(runs, -1, samples).swapaxes(0, 1))
        batches = table.take(
            steps[:, :, None] + size * np.arange(runs * columns).reshape(runs, -1, 1)
        )
        if self._settings.normalize_advantage:
            advantages = batches[:, :, 0]
            advantages -= advantages.mean(-1, keepdims=True)
            variances = (advantages * advantages).sum(-1, keepdims=True) / (samples - 1)
            advantages /= np.sqrt(variances) + 1e-8
        return steps + size * np.arange(runs)[:, None], batches

    def _gradients(self, steps: Array, batch: Array) -> Array:
        """Of each run's loss on a minibatch. Returns the means of its terms."""
        model, terms, samples = self._model, self._terms, steps.shape[1]
        xp, advantages = model.backend.xp, batch[:, 0]
        outputs, values = model.networks.forward(steps)
        now = model.distribution.likelihood(xp, outputs, batch[:, 3:], self._log_std)
        if self._is_ppo:
            log_ratios = now.log_probs - batch[:, 2]
            ratios = xp.exp(log_ratios)
            moves = ratios - 1
            clipped = xp.minimum(xp.maximum(moves, -self._clip), self._clip)
            gains, capped = advantages * (moves + 1), advantages * (clipped + 1)
            of_log_probs = gains * (gains <= capped)
            terms[:, _POLICY] = -xp.minimum(gains, capped)
            terms[:, _KL], terms[:, _CLIPPED] = moves - log_ratios, moves != clipped
        else:
            of_log_probs = advantages
            terms[:, _POLICY] = -advantages * now.log_probs
        errors = values - batch[:, 1]
        terms[:, _VALUE], terms[:, _ENTROPY] = errors * errors, -now.entropies
        of_outputs, of_log_std = now.backward(of_log_probs / -samples, self._of_entropies)
        model.networks.backward(of_outputs, errors * self._of_errors)
        if of_log_std is not None:
            self.optimizer.gradients[:, model.log_std] = of_log_std
        return terms.sum(2) / samples
