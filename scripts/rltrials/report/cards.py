"""Model cards: a page for each run that left a final policy, filled from its results."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml

from rltrials.analysis.evaluations import mean_over_tasks, read_evaluation
from rltrials.api.component import Recipe
from rltrials.plan.arms import Arm
from rltrials.report import ledger, tables
from rltrials.report.redaction import redact, redact_text
from rltrials.report.text import methods
from rltrials.report.text.arms import settings
from rltrials.report.text.wording import metric_label
from rltrials.report.text_table import Cell, TextTable
from rltrials.storage.attempts import Attempt, read_attempts
from rltrials.storage.escaping import escape_markdown, markdown_table
from rltrials.storage.runs import TaskResult
from rltrials.storage.stats import Stats
from rltrials.study.runs import Run
from rltrials.study.study import Study
from rltrials.study.versions import Versions
from rltrials.words import interval, number


def write_cards(study: Study, folder: Path) -> None:
    """Into a scratch folder, which needs no atomic writes."""
    cards = ModelCards(study)
    for planned in study.looks.runs():
        run = study.run(planned.name)
        if run.arm.trained and not (run.arm.reported_metric or study.grid.failure(run)):
            (folder / run.arm.name).mkdir(exist_ok=True)
            (folder / run.arm.name / f"{run.key.stem}.md").write_bytes(cards.card(run).encode())


class ModelCards:
    def __init__(self, study: Study) -> None:
        self._study, self._stats = study, study.stats()
        self._attempts = _by_run(read_attempts(study.paths, study.grid.owners))
        self._counted = _by_run(Versions(study.grid).counted())
        self._of_arms: dict[str, dict[str, Any]] = {}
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
            number=number,
            interval=interval,
            prose=cache(redact_text),
            raw=_Markdown,
            table=_markdown,
        )
        self._template = templates.get_template("card.md.j2")

    def card(self, run: Run, merged: bool = False) -> str:
        study, arm = self._study, run.arm
        assert arm.learner is not None
        entries = read_evaluation(study.grid.evaluation_file(run), run).evaluations
        finals = [entry for entry in entries if entry.step == arm.steps]
        attempts = self._attempts[run.name]
        base = self._base_model(run)
        adapter = all(getattr(it.learner, "has_adapter", True) for it in arm.lineage)
        if str(arm) not in self._of_arms:
            self._of_arms[str(arm)] = self._of_arm(arm)
        return self._template.render(
            self._of_arms[str(arm)],
            front=self._front_matter(run, finals, base, merged or not adapter),
            plan=study.plan,
            run=run,
            base=base,
            adapter=adapter,
            merged=merged,
            usage=arm.learner.usage(merged or not adapter).strip(),
            finals=finals,
            scores=_final_scores(arm, finals),
            progress=_progress(arm, entries, study.plan.metric),
            compute=TextTable.of([ledger.TOTALS[1:], ledger.totals(attempts)[-1][1:]]),
            provenance=methods.provenance(
                [*self._preparations(arm.recipes()), *attempts],
                self._counted[run.name],
            ),
        )

    def _of_arm(self, arm: Arm) -> dict[str, Any]:
        """What the cards of all its seeds on one task share."""
        study, stats = self._study, self._stats
        return {
            "evaluation": methods.evaluation(study, list(arm.tasks)),
            "stats": stats,
            "arms": stats and _arms(stats, arm),
            "registration": methods.registration(stats.registered if stats else study.registration),
            "tuning": methods.tuning_sentence(study),
            "settings": TextTable.of([("Setting", "Value"), *settings(arm).items()]),
        }

    def _preparations(self, recipes: Sequence[Recipe]) -> list[Attempt]:
        stored = self._study.grid.naming.inputs
        names = {self._study.paths.preparation(stored[it.key]).name for it in recipes}
        return [a for name in sorted(names) for a in self._attempts[name] if a.status == "done"]

    def _base_model(self, run: Run) -> dict[str, str] | None:
        """What was recorded of the model that the learner started from, if it did."""
        assert run.arm.learner is not None
        recipes = run.arm.learner.recipes()
        made = (a.inputs for recipe in recipes for a in self._preparations([recipe])[::-1])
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


def _by_run(attempts: Sequence[Attempt]) -> dict[str, list[Attempt]]:
    found = defaultdict(list)
    for attempt in attempts:
        found[attempt.run].append(attempt)
    return found


class _Markdown(str):
    """Text that is already what the card should hold."""


def _markdown(table: TextTable) -> _Markdown:
    rows = [table.header, *table.rows]
    return _Markdown(markdown_table([cell.line for cell in row] for row in rows))


def _final_scores(arm: Arm, finals: Sequence[TaskResult]) -> TextTable:
    marks = dict.fromkeys(arm.held_out, " (held out)")
    rows = [["Metric", *(entry.task + marks.get(entry.task, "") for entry in finals)]]
    for name, metric in arm.metrics.items():
        rows.append([metric_label(metric), *(number(entry.scores[name]) for entry in finals)])
    rows.append(["Distinct episodes", *(str(entry.distinct_episodes) for entry in finals)])
    return TextTable.of(rows)


def _progress(arm: Arm, entries: Sequence[TaskResult], metric: str) -> TextTable:
    """Held-out tasks have a column of their own."""
    label, columns = arm.metrics[metric].label, defaultdict(list)
    for entry in entries:
        columns[f"{label} (held out)" if entry.task in arm.held_out else label].append(entry)
    rows = (
        [
            f"{step:,}",
            *(number(mean_over_tasks(columns[it], step, metric)) for it in sorted(columns)),
        ]
        for step in arm.snapshots
    )
    return TextTable.of([["Training steps", *sorted(columns)], *rows])


def _arms(stats: Stats, own: Arm) -> TextTable:
    table = tables.scores(stats).without(*tables.DETAILS)
    rows = [
        [Cell(name.text, ["this arm"]) if name.arm == own.name else name, *cells]
        for name, *cells in table.rows
    ]
    return replace(table, rows=rows)
