"""The compute ledger: every attempt, and the totals."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import indent
from typing import Any

from rltrials.migration.releases import without_our_versions
from rltrials.report.problems import Problem
from rltrials.storage.attempts import UNKNOWN, Attempt, read_attempts
from rltrials.storage.escaping import csv_text, escape_markdown, markdown_table
from rltrials.storage.files import write_text
from rltrials.storage.paths import RunKey, StudyPaths

COLUMNS = (
    *("run", "arm", "seed", "attempt", "status", "started_utc", "steps", "wall_seconds"),
    *("cpu_seconds", "gpu_seconds", "peak_memory_mb", "hardware", "commit"),
    *("dirty", "job", "evaluation_steps", "task", "instruction_set", "signal", "batch"),
)
TOTALS = ("Arm", "Attempts", "Unfinished", "Training steps", "Wall h", "CPU h", "GPU h", "Peak MB")


def write_ledger(
    study: StudyPaths, exploratory: bool = False, owners: Mapping[str, RunKey] | None = None
) -> None:
    """Write a study's ledger.csv and ledger.md, unless they are up to date."""
    summaries = study.summaries(exploratory)
    attempts = read_attempts(study, owners)
    texts = {
        summaries.ledger_csv: csv_text(_rows(attempts)),
        summaries.ledger_md: _markdown(study, attempts),
    }
    for path, text in texts.items():
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            write_text(path, text)


def by_arm(attempts: Sequence[Attempt]) -> list[tuple[str, list[Attempt]]]:
    """Those of each arm, those that the arms share, and those of the whole study."""
    arms = sorted({attempt.arm for attempt in attempts}, key=lambda arm: (arm is None, arm))
    groups = [(arm or "(shared)", [a for a in attempts if a.arm == arm]) for arm in arms]
    return [*groups, ("Whole study", list(attempts))]


def totals(attempts: Sequence[Attempt]) -> list[list[str]]:
    """Rows under TOTALS, in the order of `by_arm`."""
    return [
        [
            name,
            str(len(group)),
            str(sum(attempt.status != "done" for attempt in group)),
            f"{sum(attempt.steps for attempt in group):,}",
            *(
                f"{sum(getattr(attempt, f'{clock}_seconds') for attempt in group) / 3600:.3f}"
                for clock in ("wall", "cpu", "gpu")
            ),
            str(max((attempt.peak_memory_mb for attempt in group), default=0)),
        ]
        for name, group in by_arm(attempts)
    ]


def provenance(attempts: Sequence[Attempt], counted: Sequence[Attempt]) -> dict[str, list[str]]:
    """Every commit, machine and input that any attempt used, and the packages of those counted."""

    def distinct(values: Iterable[str]) -> list[str]:
        return sorted(set(values))

    def pairs(facts: Iterable[dict[str, str]]) -> list[str]:
        return distinct(f"{name} {value}" for own in facts for name, value in own.items())

    releases = ({"rltrials": a.packages["rltrials"]} for a in attempts if "rltrials" in a.packages)
    ours = pairs([*releases, *(a.packages for a in counted if not a.script)])
    scripts = distinct(line for a in counted if a.script for line in _script_packages(a))
    packages = {"Packages": ours}
    if scripts:
        packages = {"Packages of the script": scripts, "Packages outside the script": ours}
    code = distinct(f"code/{attempt.code}" for attempt in attempts if attempt.code)
    return {
        "Commits": distinct(
            (attempt.commit or "none") + (" with uncommitted changes" if attempt.dirty else "")
            for attempt in attempts
        ),
        **({"Frozen code": code} if code else {}),
        "Hardware": distinct(attempt.hardware for attempt in attempts),
        "Instruction sets": distinct(a.instruction_set for a in attempts if a.instruction_set),
        "Inputs": pairs(attempt.inputs for attempt in attempts),
        **packages,
    }


def _script_packages(attempt: Attempt) -> list[str]:
    if attempt.installation:
        return [f"{name} {it}" for name, it in attempt.packages.items() if name != "rltrials"]
    if not attempt.steps:  # It may never have begun.
        return []
    return [UNKNOWN if attempt.packages else "not recorded"]


def remarks(attempts: Sequence[Attempt]) -> list[str]:
    """The errors and warnings of all attempts."""
    return [
        f"{attempt.run}, {attempt.job} attempt {attempt.attempt}: {remark}"
        for attempt in attempts
        for remark in [*attempt.warnings, attempt.error]
        if remark
    ]


def _rows(attempts: Sequence[Attempt]) -> list[Sequence[Any]]:
    return [COLUMNS, *([getattr(attempt, key) for key in COLUMNS] for attempt in attempts)]


def _markdown(study: StudyPaths, attempts: Sequence[Attempt]) -> str:
    sections = {"Totals": markdown_table([TOTALS, *totals(attempts)])}
    facts = provenance(attempts, without_our_versions(attempts, study))
    for title, lines in (facts | {"Errors and warnings": remarks(attempts)}).items():
        sections[title] = "\n".join(f"- {escape_markdown(line)}" for line in lines) or "None."
    last = {(attempt.run, attempt.job): attempt for attempt in attempts}.values()
    problems = [Problem.of(a, study) for a in last if a.status == "failed" or a.stalled_seconds]
    if problems:
        sections["Failed and stalled jobs"] = indent("\n\n".join(map(str, problems)), "    ")
    sections["Attempts"] = markdown_table(_rows(attempts))
    body = "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())
    return f"# Compute ledger of {escape_markdown(study.folder.name)}\n{body}"
