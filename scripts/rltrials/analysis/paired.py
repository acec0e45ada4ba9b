"""An arm beside a baseline on the same episodes. This describes; verdicts count seeds."""

from typing import Any

import numpy as np
import pandas as pd

from rltrials.analysis.bootstrap import TAIL
from rltrials.analysis.design import Design
from rltrials.analysis.estimates import clipped
from rltrials.analysis.samples import Array, Sample, round_for_ties
from rltrials.analysis.scores import ScoreTable
from rltrials.analysis.welch import Contrast
from rltrials.storage.stats import Interval, PairedComparison
from rltrials.words import named


def reference_baseline(design: Design) -> str | None:
    """The first baseline that a hypothesis names, or else the first one."""
    named = [name for claim in design.hypotheses if claim.arm for name in (claim.other, claim.arm)]
    played = [name for name in design.baselines if name not in design.sources]
    played.sort(key=lambda name: name in design.fixed)
    return next((name for name in [*named, *played] if name in played), None)


def compare_episodes(
    episodes: ScoreTable, arms: list[str], design: Design, limits: Interval
) -> tuple[list[PairedComparison], list[str]]:
    """An entry for each arm and baseline, and warnings about those that cannot be paired."""
    frame = episodes.of(design.metric)
    if (limit := design.metrics[design.metric].censored_at) is not None:
        frame = frame.fillna({"value": limit})
    tables = {name: _by_episode(rows) for name, rows in frame.groupby("arm")}
    entries, warnings, (low, high) = [], [], limits
    for baseline in (name for name in design.baselines if name not in design.sources):
        for arm in (name for name in arms if name not in (*design.sources, baseline)):
            if arm in design.fixed and baseline != reference_baseline(design):
                continue
            after, before = tables.get(arm), tables.get(baseline)
            if after is None or before is None or not after.index.equals(before.index):
                warnings.append(
                    f"{named(arm)} and {named(baseline)} do not have scores for the same episodes, "
                    "so they have no paired comparison."
                )
                continue
            ours, theirs = after.mean(axis=1).to_numpy(), before.mean(axis=1).to_numpy()
            entry = paired_statistics(ours, theirs, design.sign(design.metric))
            entry["ci"] = clipped(entry["ci"], (low - high, high - low))
            if baseline == reference_baseline(design):
                entry |= {
                    "before": theirs.tolist(),
                    "after": ours.tolist(),
                    "after_by_seed": after.dropna(axis=1).to_numpy().T.tolist(),
                }
            entries.append(PairedComparison(arm=arm, baseline=baseline, **entry))
    return entries, warnings


def _by_episode(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Episodes by seeds, if every run has one score for every episode of its tasks.

    A seed whose run failed on a task has none there.
    """
    if rows.duplicated(["task", "episode", "seed"]).any() or not np.isfinite(rows.value).all():
        return None
    table = rows.pivot(index=["task", "episode"], columns="seed", values="value")
    played = table.notna().groupby("task")
    return table if played.all().equals(played.any()) else None


def paired_statistics(after: Array, before: Array, sign: int) -> dict[str, Any]:
    """Differences are `after - before`. Wins follow `sign`, which is -1 if lower is better."""
    from scipy import stats  # It takes longer to import than a small table takes to analyse.

    tied = round_for_ties(after) == round_for_ties(before)
    differences = np.where(tied, 0.0, after - before)
    count = len(differences)
    sample = Sample(differences[:, None])
    varies = np.ptp(differences) > 1e-10 * np.abs(differences).max()
    distinct = np.ptp(round_for_ties(np.concatenate([after, before]))) > 0
    # SciPy refuses a single difference, which has one sign or the other and so a p-value of 1.
    p_wilcoxon = None if tied.all() else 1.0
    if len(untied := round_for_ties(differences[~tied])) > 1:
        p_wilcoxon = float(stats.wilcoxon(untied).pvalue)
    return {
        "episodes": count,
        "mean_difference": float(differences.mean()),
        "ci": Contrast.of([(1, sample)]).interval(TAIL) if count > 1 else None,
        "p_t": float(stats.ttest_1samp(differences, 0).pvalue) if varies else None,
        "p_wilcoxon": p_wilcoxon,
        "p_mann_whitney": (
            float(stats.mannwhitneyu(round_for_ties(after), round_for_ties(before)).pvalue)
            if distinct
            else None
        ),
        "cohens_d": float(differences.mean() / differences.std(ddof=1)) if varies else None,
        "win_rate": float(np.mean(sign * differences > 0)),
        "tie_rate": float(tied.mean()),
    }
