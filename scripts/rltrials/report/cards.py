"""Model cards: a page for each run that left a final policy, filled from its results."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import jinja2
import yaml

from rltrials import words
from rltrials.api.component import Recipe
from rltrials.report import tables
from rltrials.report.redaction import redact, redact_text
from rltrials.report.text import methods
from rltrials.report.text.methods import tuning_sentence
from rltrials.storage import ledger
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.escaping import escape_markdown
from rltrials.storage.files import write_text
from rltrials.storage.runs import EvaluationRecord, TaskResult
from rltrials.study.runs import Run
from rltrials.study.study import Study


def write_cards(study: Study, folder: Path) -> None:
    cards = ModelCards(study)
    for planned in study.looks.runs():
        run = study.run(planned.name)
        if run.arm.trained and not (run.arm.reported_metric or study.grid.failure(run)):
            write_text(folder / run.arm.name / f"{run.key.stem}.md", cards.card(run))


class ModelCards:
    def __init__(self, study: Study) -> None:
        self._study, self._attempts = study, read_attempts(study.grid.paths)
        self._stats = study.stats()
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("rltrials.report"),
            # Whatever the template prints is escaped, unless it is marked `raw`.
            finalize=lambda text: text if isinstance(text, _Markdown) else escape_markdown(text),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters.update(
            number=words.number,
            interval=words.interval,
            prose=redact_text,
            raw=_Markdown,
        )
        self._template = templates.get_template("card.md.j2")

    def card(self, run: Run, merged: bool = False) -> str:
        study, arm = self._study, run.arm
        assert arm.learner is not None
        entries = EvaluationRecord.read(study.grid.evaluation_file(run)).evaluations
        finals = [entry for entry in entries if entry.step == arm.steps]
        attempts = [attempt for attempt in self._attempts if attempt.run == run.name]
        base = self._base_model(run)
        adapter = getattr(arm.learner, "has_adapter", True)
        return self._template.render(
            front=self._front_matter(run, finals, base, merged or not adapter),
            plan=study.plan,
            run=run,
            base=base,
            adapter=adapter,
            merged=merged,
            usage=arm.learner.usage(merged).strip(),
            evaluation=methods.evaluation(study, list(arm.tasks)),
            metrics=arm.metrics,
            finals=finals,
            scores={name: [e.scores[name] for e in finals] for name in finals[0].scores},
            progress={step: _score(entries, step, study.plan.metric) for step in arm.snapshots},
            stats=self._stats,
            arms=self._stats and tables.scores(self._stats).without(*tables.DETAILS),
            registration=methods.registration(
                self._stats.registered if self._stats else study.registration
            ),
            tuning=tuning_sentence(study),
            settings=methods.settings(arm),
            compute=[ledger.TOTALS[1:], ledger.totals(attempts)[-1][1:]],
            provenance=methods.provenance([*self._preparations(arm.recipes()), *attempts]),
        )

    def _preparations(self, recipes: Sequence[Recipe]) -> list[Attempt]:
        names = {self._study.paths.preparation(recipe.key).name for recipe in recipes}
        return [a for a in self._attempts if a.run in names and a.status == "done"]

    def _base_model(self, run: Run) -> dict[str, str] | None:
        """What was recorded of the model that the learner started from, if it did."""
        assert run.arm.learner is not None
        made = (a.inputs for a in self._preparations(run.arm.learner.recipes())[::-1])
        return next((redact(inputs) for inputs in made if "weights_sha256" in inputs), None)

    def _front_matter(
        self, run: Run, finals: list[TaskResult], base: dict[str, str] | None, merged: bool
    ) -> str:
        plan, arm = self._study.plan, run.arm
        task = "text-generation" if base else "reinforcement-learning"
        # To the Hub, a colon in a tag has a meaning of its own.
        kinds = [component.kind.rpartition(":")[2] for component in arm.components()]
        front: dict[str, Any] = {
            "library_name": ("transformers" if merged else "peft") if base else "rltrials",
            "pipeline_tag": task,
            "tags": ["rltrials", "reinforcement-learning", *kinds],
        }
        if base and "revision" in base:  # A local folder has no name on the Hub.
            relation = "finetune" if merged else "adapter"
            front |= {"base_model": base["model"], "base_model_relation": relation}
        results = [
            {
                "task": {"type": task},
                "dataset": {"type": kinds[0], "name": redact(entry.task)},
                "metrics": [{"type": plan.metric, "value": score, "verified": False}],
            }
            for entry in finals
            if (score := entry.scores[plan.metric]) is not None
        ]
        if results:
            name = f"{plan.study}-{arm.name}-{run.key.stem}"
            front["model-index"] = [{"name": name, "results": results}]
        return yaml.safe_dump(front, sort_keys=False, allow_unicode=True).strip()


class _Markdown(str):
    """Text that is already what the card should hold."""


def _score(entries: Sequence[TaskResult], step: int, metric: str) -> float | None:
    scores = [entry.scores[metric] for entry in entries if entry.step == step]
    return None if None in scores else fmean(score or 0 for score in scores)
