"""An evaluation episode that plays one game twice: as training words it, then in other words."""

from typing import Any

from rltrials import Answer, Prompt, TextEnv
from rltrials_studies.boardsim.env import BoardSimEnv


class HeldOutEnv(TextEnv):
    """The second game gives no reward, and adds only its profitability and its decisions."""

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
