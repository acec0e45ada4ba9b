"""Whether each run's evaluation is its own, and of the files that lie beside it."""

from hashlib import sha256
from pathlib import Path
from statistics import fmean

from rltrials.analysis.evaluations import Evaluated, read_evaluation
from rltrials.analysis.summary_inputs import ScoredRun, SummaryInputs
from rltrials.errors import UserError, listing
from rltrials.jobs.tune import best_of
from rltrials.storage.files import file_sha256
from rltrials.storage.paths import RunPaths, StudyPaths
from rltrials.storage.runs import BestTrial, EvaluationRecord, TrialRecord, TunedRecord
from rltrials.study.search import combined
from rltrials.verify.findings import Findings, differences
from rltrials.words import counted


def check_evaluations(inputs: SummaryInputs, paths: StudyPaths, findings: Findings) -> Evaluated:
    """Returns those that could be read."""
    evaluated, runs = [], list(inputs.scored_runs())
    with findings.check(f"Each of the {counted(len(runs), 'run')} has its evaluation."):
        for run in runs:
            with findings.check():
                evaluated.append((run, _checked(inputs, paths.run(run.name), run)))
    _check_scored_files(evaluated, paths, findings)
    if unbound := sum(record.run is None for _, record in evaluated):
        findings.limits.append(
            f"rltrials 0.1.0 began {counted(unbound, 'evaluation')}, and bound none to its run "
            "or its snapshots by a hash. They were checked against their own episodes."
        )
    recorded = {name.split("/", 1)[1].rpartition("/")[0] for name in inputs.attempts}
    if unknown := [str(run.key) for run in runs if inputs.files and run.name not in recorded]:
        findings.limits.append(
            f"The ledger has no attempt at {listing(unknown)}, so it cannot show when or how "
            "often they ran."
        )
    return evaluated


def _checked(inputs: SummaryInputs, paths: RunPaths, run: ScoredRun) -> EvaluationRecord:
    path = paths.evaluation(inputs.evaluation_key)
    if not path.exists():
        raise UserError(f"{path} is missing.")
    record, settings = read_evaluation(path, run), inputs.protocol["evaluation"]
    if any(settings.get(key) != value for key, value in record.settings.items() if key in settings):
        raise UserError(f"{path} was played with {record.settings}, and not with {settings}.")
    if record.run is None and not _follows_from_episodes(record, run):
        raise UserError(f"{path} was edited: it departs from its episodes.")
    return record


def _follows_from_episodes(record: EvaluationRecord, run: ScoredRun) -> bool:
    for entry in record.evaluations:
        for name, metric in run.arm.metrics.items() if entry.episodes else ():
            values = (metric.scored(episode.metrics.get(name)) for episode in entry.episodes)
            known = [value for value in values if value is not None]
            if any(differences(entry.scores.get(name), fmean(known) if known else None)):
                return False
    return True


def _check_scored_files(evaluated: Evaluated, paths: StudyPaths, findings: Findings) -> None:
    files = {
        paths.run(run.name).folder / name: digest
        for run, record in evaluated
        for name, digest in record.files.items()
    }
    absent = [path for path in files if not path.is_file()]
    if present := len(files) - len(absent):
        with findings.check(f"The {counted(present, 'file')} of policies and logs are as scored."):
            findings.faults += [
                f"{path} is not the file that was evaluated."
                for path, digest in files.items()
                if path.is_file() and not _has_hash(path, digest)
            ]
    if absent:
        findings.limits.append(
            "These policies or logs are absent, so their hashes were not checked: "
            f"{listing(list(map(str, absent)), 3)}."
        )


def _has_hash(path: Path, digest: str) -> bool:
    """Also with other line endings, which git may give a log or a policy's settings."""
    if file_sha256(path) == digest:
        return True
    with path.open("rb") as file:
        if b"\0" in file.read(8000):  # This is how git tells a binary file.
            return False
    text = path.read_bytes().replace(b"\r\n", b"\n")
    return digest in (sha256(form).hexdigest() for form in (text, text.replace(b"\n", b"\r\n")))


def check_tuning(inputs: SummaryInputs, paths: StudyPaths, arm: str) -> None:
    search, folder = inputs.searches[arm], paths.folder
    trials = [combined([TrialRecord.read(folder / n) for n in names]) for names in search.trials]
    winner = BestTrial.read(folder / search.winner)
    if winner != best_of(trials, search.lower_is_better):
        raise UserError(f"{folder / search.winner} is not the best of its trials.")
    for run in inputs.scored_runs():
        tuned = paths.run(run.name).tuned
        if run.arm.name == arm and TunedRecord.read(tuned).values != winner.values:
            raise UserError(f"{tuned} holds other values than the best trial of {arm}.")
