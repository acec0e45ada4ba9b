"""Logs with a score for each question, which are tested as a study of a data set is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from rltrials.analysis.design import RANDOM, Design
from rltrials.analysis.scores import CONSTANT, ScoreTable
from rltrials.errors import UserError
from rltrials.plan.decision_rule import NO_THRESHOLD

KEYS = ["arm", "seed", "task", "episode"]


def over_questions(
    design: Design, by_metric: Mapping[str, ScoreTable | None], baselines: Sequence[str]
) -> tuple[Design, ScoreTable]:
    """From each metric's final episodes. In the one table that it gives, they are numbered."""
    rule = design.analysis
    if rule.takes_areas(design.hypotheses) or rule.improvement > NO_THRESHOLD:
        raise UserError(
            "Over questions, a verdict is on final means, so `score: area` and `improvement` do "
            "not apply. To judge over seeds alone, name the questions' column as `episode`."
        )
    scores = pd.concat([_by_question(it, name) for name, it in by_metric.items()], axis=1)
    keys = scores.index.to_frame(index=False)
    _require_same_questions(keys)
    numbers = keys.groupby("task").episode.rank(method="dense").astype(int) - 1
    # Two tasks may ask one question. If its name only recurs, clustering costs next to nothing.
    questions = {str(task): sorted(set(own)) for task, own in keys.groupby("task").episode}
    named = {RANDOM, *map(str.casefold, baselines)}
    constants = set(keys.arm[keys.seed == CONSTANT])
    fixed = [it for it in design.names if it in constants and it.casefold() not in named]
    episodes = ScoreTable(
        keys.assign(episode=numbers.astype(str), step=0, where=""), scores.reset_index(drop=True)
    )
    return replace(design, questions=questions, fixed=fixed), episodes


def _by_question(episodes: ScoreTable | None, metric: str) -> pd.Series:
    """Several answers to a question count as their mean."""
    if episodes is None:
        raise UserError(
            "A verdict over questions needs each run's last scores, with a question on every row. "
            "Name that column, as in `question=doc_id` among the `columns`, and give no `final`."
        )
    answers = episodes.of(metric).groupby(KEYS).value
    counts = answers.size().groupby(KEYS[:-1]).nunique()
    for arm, *_ in counts.index[counts > 1]:
        raise UserError(
            f"{arm} has more scores on some questions than on others, which would weigh more. "
            "Remove the repeated rows."
        )
    return answers.mean().rename(metric)


def _require_same_questions(keys: pd.DataFrame) -> None:
    for task, rows in keys.groupby("task"):
        asked, where = set(rows.episode), f" of {task}" if task else ""
        if len(asked) < 2:
            raise UserError(f"There is only one question{where}, which shows no spread.")
        for (arm, _), own in rows.groupby(["arm", "seed"]).episode:
            if lacking := asked - set(own):
                raise UserError(
                    f"{arm} lacks {len(lacking):,} of the {len(asked):,} questions{where}, such as "
                    f"{min(lacking)!r:.60}. All arms must answer the same ones, from one version "
                    "of the data."
                )
