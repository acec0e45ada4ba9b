"""Whether the stored tables, looks, statistics and report follow from the evaluations."""

import io
from dataclasses import replace
from pathlib import Path

import rltrials
from rltrials.errors import UserError, listing
from rltrials.plan.looks import seeds_opened
from rltrials.reporting.evaluations import Evaluated
from rltrials.reporting.page_hash import is_page_of
from rltrials.reporting.score_tables import read_score_table
from rltrials.reporting.summaries import Summaries
from rltrials.reporting.summary_inputs import SummaryInputs
from rltrials.storage.paths import StudyPaths, SummaryPaths
from rltrials.storage.stats import Look, Stats
from rltrials.verification.findings import Findings, differences


def holds_table(path: Path, text: str) -> bool:
    """By value, since `12` and `12.0` are one score."""
    if path.read_bytes() == text.encode():
        return True
    try:
        return read_score_table(path).equals(read_score_table(io.StringIO(text)))
    except (ValueError, TypeError):
        return False


def check_tables(summaries: Summaries, files: SummaryPaths) -> None:
    tables = {files.scores: summaries.scores_csv, files.episodes: summaries.episodes_csv}
    if wrong := [str(path) for path, text in tables.items() if not holds_table(path, text)]:
        raise UserError(f"The evaluations give other rows than those in {' and '.join(wrong)}.")


def check_looks(inputs: SummaryInputs, paths: StudyPaths, evaluated: Evaluated) -> None:
    assert inputs.design.stages is not None
    looks = [Look.read(paths.folder / name) for name in inputs.looks]
    for index, (name, stored) in enumerate(zip(inputs.looks, looks, strict=True)):
        seeds = seeds_opened(inputs.design.stages, looks[:index], inputs.design.names)
        then = _in_order_of(looks[0], inputs.with_seeds(seeds))
        runs = {run.name for run in then.scored_runs()}
        played = [(run, record) for run, record in evaluated if run.name in runs]
        again = Summaries(then, paths, played).look(looks[:index])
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
    stored = Stats.read(files.stats)
    if stored.analysis.version != computed.analysis.version:
        raise UserError(
            f"{files.stats} was made under version {stored.analysis.version} of the decision rule, "
            f"and this release has version {computed.analysis.version}. Verify it with rltrials "
            f"{inputs.version}, or run the study again."
        )
    _require_same(files.stats, stored, computed, inputs)
    findings.passed.append("The estimates and verdicts in stats.json follow from the evaluations.")
    if not files.report.exists():
        findings.limits.append(f"There is no {files.report} to check.")
    elif is_page_of(files.report, stored):
        findings.passed.append("report.html was drawn from this stats.json, and is unedited.")
    else:
        raise UserError(f"{files.report} was edited, or was drawn from other statistics.")


def _require_same(
    path: Path, stored: Look | Stats, computed: Look | Stats, inputs: SummaryInputs
) -> None:
    # Another release may word its sentences differently.
    words = ("claim", "sentence", "warnings", "disclosures")
    ignored = ("sha256", *(() if inputs.version == rltrials.__version__ else words))
    if found := list(differences(stored.model_dump(), computed.model_dump(), ignored)):
        raise UserError(f"{path} does not follow from the evaluations: {listing(found, 3)}.")
