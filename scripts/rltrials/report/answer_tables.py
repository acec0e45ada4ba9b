"""The report's tables on the final policies' answers to text tasks."""

from collections.abc import Mapping, Sequence

import pandas as pd

from rltrials.analysis.answers import grouped, run_answers
from rltrials.errors import UserError, warn
from rltrials.report.text.wording import metric_title
from rltrials.report.text_table import Cell, Numeral, TextTable, numeral
from rltrials.storage.runs import TaskResult
from rltrials.storage.stats import Stats
from rltrials.study.study import Study

MOST_GROUPS, MOST_NUMBERS = 60, 12
LONGEST_NAME = 80


def lengths(study: Study, stats: Stats) -> TextTable | None:
    """None unless some policy has told how long its answers are."""
    key, kept = study.grid.evaluation_key, ["arm", "sample", "tokens", "truncated"]
    runs = [run for run in study.looks.runs() if run.arm.text]
    try:
        frames = [run_answers(run.key, run.paths, key, run.arm.steps)[kept] for run in runs]
    except UserError as error:  # They may have been deleted for their size.
        warn(f"the report will lack the lengths of the answers. {error}")
        return None
    if not any(frame.tokens.notna().any() for frame in frames):
        return None
    answers = pd.concat(frames).astype({"tokens": float, "truncated": float})
    rows: list[list[Cell | str]] = [["Arm", "Answers", "Mean tokens", "Longest", "Truncated"]]
    for (name, sampled), own in answers.groupby(["arm", answers["sample"] > 0], sort=False):
        cut = own.truncated.mean()
        rows.append(
            [
                Cell(stats.label(str(name)), ["samples"] if sampled else [], str(name)),
                Numeral(f"{len(own):,}"),
                _numeral(own.tokens.mean()),
                _numeral(own.tokens.max(), digits=7),
                "" if pd.isna(cut) else Numeral(f"{cut:.1%}"),
            ]
        )
    caption = (
        "The final policies' answers, over all seeds and tasks. A truncated answer was cut off at "
        "the limit on tokens, and is scored as it stands."
    )
    return TextTable.of(rows, caption)


def by_column(
    study: Study, stats: Stats, finals: Mapping[str, Sequence[TaskResult]]
) -> dict[str, TextTable]:
    """The plan's metric by each column of the data that puts the questions into groups."""
    grid, name = study.grid, study.plan.metric
    data = {
        (task, episode): {str(k): v for k, v in row.items() if isinstance(v, str | int | float)}
        for arm in grid.by_task.get(min(grid.every_arm(), default=""), ())
        for task, own in arm.tasks.items()
        for episode, row in enumerate(arm.environment.question_columns(own))
    }
    played = [
        (arm, question, grid.metrics[name].scored(episode.metrics[name]))
        for arm, entries in finals.items()
        for entry in entries
        for episode in entry.episodes
        if (question := (entry.task, episode.seed)) in data
    ]
    scores = pd.DataFrame(played, columns=["arm", "question", "score"]).astype({"score": float})
    scores["place"], asked = scores.question.factorize()
    columns = pd.DataFrame([data[question] for question in asked], dtype=object)
    caption = (
        f"{metric_title(stats, name)} of the final policies, as a mean over a group's "
        "questions and over the seeds that did not fail. Nothing here is tested, and among many "
        "small groups some differ by chance. A column of texts that all differ is left out."
    )
    tables = {}
    for column, values in columns.items():
        is_number = pd.to_numeric(values.dropna(), errors="coerce").notna().all()
        if values.nunique() < 2 or (values.nunique() == values.count() and not is_number):
            continue
        groups = grouped(values, MOST_NUMBERS if is_number else MOST_GROUPS)
        means = scores.groupby([scores.place.map(groups.astype(object)), "arm"]).score.mean()
        arms = list(scores.arm.unique())
        names = (Cell(stats.label(arm), arm=arm) for arm in arms)
        header: list[Cell | str] = [_short(str(column)), "Questions", *names]
        rows: list[list[Cell | str]] = [
            [_short(str(it)), Numeral(f"{count:,}"), *(_numeral(means.get((it, a))) for a in arms)]
            for it, count in groups.value_counts(sort=False).items()
        ]
        tables[str(column)] = TextTable.of([header, *rows], caption)
    return tables


def _numeral(value: float | None, digits: int = 3) -> str:
    return numeral(None if pd.isna(value) else value, digits)


def _short(text: str) -> str:
    return (text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}…") or "(empty)"
