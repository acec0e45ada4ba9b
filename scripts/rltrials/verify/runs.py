"""Whether each run's evaluation is its own, and of the files that lie beside it."""

from hashlib import sha256
from pathlib import Path

from rltrials.analysis.evaluations import Evaluated, read_evaluation
from rltrials.analysis.summary_inputs import ScoredRun, SummaryInputs
from rltrials.errors import UserError, abridged
from rltrials.jobs.tune import best_of
from rltrials.storage.files import file_sha256
from rltrials.storage.paths import RunPaths, StudyPaths
from rltrials.storage.runs import BestTrial, EvaluationRecord, TrialRecord, TunedRecord
from rltrials.study.search import combined
from rltrials.verify.findings import Findings
from rltrials.words import counted


def check_evaluations(inputs: SummaryInputs, paths: StudyPaths, findings: Findings) -> Evaluated:
    """Returns those that could be read."""
    evaluated, runs = [], list(inputs.scored_runs())
    with findings.check(f"Each of the {counted(len(runs), 'run')} has its evaluation."):
        for run in runs:
            with findings.check():
                evaluated.append((run, _checked(inputs, paths.run(run.name), run)))
    _check_scored_files(evaluated, paths, findings)
    trained = [record for run, record in evaluated if run.name.startswith("runs/")]
    if unbound := sum(bool(record.evaluations) and not record.files for record in trained):
        findings.limits.append(
            f"No hash of the policy or log that was scored is in {counted(unbound, 'evaluation')}, "
            "so nothing shows that they are of the files beside them."
        )
    recorded = {name.split("/", 1)[1].rpartition("/")[0] for name in inputs.attempts}
    if unknown := [str(run.key) for run in runs if run.name not in recorded]:
        findings.limits.append(
            f"The ledger has no attempt at {abridged(unknown)}, so it cannot show when or how "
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
    return record


def _check_scored_files(evaluated: Evaluated, paths: StudyPaths, findings: Findings) -> None:
    files = {
        paths.run(run.name).folder / name: digest
        for run, record in evaluated
        for name, digest in (record.files | record.answers).items()
    }
    absent = [path for path in files if not path.is_file()]
    if present := len(files) - len(absent):
        with findings.check(
            f"The {counted(present, 'file')} of policies, logs and answers are as scored."
        ):
            findings.faults += [
                f"{path} is not the file that was evaluated."
                for path, digest in files.items()
                if path.is_file() and not _has_hash(path, digest)
            ]
    if absent:
        findings.limits.append(
            "These policies, logs or answers are absent, so their hashes were not checked: "
            f"{abridged(list(map(str, absent)), 3)}."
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
