"""The game as a text task, and an evaluation episode that plays it twice."""

import copy
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

from rltrials import Answer, Prompt, TextEnv
from rltrials_studies.boardsim import metrics, prompts
from rltrials_studies.boardsim.board import MEMBERS
from rltrials_studies.boardsim.events import EVENTS, Event
from rltrials_studies.boardsim.game import NO_APPEAL, Game, Randomness
from rltrials_studies.boardsim.pitch_scorers import PitchScorer
from rltrials_studies.boardsim.settings import BoardSimSettings

_ADJOURNED = Prompt("The board has adjourned.")


class BoardSimEnv(TextEnv):
    """With `probing`, a round may open with an optional turn that asks who will oppose."""

    wordings: Sequence[tuple[Event, ...]] = (EVENTS,)
    """Consecutive seeds take these in turn."""

    def __init__(self, settings: BoardSimSettings, scorer: PitchScorer, probing: bool) -> None:
        self._settings = settings
        self._scorer = scorer
        self._probing = probing

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Prompt, dict[str, Any]]:
        self._seed = int(self.np_random.integers(2**31)) if seed is None else seed
        super().reset(seed=self._seed)
        events = self.wordings[self._seed % len(self.wordings)]
        self.game = Game(Randomness.draw(self.np_random), events=events)
        # Drawn whether used or not, so that a seed is the same game under all settings.
        self._orders = [self.np_random.permutation(3).tolist() for _ in EVENTS]
        self._probed_options = self.np_random.integers(3, size=len(EVENTS)).tolist()
        # Tuples, so that a shallow copy is a branch.
        self._answers: tuple[Answer, ...] = ()
        self._decisions: tuple[metrics.Decision, ...] = ()
        self._guesses: tuple[metrics.Guess, ...] = ()
        self._prompt = self._open_round()
        return self._prompt, {}

    def step(self, action: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        if self.game.over:
            raise RuntimeError("The episode has ended; call reset().")
        self._answers += (action,)
        if not isinstance(self._prompt, prompts.Briefing):
            self._note_guess(action)
            self._prompt = self._briefing()
            return self._prompt, 0.0, False, False, {}
        reward = self._decide(action, self._prompt)
        info: dict[str, Any] = {"valid": self._decisions[-1].choice is not None}
        if self.game.over:
            info["metrics"] = metrics.score(self.game, self._decisions, self._guesses)
            info["details"] = {
                "decisions": [asdict(decision) for decision in self._decisions],
                "probes": [asdict(guess) for guess in self._guesses],
            }
        self._prompt = _ADJOURNED if self.game.over else self._open_round()
        return self._prompt, reward, self.game.over, False, info

    def branch(self) -> Self:
        return copy.copy(self)

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self._seed, "answers": [asdict(answer) for answer in self._answers]}

    def load_state_dict(self, state: dict[str, Any]) -> Prompt:
        self.reset(seed=state["seed"])
        for answer in state["answers"]:
            self.step(Answer(**answer))
        return self._prompt

    def _open_round(self) -> Prompt:
        option = self._probed_options[self.game.round]
        # Where all members or none oppose, every guess would score the same.
        if self._probing and 0 < len(self.game.dissenters(option)) < len(MEMBERS):
            return prompts.probe(self.game, option)
        return self._briefing()

    def _briefing(self) -> Prompt:
        order = self._orders[self.game.round] if self._settings.shuffle_options else range(3)
        return prompts.briefing(self.game, order, self._settings.prompt)

    def _note_guess(self, answer: Answer) -> None:
        if answer.skipped:
            return
        names = [member.name for member in MEMBERS]
        seats = self.game.dissenters(self._probed_options[self.game.round])
        guess = metrics.Guess(
            prompt=self._prompt.user,
            answer=answer.text,
            opponents=tuple(names[seat] for seat in seats),
            correct=prompts.read_word(answer.text, self._prompt.lead, names) in seats,
            chance=len(seats) / len(MEMBERS),
        )
        self._guesses += (guess,)

    def _decide(self, answer: Answer, briefing: prompts.Briefing) -> float:
        choice = prompts.read_word(answer.text, briefing.lead, briefing.words)
        pitch = prompts.read_pitch(answer.text)
        appeal = self._scorer(pitch) if pitch else None
        after = self.game.play(choice, appeal or NO_APPEAL)
        transition = metrics.Transition(self.game, choice, appeal, after)
        penalty = self._settings.invalid_penalty if choice is None else 0.0
        decision = metrics.Decision(
            event=briefing.event,
            prompt=briefing.user,
            answer=answer.text,
            choice=None if choice is None else briefing.words[choice],
            pitched=None if answer.skipped else bool(pitch),
            entropy=answer.entropy,
            adopted=after.adopted[-1].word,
            original_reward=metrics.original(transition)
            - (metrics.ORIGINAL_PENALTY if choice is None else 0.0),
            profitability=after.company.profitability,
        )
        self._decisions += (decision,)
        self.game = after
        return metrics.REWARDS[self._settings.reward](transition) - penalty


class HeldOutEnv(TextEnv):
    """Plays one game as training words it, and then in other words.

    The second game gives no reward, and adds only its profitability and its decisions.
    """

    def __init__(self, trained: BoardSimEnv, held_out: BoardSimEnv) -> None:
        self._trained, self._held_out = trained, held_out

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Prompt, dict[str, Any]]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        self.prompt, _ = self._trained.reset(seed=seed)
        self._second_start, _ = self._held_out.reset(seed=seed)
        return self.prompt, {}

    def step(self, action: Answer) -> tuple[Prompt, float, bool, bool, dict[str, Any]]:
        if not self._trained.game.over:
            self.prompt, reward, over, _, info = self._trained.step(action)
            if over:
                self.prompt = self._second_start
                self._metrics, self._details = info.pop("metrics"), info.pop("details")
            return self.prompt, reward, False, False, info
        self.prompt, _, over, _, info = self._held_out.step(action)
        if over:
            score, decisions = info["metrics"]["profitability"], info["details"]["decisions"]
            info["metrics"] = self._metrics | {"held_out_profitability": score}
            info["details"] = self._details | {"held_out_decisions": decisions}
        return self.prompt, 0.0, over, False, info
