"""Whether the stored tables, looks, statistics and report follow from the evaluations."""

import io
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import rltrials
from rltrials.analysis.evaluations import Evaluated
from rltrials.analysis.score_tables import Rows, read_score_table
from rltrials.analysis.summaries import Summaries
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.errors import UserError, abridged
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.report.html import is_page_of
from rltrials.storage.escaping import csv_text
from rltrials.storage.paths import StudyPaths, SummaryPaths
from rltrials.storage.runs import RUN_FAILED
from rltrials.storage.stats import Look, Stats
from rltrials.storage.superseded import Superseded
from rltrials.verify.findings import Findings, differences

if TYPE_CHECKING:
    import pandas as pd


def holds_table(path: Path, rows: Rows, any_floor: bool = False) -> bool:
    """By value, since `12` and `12.0` are one score."""
    text = csv_text(rows)
    if path.read_bytes() == text.encode():
        return True
    try:
        return _measured(path, any_floor).equals(_measured(io.StringIO(text), any_floor))
    except (ValueError, TypeError):
        return False


def _measured(source: Path | io.StringIO, any_floor: bool) -> "pd.DataFrame":
    table = read_score_table(source)
    if any_floor and RUN_FAILED in table:
        table.loc[table[RUN_FAILED] == 1, table.columns[4:].drop(RUN_FAILED)] = 0
    return table


def check_tables(summaries: Summaries, files: SummaryPaths, other_rule: bool) -> None:
    """Another decision rule may have given failed runs another floor."""
    tables = {files.scores: summaries.scores, files.episodes: summaries.episodes}
    if wrong := [
        str(path) for path, rows in tables.items() if not holds_table(path, rows, other_rule)
    ]:
        raise UserError(f"The evaluations give other rows than those in {' and '.join(wrong)}.")


def check_looks(inputs: SummaryInputs, paths: StudyPaths, evaluated: Evaluated) -> None:
    """No verdict rests on those of another rule, as the statistics take them again."""
    looks = [Look.read(paths.folder / name) for name in inputs.looks]
    summaries = Summaries(_in_order_of(looks[0], inputs), paths, evaluated)
    corrected = summaries.corrected(looks)
    for index, (name, stored) in enumerate(zip(inputs.looks, looks, strict=True)):
        if stored.rule != ANALYSIS_VERSION:
            continue
        again = summaries.after(looks[:index]).look(corrected[:index])
        for look in (stored, again):
            look.continuing.sort()
        _require_same(paths.folder / name, stored, again, inputs)


def _in_order_of(look: Look, inputs: SummaryInputs) -> SummaryInputs:
    """The lines of a plan may have been moved since its first look."""
    design, entries = inputs.design, look.comparisons
    order = [entry.id for entry in entries if entry.id] or [n for e in entries for n in (e.a, e.b)]

    def place(name: str) -> int:
        return order.index(name) if name in order else len(order)

    if design.hypotheses:
        design = replace(design, hypotheses=sorted(design.hypotheses, key=lambda h: place(h.id)))
    else:
        arms, baselines = (sorted(names, key=place) for names in (design.arms, design.baselines))
        design = replace(design, arms=arms, baselines=baselines)
    return inputs.model_copy(update={"design": design})


def check_stats(
    inputs: SummaryInputs, computed: Stats, files: SummaryPaths, findings: Findings
) -> None:
    if inputs.rule > ANALYSIS_VERSION:
        raise UserError(f"{files.stats} was made under a later decision rule. Upgrade rltrials.")
    if inputs.rule < ANALYSIS_VERSION and inputs.superseded:
        _check_estimates(inputs.superseded, computed, files.stats)
        stats_hash = inputs.superseded.stats_sha256
        findings.passed.append(
            "Each seed's score and each arm's estimates in stats.json are right."
        )
        findings.limits.append(
            f"Version {inputs.rule} of the decision rule made these summaries, and it has been "
            "corrected since. Its intervals, verdicts and looks were not checked, nor its "
            "estimates of arms with failed or copied runs, and the verdicts here are by today's "
            "rule. To check all, run the study again, which trains nothing again."
        )
    else:
        _require_same(files.stats, stored := Stats.read(files.stats), computed, inputs)
        stats_hash = stored.sha256
        findings.passed.append(
            "The estimates and verdicts in stats.json follow from the evaluations."
        )
    if not (stats_hash and files.report.exists()):
        findings.limits.append(f"There is no {files.report} with a hash to check.")
    elif is_page_of(files.report, stats_hash):
        findings.passed.append("report.html was drawn from this stats.json, and is unedited.")
    else:
        raise UserError(f"{files.report} was edited, or was drawn from other statistics.")


def _check_estimates(stored: Superseded, computed: Stats, path: Path) -> None:
    plain = {name: arm for name, arm in computed.arms.items() if not (arm.failed or arm.copies)}
    old = {name: stored.arms.get(name) for name in plain}
    new = {name: arm.model_dump(include={*(old[name] or ())}) for name, arm in plain.items()}
    if found := list(differences(old, new, where="arms")):
        raise UserError(f"{path} does not follow from the evaluations: {abridged(found, 3)}.")


def _require_same(
    path: Path, stored: Look | Stats, computed: Look | Stats, inputs: SummaryInputs
) -> None:
    # Another release may word its sentences differently.
    words = ("claim", "scope", "sentence", "remarks", "withheld", "warnings", "disclosures")
    ignored = ("sha256", "marked", *(() if inputs.version == rltrials.__version__ else words))
    if found := list(differences(stored.model_dump(), computed.model_dump(), ignored)):
        raise UserError(f"{path} does not follow from the evaluations: {abridged(found, 3)}.")
