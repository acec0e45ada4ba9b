"""Which runs a study has come to, given the decisions of its looks so far."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rltrials.errors import UserError
from rltrials.plan.decision_rule import Stages
from rltrials.storage.attempts import read_attempts
from rltrials.storage.stats import Look
from rltrials.study.grid import Grid
from rltrials.study.protocol import design_key
from rltrials.study.runs import Run
from rltrials.study.spared import spared


def seeds_opened(
    stages: Stages, looks: Sequence[Look], arms: Iterable[str]
) -> dict[str, tuple[int, ...]]:
    """By arm, the seeds of the first stage and of those that these looks have opened for it."""
    reached = {arm: look.number + 1 for look in looks for arm in look.continuing}
    return {arm: stages.seeds_at(reached.get(arm, 1)) for arm in arms}


def _outcome(look: Look) -> list[tuple[str, str]]:
    return sorted((it.verdict, it.status or "") for it in look.decisions)


class Looks:
    """Reads the stored decisions anew each time. A study without stages has none."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self.stages = grid, grid.plan.staging
        self.key = design_key(grid) if self.stages else ""

    def file(self, number: int | str) -> Path:
        return self._grid.paths.look(self.key, number)

    def taken(self, most: int | None = None) -> list[Look]:
        looks = []
        for number in range(1, self.stages.looks + 1)[:most] if self.stages else ():
            if not self.file(number).exists():
                break
            looks.append(Look.read(self.file(number)))
        return looks

    def require_standing(self, look: Look) -> None:
        """After a renaming or a kept edit a look is taken again, and must decide as it did."""
        grid = self._grid
        files = (grid.paths.look(key, look.number) for key in grid.naming.renamed_looks(self.key))
        if all(_outcome(Look.read(file)) == _outcome(look) for file in files if file.exists()):
            return
        first: dict[str, dict[str, float]] = {}
        for attempt in read_attempts(grid.paths, grid.owners):
            is_own = attempt.run in grid.runs and attempt.evaluation == grid.evaluation_key
            if is_own and attempt.scores:
                before = first.setdefault(attempt.run, attempt.scores)
                if any(before.get(name, it) != it for name, it in attempt.scores.items()):
                    raise UserError(
                        f"Look {look.number} was taken before, and would now decide otherwise, as "
                        f"{attempt.key} has had two scores. Its decision stands, so undo the "
                        "renaming or the edit."
                    )

    def runs(self, stage: int | None = None) -> list[Run]:
        """Those of the stages up to this one, or else of all that the looks have opened."""
        runs = list(self._grid.runs.values())
        if self.stages:
            looks = self.taken(stage and stage - 1)
            seeds = seeds_opened(self.stages, looks, self._grid.every_arm())
            runs = [run for run in runs if run.seed in (None, *seeds[run.arm.name])]
        left_out = spared(self._grid, runs)
        return [run for run in runs if run.name not in left_out]

    def selected(self) -> list[Run]:
        return list(filter(self._grid.is_selected, self.runs()))

    def later(self) -> list[Run]:
        """The runs that a look may still open. A part of the grid takes no looks."""
        if not self.pending or self._grid.partial:
            return []
        looks, opened = self.taken(), {run.name for run in self.runs()}
        arms = looks[-1].continuing if looks else self._grid.every_arm()
        runs = self._grid.runs.values()
        return [run for run in runs if run.arm.name in arms and run.name not in opened]

    def progress(self) -> str:
        """A sentence on the stage that the study is in, or none if it has no stages."""
        if not self.stages:
            return ""
        looks, most = self.taken(), self.stages.looks
        if looks and not looks[-1].continuing:
            return f"Every hypothesis was closed by look {len(looks)} of {most}."
        claims = looks[-1].comparisons if looks else []
        names = [claim.name for claim in claims if claim.status == "open"]
        return f"This is stage {len(looks) + 1} of at most {most}" + (
            f", for {', '.join(names)}." if names else "."
        )

    @property
    def pending(self) -> bool:
        """Whether a look is still to come."""
        return bool(self.stages) and all(look.continuing for look in self.taken())
