"""The view of the evaluations' answers: a question at a time, with the arms side by side."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from rltrials.analysis.answers import DATA, grouped, joined, run_answers, score_columns
from rltrials.storage.escaping import csv_text
from rltrials.storage.paths import RunKey, RunPaths
from rltrials.storage.records import unfinished
from rltrials.study.outline import modified
from rltrials.study.runs import Run
from rltrials.watch.dashboard import downloads, widgets
from rltrials.watch.dashboard.markup import show
from rltrials.watch.dashboard.study_state import StudyState

PAGE, MOST_SCORES, MOST_ROWS = 10, 8, 33
"""Questions on a page, choices of a score, and an arm's turns and samples under a question."""
ANY, ANY_ARM, FINAL = "Any", "Any arm", "Final"
QUESTION = ["task", "episode"]


def answered_runs(state: StudyState) -> list[Run]:
    """Those with a snapshot whose answers have been scored."""
    if not (grid := state.grid):
        return []
    key = grid.evaluation_key
    # Earlier releases kept a data set's answers in the evaluation itself.
    in_record = grid.plan.environment.get("kind") == "dataset"
    return [
        run
        for run in (status.run for status in state.statuses if status.run.name in grid.runs)
        if run.paths.answers(key, 0).parent.exists()
        or (in_record and run.paths.evaluation(key).exists())
    ]


def selected(
    answers: pd.DataFrame,
    reward: str,
    arm: str | None = None,
    score: str | None = None,
    disagree: bool = False,
    truncated: bool = False,
    text: str = "",
) -> pd.DataFrame:
    """The questions to which one answer, of `arm` or of any, meets all the conditions."""
    fits = pd.Series(True, answers.index) if arm is None else answers.arm == arm
    if score is not None:
        fits &= grouped(answers[reward], MOST_SCORES) == score
    if truncated:
        fits &= answers.truncated.fillna(False).astype(bool)
    if text:
        texts = answers.loc[fits, ["prompt", "answer"]].fillna("")
        found = [any(text.casefold() in it.casefold() for it in row) for row in texts.to_numpy()]
        fits &= pd.Series(found, texts.index, dtype=bool).reindex(fits.index, fill_value=False)
    questions = [answers[name] for name in QUESTION]
    kept = fits.groupby(questions).transform("any")
    if disagree:
        scores = answers[reward].where(answers["sample"] == 0).groupby(questions)
        kept &= scores.transform("max") > scores.transform("min")
    return answers[kept]


def view(name: str, state: StudyState, runs: Sequence[Run], side: Any) -> None:
    """`side` is the column of controls."""

    def choose(title: str, options: Sequence[str], **settings: Any) -> str:
        """A choice of one is not worth a control."""
        key = f"{name}.{title.lower().replace(' ', '-')}"
        many = len(options) > 1
        return widgets.choose(st.selectbox, title, options, key, **settings) if many else options[0]

    assert state.grid is not None
    known = len(state.problems)
    with side:
        answers = _chosen_answers(state, runs, choose)
    for problem in state.problems[known:]:
        show("notice", problem)
    if answers.empty:
        show("notice", "No answer of this seed and snapshot is scored yet.")
        return
    arms, rewards = list(answers.arm.unique()), score_columns(answers)
    with side:
        reward = choose("Reward", rewards, default=state.grid.plan.metric)
        score = choose("Score", [ANY, *grouped(answers[reward], MOST_SCORES).cat.categories])
        arm = choose("Answered by", [ANY_ARM, *(arms if arms[1:] else [])])
        disagree = len(arms) > 1 and widgets.toggle("Arms disagree", "disagree")
        truncated = widgets.toggle("Truncated", "truncated")
        text = widgets.text("Search", f"{name}.search")
    filters = (None if arm == ANY_ARM else arm, None if score == ANY else score)
    shown = selected(answers, reward, *filters, disagree, truncated, text)
    questions = shown[QUESTION].drop_duplicates().sort_values(QUESTION)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        total = len(answers[QUESTION].drop_duplicates())
        show("questions_found", len(questions), total)
        page = widgets.page(math.ceil(len(questions) / PAGE), f"{name}.page")
        downloads.offer("Download CSV", f"{name}-answers.csv", partial(as_csv, shown))
    own = shown.merge(questions[(page - 1) * PAGE : page * PAGE])
    cards = [_card(rows, arms, rewards) for _, rows in own.groupby(QUESTION)]
    show("questions", cards, reward, state.all_styles)


def as_csv(answers: pd.DataFrame) -> bytes:
    """The mark at its start tells Excel that it is UTF-8."""
    return csv_text([list(answers), *_plain(answers).to_numpy()]).encode("utf-8-sig")


def _plain(answers: pd.DataFrame) -> pd.DataFrame:
    return answers.astype(object).where(answers.notna(), None)


def _chosen_answers(
    state: StudyState, runs: Sequence[Run], choose: Callable[..., str]
) -> pd.DataFrame:
    """Of one seed and snapshot of each arm. A baseline stands beside all of them."""
    assert state.grid is not None
    label, key = state.presentation.label, state.grid.evaluation_key
    seeds = sorted({run.seed for run in runs if run.seed is not None})
    seed = int(choose("Seed", list(map(str, seeds)))) if seeds else None
    runs = [run for run in runs if run.seed in (None, seed)]
    earlier = sorted({step for run in runs for step in run.arm.snapshots[:-1]})
    snapshot, frames = choose("Snapshot", [FINAL, *map(str, earlier)]), []
    for run in runs:
        step = run.arm.steps if snapshot == FINAL or not run.arm.trained else int(snapshot)
        file = run.paths.evaluation(key)
        stamp = modified(file), modified(unfinished(file))
        labelled = run.key._replace(arm=label(run.arm.name))
        with state.reading(f"The answers of {labelled}", "they are left out"):
            frames.append(_read(labelled, run.paths.folder, key, step, stamp))
    answers = joined(frames)
    if answers.empty:
        return answers
    tasks = {label(task): task for task in answers.task.unique()}
    return answers[answers.task == tasks[choose("Questions of", list(tasks))]]


@lru_cache(maxsize=32)
def _read(key: RunKey, folder: Path, evaluation: str, step: int, stamp: object) -> pd.DataFrame:
    return run_answers(key, RunPaths(folder), evaluation, step)


def _card(rows: pd.DataFrame, arms: Sequence[str], rewards: Sequence[str]) -> dict[str, Any]:
    """One question. Its prompt stands once, unless the arms were asked differently."""
    records = _plain(rows).to_dict("records")
    for row in records:
        row["scores"] = {name: row[name] for name in rewards if row[name] is not None}
    openings = [row for row in records if not row["turn"]]
    own = {arm: [row for row in records if row["arm"] == arm] for arm in arms}
    return {
        "episode": records[0]["episode"],
        "shared": [part for part in ("system", "prompt") if len({it[part] for it in openings}) < 2],
        "first": records[0],
        "data": {
            str(name).removeprefix(DATA): value
            for name, value in records[0].items()
            if str(name).startswith(DATA) and value is not None
        },
        "arms": {arm: (own[arm][:MOST_ROWS], len(own[arm][MOST_ROWS:])) for arm in arms},
    }
