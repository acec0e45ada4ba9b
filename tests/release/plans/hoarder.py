"""A user's learners, which pickle all that the public interface hands them."""

import pickle
import time

import numpy as np

import rltrials


class Hoarder(rltrials.Learner):
    interface = "text"

    @property
    def stride(self):
        return 1

    def trainer(self, environment, site, seed, steps):
        return Hoarding(self, environment, site, seed)

    def policy(self, environment, site, snapshot, greedy, final):
        return FirstChoice()


class ControlHoarder(Hoarder):
    interface = "control"


class Hoarding:
    def __init__(self, settings, environment, site, seed):
        self.settings, self.environment, self.site = settings, environment, site
        self.declared = [environment.metrics(), environment.baselines(), environment.figures()]
        self.declared += [environment.recipes(), environment.baseline("random", site)]
        self.seeds, self.env = np.random.default_rng(seed), environment.make(site)
        self.prompt, _ = self.env.reset(seed=rltrials.training_seed(self.seeds))

    def update(self):
        time.sleep(0.02)  # Leaves time for a kill.
        assert self.environment.metrics() == self.declared[0]
        (self.answer,) = FirstChoice().act([0], [self.prompt])
        self.prompt, reward, ended, cut, _ = self.env.step(self.answer)
        if ended or cut:
            self.prompt, _ = self.env.reset(seed=rltrials.training_seed(self.seeds))
        return {"reward": float(reward)}

    def state(self):
        return pickle.dumps(vars(self))

    def restore(self, state):
        vars(self).update(pickle.loads(state))

    def snapshot(self, folder):
        (folder / "policy.txt").write_text("The first choice.")

    def close(self):
        self.env.close()


class FirstChoice:
    def begin(self, seeds):
        pass

    def act(self, episodes, observations):
        return [
            rltrials.Answer(it.lead + it.choices[0]) if isinstance(it, rltrials.Prompt) else 0
            for it in observations
        ]
