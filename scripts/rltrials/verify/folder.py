"""All checks of a study's folder, in their order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rltrials.analysis.evaluations import Evaluated
from rltrials.analysis.summaries import Summaries
from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.errors import UserError
from rltrials.migration.folder import readable
from rltrials.plan.decision_rule import ANALYSIS_VERSION
from rltrials.provenance.frozen_code import check_stored
from rltrials.report.text.wording import registration_status, verdict_line
from rltrials.storage.paths import StudyPaths, SummaryPaths, glob
from rltrials.storage.plans import changed_files
from rltrials.storage.stats import Comparison
from rltrials.study.study import Study
from rltrials.verify import registered, replay, runs, summaries
from rltrials.verify.findings import Findings
from rltrials.words import counted, listing


def study_of(folder: Path) -> StudyPaths:
    """`folder` is a study's, or the `exploratory` folder in one."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name a study's, such as results/STUDY.")
    parent = StudyPaths(folder.parent)
    inside = parent.summaries(exploratory=True).folder == folder and not (folder / "runs").exists()
    return parent if inside else StudyPaths(folder)


def verify(folder: Path, study: Study | None = None, replays: Sequence[str] = ()) -> Findings:
    """Only with a `study`, from the plan, is any code of the study's run."""
    given, findings = study_of(folder), Findings()
    chosen = replay.chosen_runs(study, replays) if study else []
    paths = given
    with findings.check():
        paths = readable(given)
        files = paths.summaries(exploratory=folder != given.folder)
        inputs = SummaryInputs.read(file := _protocol_file(files))
        findings.limits += inputs.limits
        count = counted(len(inputs.files), "file")
        with findings.check(f"The {count} behind the summaries match their hashes."):
            findings.faults += [f"{path} {how}." for path, how in changed_files(paths, inputs)]
        _check_protocol(inputs, paths, file, findings)
        evaluated = runs.check_evaluations(inputs, paths, findings)
        if len(evaluated) == len(inputs.runs):
            _check_summaries(inputs, paths, files, evaluated, findings)
        if study:
            with findings.check(f"{study.plan_file} and its code give these very runs."):
                replay.check_plan(inputs, study)
                for run in chosen:
                    with findings.check():
                        replay.replay(study, run, paths, findings)
        findings.limits += _never_proved(inputs, study is not None)
    for sentences in (findings.faults, findings.limits):  # Name the files that the user has.
        named = (text.replace(str(paths.folder), str(given.folder)) for text in sentences)
        sentences[:] = dict.fromkeys(named)
    return findings


def _protocol_file(files: SummaryPaths) -> Path:
    found = files.protocols()
    if not found:
        raise UserError(
            f"{files.protocol('*')} is missing, so this is not the folder of a finished study."
        )
    if len(found) > 1:
        raise UserError(f"{listing(found)} are of different protocols. Delete them, and run again.")
    return found[0]


def _check_protocol(
    inputs: SummaryInputs, paths: StudyPaths, file: Path, findings: Findings
) -> None:
    if inputs.registration or (file.parent == paths.folder and paths.registration.exists()):
        with findings.check("The registration matches its hashes, and its protocol was run."):
            registered.check_registration(inputs, paths)
    with findings.check("The analysis took the protocol's runs, hypotheses and decision rule."):
        registered.check_design(inputs, paths, str(file))
    if records := sorted(glob(paths.code_record("*"))):
        with findings.check("The stored code matches its hashes."):
            for record in records:
                check_stored(paths, record.stem)
    for arm in inputs.searches:
        with findings.check(f"The runs of {arm} took the values of its best trial."):
            runs.check_tuning(inputs, paths, arm)


def _check_summaries(
    inputs: SummaryInputs,
    paths: StudyPaths,
    files: SummaryPaths,
    evaluated: Evaluated,
    findings: Findings,
) -> None:
    again = Summaries(inputs, paths, evaluated)
    with findings.check("scores.csv and episodes.csv follow from the evaluations."):
        summaries.check_tables(again, files, other_rule=inputs.rule != ANALYSIS_VERSION)
    if inputs.looks:
        with findings.check(f"The decisions of {counted(len(inputs.looks), 'look')} follow too."):
            summaries.check_looks(inputs, paths, evaluated)
    with findings.check():
        stats = again.stats()
        findings.results = [
            f"The study is {registration_status(stats)}",
            *stats.corrections,
            *stats.disclosures,
            *(_verdict(entry, inputs) for entry in stats.comparisons),
        ]
        summaries.check_stats(inputs, stats, files, findings)


def _verdict(entry: Comparison, inputs: SummaryInputs) -> str:
    if doubts := [inputs.doubts[name] for name in entry.weights if name in inputs.doubts]:
        return f"{entry.name} has no verdict until the study is run again, as {doubts[0]}."
    return verdict_line(entry)


def _never_proved(inputs: SummaryInputs, with_plan: bool) -> Iterator[str]:
    if registration := inputs.registration:
        commit = f", which follows commit {registration.commit[:12]}" if registration.commit else ""
        yield (
            "The times are those of the authors' clocks. Only a public copy of the registration "
            f"(hash {registration.hash[:12]}{commit}) proves its date."
        )
    else:
        yield "The study is exploratory, so nothing shows that its protocol preceded its results."
    yield (
        "Hashes reveal accidents and edits, but not a forger who computes them again, nor runs "
        "that were made elsewhere or deleted together with their ledger."
    )
    if not with_plan:
        yield (
            "No episode was played, so nothing shows that the policies earn their scores, or that "
            "the registered code trained them. With the plan, give --plan and --replay."
        )
    for arm, source in inputs.design.sources.items():
        if source == "self_reported":
            yield f"{arm} reported its own scores, and nothing shows that its log is true."
        else:
            yield f"{arm} was not run here. Its scores are as they were read from its logs."
    yield "The figures, training curves, clips, ledger tables and exports were not checked."
