"""What the ledger shows of a study's runs, and a reader of its verdicts must know."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rltrials.analysis.summary_inputs import SummaryInputs
from rltrials.errors import abridged
from rltrials.provenance.renaming import taken_name, tuning_of
from rltrials.storage.aliases import KeptEdit
from rltrials.storage.attempts import UNKNOWN, Attempt
from rltrials.storage.paths import DUPLICATES, RunKey
from rltrials.storage.plans import OtherResults, RegistrationSummary
from rltrials.words import counted, listing, moment, named, number

MAX_NAMED = 20
STANDING_LOOKS = "No look is taken twice, so each verdict rests on the scores that its look saw."


def with_timing(inputs: SummaryInputs, attempts: Sequence[Attempt]) -> RegistrationSummary | None:
    """The registration, checked against when any result really began to exist.

    `register` may not have known the folder that they were in.
    """
    if inputs.registration is None:
        return None
    summary = inputs.registration.model_copy(deep=True)
    starts = [attempt.started_utc for attempt in attempts if attempt.gave_results]
    starts += [other.started_utc for other in inputs.other_results]
    for entry in (summary, *summary.deviations):
        entry.results_existed |= any(start < entry.time_utc for start in starts)
    return summary


def disclosures(inputs: SummaryInputs, attempts: Sequence[Attempt]) -> list[str]:
    """`attempts` are oldest first."""
    by_run: dict[str, list[Attempt]] = {name: [] for name in inputs.runs}
    shorter = {attempt.run: attempt.continues for attempt in attempts if attempt.job == "train"}
    for name in inputs.runs:  # Its first steps were trained there.
        while name := shorter.get(name) or "":
            by_run.setdefault(name, [])
    for attempt in attempts:
        if attempt.job == "train" or attempt.evaluation == inputs.evaluation_key:
            by_run.get(attempt.run, []).append(attempt)
    rounds = {name: _rounds(own) for name, own in by_run.items() if own}
    repeated = [own for own in rounds.values() if len(own) > 1]
    trained = [a for name, own in rounds.items() if name.startswith("runs/") for a in own[-1]]
    # A later replication elsewhere had no say in anything here.
    entries = [inputs.registration, *inputs.registration.deviations] if inputs.registration else []
    latest = max([a.started_utc for a in trained] + [e.time_utc for e in entries], default="")
    return [
        *(elsewhere(other) for other in inputs.other_results if other.started_utc <= latest),
        *map(_kept, inputs.edits),
        *_continued([name for name in inputs.runs if shorter.get(name)]),
        *_imported(inputs),
        *_trained_again(repeated),
        *([STANDING_LOOKS] if repeated and inputs.looks else []),
        *_evaluated_again([own[-1] for own in rounds.values()]),
        *_merged(rounds, attempts, inputs.evaluation_key),
        *_dropped(inputs, attempts),
        *inputs.versions,
        *_unlike(trained),
    ]


def elsewhere(other: OtherResults) -> str:
    return (
        f"Results of this study already existed in {other.folder}, for "
        f"{counted(other.runs, 'run')}. The first began on {moment(other.started_utc)}."
    )


def _kept(edit: KeptEdit) -> str:
    arms, trials = edit.arms, ""
    again = [name for name in arms if edit.evaluated_again and not name.startswith(tuning_of(""))]
    if edit.evaluated_again and again != arms:
        trials = "Finished tuning trials kept their old scores, which choose the winners. "
    arms = list(map(named, again or arms))
    arms = arms if len(arms) <= MAX_NAMED else [*arms[:MAX_NAMED], "others"]
    change = listing(edit.changed)
    if again:
        change += ", and evaluated again"
    return (
        f"The runs of {listing(arms)} were kept across a change of {change}. On "
        f"{moment(edit.time_utc)} it was recorded as changing no "
        f"{'training' if edit.evaluated_again else 'result'}, which rltrials has not checked. "
        f"{trials}The reason given: {edit.why}"
    )


def _continued(runs: Sequence[str]) -> Iterator[str]:
    if runs:
        yield (
            f"Training had finished under a shorter budget for {counted(len(runs), 'run')}, "
            "and went on from there."
        )


def _imported(inputs: SummaryInputs) -> Iterator[str]:
    design = inputs.design
    names = [name for name in design.arms if design.sources.get(name) == "imported"]
    if not inputs.registration:
        return
    if old := [named(name) for name in names if name not in inputs.awaited]:
        yield f"The scores of {listing(old)} were imported, so they preceded their registration."
    if inputs.awaited:
        yield (
            f"The runs of {listing(map(named, inputs.awaited))} were made elsewhere, and their "
            "logs were not at the plan's paths when it was registered. The logs hold exactly the "
            "registered seeds, and the registered rule judged them. This does not prove that no "
            "result had been seen before, that no run was repeated or edited, or which code and "
            "settings made the logs."
        )


def _rounds(attempts: Sequence[Attempt]) -> list[list[Attempt]]:
    """One run's attempts, split wherever training began again after it had finished."""
    rounds: list[list[Attempt]] = [[]]
    for attempt in attempts:
        over = any(earlier.finished or earlier.job == "evaluate" for earlier in rounds[-1])
        if over and attempt.job == "train":
            rounds.append([])
        rounds[-1].append(attempt)
    return rounds


def _trained_again(repeated: Sequence[Sequence[Sequence[Attempt]]]) -> Iterator[str]:
    for rounds in repeated[:MAX_NAMED]:
        facts = [_facts(a) for own in rounds for a in own if a.job == "train"]
        commits = {a.commit for own in rounds for a in own if a.job == "train"}
        names = dict.fromkeys(name for own in facts for name in own)
        changed = [n for n in names if len({own[n] for own in facts if n in own}) > 1]
        if len(commits) > 1:
            changed.append("the git commit")
        yield (
            f"{rounds[0][0].key} was trained again after it had finished, and only the last of "
            f"its {len(rounds)} trainings counts. In turn, it "
            f"{', and then '.join(map(_outcome, rounds))}. "
            + (
                f"The trainings differed in {listing(changed)}."
                if changed
                else "The ledger shows no difference between the trainings."
            )
        )
    if rest := repeated[MAX_NAMED:]:
        yield f"These were trained again as well: {listing(own[0][0].key for own in rest)}."


def _evaluated_again(runs: Sequence[Sequence[Attempt]]) -> Iterator[str]:
    for attempts in runs:
        outcomes = [_outcome([attempt]) for attempt in attempts if attempt.scores]
        if len(set(outcomes)) > 1:
            yield (
                f"{attempts[0].key} was evaluated again, and only the last evaluation counts. In "
                f"turn, it {', and then '.join(outcomes)}."
            )


def _merged(
    rounds: Mapping[str, Sequence[Sequence[Attempt]]], attempts: Sequence[Attempt], evaluation: str
) -> Iterator[str]:
    duplicates = defaultdict(list)
    for attempt in attempts:
        is_result = attempt.job == "train" or attempt.evaluation == evaluation
        if is_result and attempt.run.startswith(DUPLICATES):
            duplicates[attempt.run.removeprefix(DUPLICATES)].append(attempt)
    differing = [
        f"{counts[0].key} {_outcome(counts)}, and elsewhere it {other}"
        for name, own in duplicates.items()
        for counts in rounds.get(name, [])[-1:]
        for other in _outcomes(own)
        if other != _outcome(counts)
    ]
    if differing:
        yield (
            "Folders were merged that each had some of the same runs. In the one that counts, "
            f"{abridged(differing, MAX_NAMED)}."
        )


def _outcomes(attempts: Sequence[Attempt]) -> list[str]:
    """Several machines may have made them at one time, so that their order tells nothing."""
    ends = [it for it in attempts if it.scores or it.status == "diverged"]
    scored = sum(it.job == "evaluate" for it in ends)
    trained = sum(it.job == "train" and it.status == "done" for it in attempts)
    unscored = ["finished, but was not scored"] * (trained > scored)
    told = [*(_outcome([it]) for it in ends), *unscored]
    return list(dict.fromkeys(told)) or [_outcome(attempts)]


def _dropped(inputs: SummaryInputs, attempts: Sequence[Attempt]) -> Iterator[str]:
    """What had become of the runs that an amendment took out."""
    protocol, registration = inputs.protocol, inputs.registration
    dropped: dict[tuple[str, object], None] = {}
    changes = [c for d in registration.deviations for c in d.differences] if registration else []
    for change in changes:
        section, _, name = change.setting.partition(".")
        if change.setting == "seeds":
            dropped |= {("seed", s): None for s in change.before if s not in protocol["seeds"]}
        elif section in ("arms", "suite") and change.after is None:
            gone = isinstance(change.before, dict) and name not in protocol.get(section, {})
            dropped |= {("arm" if section == "arms" else "task", name): None} if gone else {}
    # Its name is still in the plan, but is now another's.
    amended = [f"{change.setting}." for change in changes if change.before is not None]
    for role, section in (("arm", "arms"), ("task", "suite")):
        for name in dict.fromkeys(getattr(attempt, role) for attempt in attempts):
            if (taken := taken_name(name)) and any(
                f".{section}.{taken}." in f".{it}" for it in amended
            ):
                dropped[role, name] = None
    for role, value in dropped:
        runs: dict[RunKey, list[Attempt]] = defaultdict(list)
        for attempt in attempts:
            is_own = attempt.run.startswith("runs/") and attempt.job in ("train", "evaluate")
            if is_own and getattr(attempt, role) == value:
                runs[attempt.key].append(attempt)
        # Errors come first, so that a long list never hides one.
        last = {key: _rounds(own)[-1] for key, own in runs.items()}
        ordered = sorted(last, key=lambda key: _failure(last[key]) is None)
        if outcomes := [f"{key} {_outcome(last[key])}" for key in ordered]:
            yield (
                f"An amendment dropped the {role} {value} after it had been run: "
                f"{abridged(outcomes, MAX_NAMED)}."
            )


def _failure(attempts: Sequence[Attempt]) -> str | None:
    """Each job's last attempt counts, as the snapshots before a failure are still evaluated."""
    for last in {attempt.job: attempt for attempt in attempts}.values():
        if last.error:
            return f"{last.status} ({' '.join(last.error.split())})"
    return None


def _outcome(attempts: Sequence[Attempt]) -> str:
    if failure := _failure(attempts):
        return failure
    if scores := next((attempt.scores for attempt in reversed(attempts) if attempt.scores), None):
        return "scored " + listing(
            f"{number(score, 6)} on {name}" for name, score in scores.items()
        )
    return "finished" if attempts[-1].finished else "did not finish"


def _unlike(attempts: Sequence[Attempt]) -> Iterator[str]:
    """Training and evaluation are held apart, since they may well have machines of their own."""
    told = set()
    for job, verb in (("train", "trained"), ("evaluate", "evaluated")):
        arms: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
        for attempt in attempts:
            if attempt.job == job and (attempt.finished or attempt.steps):
                for name, value in _facts(attempt).items():
                    arms[name][value][named(attempt.arm)] = None
        for name, values in arms.items():
            if len(values) > 1 and name not in told:
                told.add(name)
                parts = (f"{value} for {listing(own)}" for value, own in values.items())
                yield (
                    f"The runs were not all {verb} alike. "
                    f"They differed in {name}: {'; '.join(parts)}."
                )


def _facts(attempt: Attempt) -> Mapping[str, str]:
    """What can change a result and is in no hash, by its name in a sentence."""
    processor, _, gpu = attempt.hardware.partition(" x ")[2].partition(" + ")
    facts = {
        "the processor": processor,
        "the GPU": gpu,
        "the instruction set": attempt.instruction_set,
        **{f"the version of {n}": v for n, v in attempt.packages.items() if n != "snakemake"},
        **{f"the content of {name}": hash for name, hash in attempt.files_read.items()},
    }
    return {name: value for name, value in facts.items() if value and value != UNKNOWN}
