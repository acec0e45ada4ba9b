"""The cheap jobs, which turn what runs left behind into tables, figures and a report."""

from rltrials.figures.kinds import CurveFigure, EpisodeFigure
from rltrials.plan.protocol import protocol
from rltrials.plan.study import Study
from rltrials.storage.attempts import read_attempts
from rltrials.storage.curves import read_curve
from rltrials.storage.ledger import write_ledger
from rltrials.storage.plans import ProtocolRecord, RegistrationSummary
from rltrials.storage.stats import Stats


def scores(study: Study) -> None:
    from rltrials.reporting.score_tables import write_score_tables

    ProtocolRecord(protocol=protocol(study.grid), runs=[*study.grid.runs]).write(
        study.protocol_file
    )
    write_score_tables(study.grid, study.summaries)


def stats(study: Study) -> None:
    from rltrials.analysis.design import Design
    from rltrials.analysis.stats import study_stats

    plan, grid, folder = study.plan, study.grid, study.summaries
    design = Design(
        metric=plan.metric,
        metrics=grid.metrics,
        arms=list(grid.arms),
        baselines=list(grid.baselines),
        seeds=sorted(plan.seeds),
        hypotheses=plan.hypotheses,
        analysis=plan.analysis,
        registration=study.standing,
    )
    content = study_stats(folder.scores, folder.episodes, design)
    content.warnings += grid.comparability_warnings()
    content.registered = _registered(study)
    content.write(folder.stats)


def figure(study: Study, name: str) -> None:
    from rltrials.figures.drawing import draw
    from rltrials.reporting.score_tables import final_entries

    grid, folder = study.grid, study.summaries
    own = grid.figures().get(name)
    curves: dict[str, dict[int, list[dict[str, float]]]] = {arm: {} for arm in grid.arms}
    if isinstance(own, CurveFigure):
        for run in grid.runs.values():
            if run.arm.trained and run.seed is not None:
                curves[run.arm.name][run.seed] = read_curve(run.paths.curve)
    finals = final_entries(grid) if isinstance(own, EpisodeFigure) else {}
    episodes = {
        arm: [e.model_dump() for entry in finals[arm] for e in entry.episodes] for arm in finals
    }
    stem, results = folder.figures / name, Stats.read(folder.stats)
    draw(name, results, stem, own, folder.scores, curves, episodes)


def ledger(study: Study) -> None:
    write_ledger(study.paths, study.plan.exploratory)


def report(study: Study) -> None:
    from rltrials.reporting.report import write_report

    write_report(study)


def _registered(study: Study) -> RegistrationSummary | None:
    """The registration without its protocols, checked against when these runs really began."""
    if study.registration is None:
        return None
    summary = RegistrationSummary.model_validate(study.registration.model_dump())
    attempts = [a for a in read_attempts(study.paths) if a.run in study.grid.runs]
    for entry in (summary, *summary.deviations):
        # The results may have been in a folder that `register` was not told about.
        entry.results_existed |= any(attempt.started_utc < entry.time_utc for attempt in attempts)
    return summary
