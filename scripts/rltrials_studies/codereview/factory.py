"""Makes the review task's episodes and baselines, and the submissions that they draw from."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from rltrials import (
    Baseline,
    Environment,
    Metric,
    MetricsFigure,
    Policy,
    Recipe,
    Record,
    Site,
    UserError,
)
from rltrials.drawing import Figure
from rltrials_studies.code.sandbox import Sandbox
from rltrials_studies.code.settings import BankSettings, CodeTaskSettings, Part
from rltrials_studies.codereview.submissions import PHASES, Versions, versions

if TYPE_CHECKING:
    from rltrials_studies.codereview.env import ReviewEnv


class SubmissionsRecord(Record):
    parts: dict[Part, tuple[Versions, ...]]


class Submissions(BankSettings, Recipe):
    """Every run of a case that an episode could ask for is made here, once."""

    name: ClassVar[str] = "submissions"

    def sources(self) -> dict[str, str]:
        return {"bank": self.bank.key}

    def check(self, site: Site) -> None:
        if not self._path(site).exists():
            Sandbox().close()

    def build(self, site: Site) -> dict[str, str]:
        stored = {}
        with Sandbox() as sandbox:
            for part, entries in self.bank.assemble(sandbox).items():
                stored[part] = tuple(filter(None, (versions(sandbox, it) for it in entries)))
                if not stored[part]:
                    raise UserError(
                        f"No {part} function of {self.functions} has a bug that one patch fixes. "
                        "Add functions with comparisons, arithmetic or loops, and cases for them."
                    )
        SubmissionsRecord(parts=stored).write(self._path(site))
        return {**self.bank.sources(), "sandbox": sandbox.protection}

    def load(self, site: Site, part: Part) -> tuple[Versions, ...]:
        path = self._path(site)
        if not path.is_file():
            raise UserError(f"The submissions {path} are missing. Run the workflow to make them.")
        return _read(path, part)

    def _path(self, site: Site) -> Path:
        return site.folder(self) / "submissions.json"


@lru_cache(maxsize=4)  # An evaluation makes dozens of environments.
def _read(path: Path, part: Part) -> tuple[Versions, ...]:
    return SubmissionsRecord.read(path).parts[part]


class CodeReview(CodeTaskSettings, Environment):
    """Comment on a function that may have a bug, pick a patch or none, and give a verdict."""

    interface = "control"

    kind: Literal["codereview"] = "codereview"

    @property
    def submissions(self) -> Submissions:
        return Submissions(**self.bank_settings())

    def recipes(self) -> list[Recipe]:
        return [self.submissions]

    def metrics(self) -> dict[str, Metric]:
        names = (*PHASES, "all")
        return {
            f"{name}_right": Metric(f"{name.capitalize()} right", best=1, worst=0) for name in names
        }

    def baselines(self) -> dict[str, Baseline]:
        return {
            "random": Baseline(seeded=True, description="It takes any action on offer."),
            "best_constant": Baseline(
                seeded=False,
                description="It takes the fixed actions that do best on training functions.",
            ),
            "follow_case": Baseline(
                seeded=True,
                description="It approves if the shown case passes, or else patches it to pass.",
            ),
        }

    def figures(self) -> dict[str, Figure]:
        caption = "How often each phase, and the whole review, earned its full reward."
        return {"phases": MetricsFigure(tuple(self.metrics()), "Share of reviews", caption)}

    def make(self, site: Site, task: str | None = None) -> ReviewEnv:
        from rltrials_studies.codereview.env import ReviewEnv

        functions = self.submissions.load(site, "training" if task is None else "held_out")
        if task is None or not self.episodes_per_function:
            return ReviewEnv(functions)
        places = {versions.name: place for place, versions in enumerate(functions)}
        return ReviewEnv(functions, [places[name] for name in self.evaluated_functions(places)])

    def baseline(self, name: str, site: Site) -> Policy:
        from rltrials_studies.codereview import baselines

        if name == "best_constant":
            training = self.submissions.load(site, "training")
            return baselines.Scripted(baselines.best_constant(training))
        rules = {"random": baselines.anything, "follow_case": baselines.follow_case}
        return baselines.Scripted(rules[name])
