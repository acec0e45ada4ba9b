"""The tables that only a paper has."""

from rltrials.report.methods import settings, varied_settings
from rltrials.report.paper.macros import Values, arm_name, comparison_name
from rltrials.report.text_table import TextTable
from rltrials.storage.stats import Stats
from rltrials.study.study import Study
from rltrials.words import NONE


def hypotheses(stats: Stats, values: Values) -> TextTable:
    rows = [["Comparison", "Effect", "Estimate", "95% interval", "p", "Verdict"]]
    keys = ("effect_name", "effect", "effect_ci", "p_adjusted", "outcome")
    for entry in stats.comparisons:
        claim = f"{entry.id}: {entry.claim}" if entry.id else entry.name
        rows.append([claim, *(values[*comparison_name(entry), key] for key in keys)])
    stated = any(entry.id for entry in stats.comparisons)
    caption = (
        f"{'Hypotheses' if stated else 'Comparisons'} and their verdicts, each with the effect "
        "that its test is about. The verdict speaks of the first arm, and the p-values are "
        "Holm-adjusted."
    )
    if any(entry.step_ratio for entry in stats.comparisons):
        caption += " A ratio has only bounds where runs never reached the score."
    return TextTable.of(rows, caption)


def shared_settings(study: Study) -> TextTable:
    varied, arm = varied_settings(study), next(iter(study.grid.arms.values()))
    rows = [[key, value] for key, value in settings(arm).items() if key not in varied]
    caption = "Settings of all arms. Defaults are included."
    return TextTable.of([["Setting", "Value"], *rows], caption)


def arm_settings(study: Study, values: Values) -> TextTable:
    keys = varied_settings(study)
    if study.plan.suite:
        keys = ["steps", *keys]
    rows = [
        [str(arm), *(values.get((*arm_name(arm), key), NONE) for key in keys)]
        for arm in study.grid.trained_arms()
        if keys
    ]
    return TextTable.of([["Arm", *keys], *rows], "Settings in which the arms differ.")
