"""Show a run's newest policy in a window. It writes nothing in the study, and takes no lock."""

import itertools
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from rltrials.api.seeds import evaluation_seeds
from rltrials.environments.gameboy.rom import read_rom
from rltrials.environments.gameboy.settings import GameBoy
from rltrials.environments.gameboy.spec import load_spec
from rltrials.environments.gameboy.window import Closed, Mirrored, Window
from rltrials.errors import UserError
from rltrials.evaluation.episodes import play
from rltrials.plan.study import Study
from rltrials.reporting.wording import number
from rltrials.training.saved_policies import SavedPolicies


def play_policy(
    folder: Path, game: str | None, rom: Path | None, speed: float, episodes: int | None
) -> None:
    """Play the study's evaluation episodes in turn, each with the newest policy."""
    study, run = Study.of_run(folder)
    environment, learner, settings = run.arm.environment, run.arm.learner, study.plan.evaluation
    if not isinstance(environment, GameBoy) or learner is None:
        raise UserError(f"{folder} is a run on {environment.kind}, not on a Game Boy game.")
    if game is not None and load_spec(game).meaning() != environment.spec.meaning():
        raise UserError(f"{folder} is a run on {environment.game}, not on {game}.")
    site = replace(study.site(), rom=rom or study.site().rom)
    cartridge = read_rom(environment.game, site.rom, "--rom PATH")
    seeds = evaluation_seeds(settings.seed, settings.episodes)
    programme = itertools.cycle(itertools.product(seeds, environment.tasks()))
    timing = environment.frames_per_action, environment.frames_held
    shown = None
    with closing(Window(cartridge, speed, *timing)) as window, suppress(Closed, KeyboardInterrupt):
        for seed, task in itertools.islice(programme, episodes):
            saved = SavedPolicies(run)
            if (step := saved.steps[-1]) != shown:
                with saved.snapshot(step, site) as snapshot:
                    greedy, final = settings.actions == "greedy", step == run.arm.steps
                    policy = learner.policy(environment, site, snapshot, greedy, final)
                shown = step
                print(f"The policy at step {step:,}. Space hurries, and Esc quits.", flush=True)
            with closing(Mirrored(environment.make(site, task), window)) as env:
                (episode,) = play([env], policy, [seed], agent=run.seed or 0)
            scores = episode.metrics
            print(
                f"From {task}: return {number(scores['return'])} in {scores['length']:,} steps.",
                flush=True,
            )
