"""Run one generated plan, and hold it to the rules that every result obeys."""

import html
import json
import os
import re
import shutil
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import yaml

import rltrials
from rltrials.api.user_code import forget_modules
from rltrials.storage.files import folder_hashes
from rltrials.storage.paths import StudyPaths
from rltrials.study.merging import merge
from rltrials.verify.folder import verify

from . import oracle, truth
from .cases import SECRET
from .results import Results, same
from .running import FOLDER, PLAN, TERMINAL, Refused

OWN = Path(__file__).with_name("own")


def check(case, folder, user):
    """Returns the plan's verdicts, or raises `Refused` if it was rightly refused."""
    folder.mkdir(parents=True)
    files = {file.name: file.read_text() for file in OWN.glob("*.py")} | case.files
    with chdir(folder), mock.patch.dict(os.environ, SERVICE_API_KEY=SECRET):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        try:
            with TERMINAL.open("w") as log, redirect_stdout(log), redirect_stderr(log):
                return _verdicts(case, user)
        except Refused as refusal:
            TERMINAL.write_text(f"{TERMINAL.read_text()}{refusal}")
            assert case.reason(refusal), f"Refused: {refusal}"
            raise
        finally:
            forget_modules()
            _check_own_files(files)
            _check_no_secret()


def _verdicts(case, user):
    if case.has("upgraded_package"):
        return _across_upgrade(case, user)
    results = _study(case, case.plan, user, user.register)
    assert not case.mistakes, "The plan was not refused"
    if case.amended:
        done = _attempts()
        before, results = results, _study(case, case.amended, user, user.amend)
        if case.weakened:
            _check_no_gain(case.weakened, before, results)
        if case.has("one_more_copy"):
            _check_no_change(before, results)
        if case.names:
            _check_only_names_changed(case.names, before, results, _attempts() - done)
    _check_merging(case)
    _check_reading()
    return [comparison["verdict"] for comparison in results.stats["comparisons"]]


def _across_upgrade(case, user):
    packages = Path(f"../environment-{case.seed}/site-packages").resolve()
    (info := packages / "simulator-1.dist-info").mkdir(parents=True)
    (info / "top_level.txt").write_text("world")
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(info.parent)]))
    with (
        mock.patch.dict(os.environ, PYTHONPATH=path),
        mock.patch.object(sys, "path", [*sys.path, str(info.parent)]),
    ):
        before, done = _study(case, case.plan, user, user.register), _attempts()
        info.rename(info.with_name("simulator-2.dist-info"))
        assert user.run(drawn=False)
        user.verify(replay=False)
    after = Results(case.plan, case.imported, True)
    after.check()
    trained = [sum(it.match("t*.json") for it in own) for own in (done, _attempts() - done)]
    assert trained[0] == trained[1], "Not every run was trained again"
    assert "simulator 2" in (FOLDER / "report.html").read_text()
    return [comparison["verdict"] for comparison in before.stats["comparisons"]]


def _study(case, plan, user, record):
    PLAN.write_text(yaml.safe_dump(plan, sort_keys=False))
    begun = _attempts()
    try:
        if case.has("registered"):
            record()
        while not user.run(drawn=case.has("drawn_figures") and not begun):
            assert case.has("crashed_seeds"), f"A job failed:\n{_terminal()[-1500:]}"
            _record_crashes(user)
    except Refused:
        assert _attempts() == begun, "The plan was refused only after a job had begun"
        raise
    results = Results(plan, case.imported, bool(begun))
    status = "amended" if begun or case.has("crashed_seeds") else "registered"
    assert results.stats["registration"] == (status if case.has("registered") else "exploratory")
    results.check()
    _check_report(results)
    user.verify(replay=case.has("replayed"))
    return results


def _terminal():
    sys.stdout.flush()
    return TERMINAL.read_text()


def _attempts():
    return set(FOLDER.glob("attempts/**/*.json"))


def _record_crashes(user):
    ledger = rltrials.load(FOLDER).ledger
    crashed = ledger[ledger.status == "failed"].drop_duplicates("run")
    crashed = [it for it in crashed.itertuples() if not (FOLDER / it.run / "failure.json").exists()]
    assert crashed, f"A job failed:\n{_terminal()[-1500:]}"
    for it in crashed:
        user.fail(it.arm, int(it.seed), it.task if isinstance(it.task, str) and it.task else None)


def _check_no_gain(arm, before, after):
    """Rule: a failure never helps."""

    def claims_of(results):
        for claim, found in results.claims():
            if oracle.favours(found["verdict"], oracle.weights(claim, results.levels).get(arm, 0)):
                yield found["id"] or (found["a"], found["b"]), found["verdict"]

    gained = set(claims_of(after)) - set(claims_of(before))
    assert not gained, f"By one more failure, {arm} gained {gained}"


def _check_no_change(before, after):
    """Rule: a copy is no evidence."""
    for name, arm in before.stats["arms"].items():
        for key in ("n", "iqm", "iqm_ci", "mean", "mean_ci"):
            same(
                after.stats["arms"][name][key] or 0, arm[key] or 0, f"With a copy, {key} of {name}"
            )
    for old, new in zip(before.stats["comparisons"], after.stats["comparisons"], strict=True):
        assert old["verdict"] == new["verdict"], f"A copy changed {old['sentence']}"
        for key in ("p", "p_adjusted", "difference", "difference_ci"):
            same(new[key] or 0, old[key] or 0, f"With a copy, {key} of {old['claim']}")


def _check_only_names_changed(names, before, after, attempts):
    """Rule: names and order do not matter. Another run may be replayed for the report."""
    assert not [file for file in attempts if not file.name.startswith("replay")]
    for name, arm in before.stats["arms"].items():
        for key in ("n", "iqm", "iqm_ci", "mean", "mean_ci"):
            same(
                after.stats["arms"][names.get(name, name)][key] or 0,
                arm[key] or 0,
                f"{key} of {name}",
            )
    for key in ("p", "p_adjusted"):
        old, new = (sorted(it[key] for it in r.stats["comparisons"]) for r in (before, after))
        same(new, old, f"After a renaming, {key}")


def _check_report(results):
    """Rule: the report lists every difference between arms, and not only in the whole protocol."""
    page = re.sub(r"(?s)<pre.*?</pre>|<[^>]*>", "", (FOLDER / "report.html").read_text())
    text = html.unescape(page)
    for task in results.tasks:
        options = [truth.Trained.of(results.plan, arm, task).options for arm in results.levels]
        for name in set().union(*options):
            differs = len({str(own.get(name)) for own in options}) > 1
            assert name in text or not differs, f"The report does not say that {name} differs"
    for comparison in results.stats["comparisons"]:
        sentence = comparison["sentence"]
        if results.plan.get("labels"):  # The names differ, but the numbers must not.
            sentence = "".join(re.findall(r" \([^)]*p [=<][^)]*", sentence)[:1])
        assert sentence in text, f"The report lacks: {sentence}"


def _check_own_files(files):
    """Rule: we change only files that we wrote."""
    lost = [name for name, text in files.items() if not _holds(Path(name), text)]
    assert not lost, f"The user's own {lost} did not survive"


def _holds(file, text):
    return file.exists() and file.read_bytes() == text.encode()


def _check_no_secret():
    """Rule: sending a study reveals no secret."""
    stored = (file for file in Path().rglob("*") if file.is_file() and file != PLAN)
    leaks = [str(file) for file in stored if SECRET.encode() in file.read_bytes()]
    assert not leaks, f"The secret is in {leaks}"


def _check_merging(case):
    """Half of the runs are taken out, as if another machine had made them, and merged back."""
    other, paths = Path(f"../machine-{case.seed}"), StudyPaths(FOLDER)
    if not paths.has_begun():
        return
    whole = folder_hashes(shutil.copytree(FOLDER, other))
    for run in paths.run_folders()[::2]:
        shutil.rmtree(run.folder)
        shutil.rmtree(run.attempts, ignore_errors=True)
    with mock.patch("os.fsync", lambda _: None):
        assert not merge(StudyPaths(other), paths).repeated
    shutil.rmtree(other)
    changed = {name for name, _ in whole.items() ^ folder_hashes(FOLDER).items()}
    assert not [name for name in changed if not name.endswith(".lock")], f"It changed {changed}"


def _check_reading():
    """Rule: reading a study runs none of its author's code."""
    from rltrials.watch.dashboard.study_state import read_state

    forget_modules()
    assert not {"subject", "world"} & sys.modules.keys()
    loaded = rltrials.load(FOLDER)
    assert len(loaded.scores) and len(loaded.ledger)
    stored = json.loads((FOLDER / "stats.json").read_text())
    assert loaded.arms.iqm.to_dict() == {name: arm["iqm"] for name, arm in stored["arms"].items()}
    assert loaded.comparisons.verdict.tolist() == [it["verdict"] for it in stored["comparisons"]]
    assert len(loaded.tasks) and loaded._repr_html_() and "without statistics" not in repr(loaded)
    verify(FOLDER)
    read_state(FOLDER.absolute())
    assert not {"subject", "world"} & sys.modules.keys(), "Reading the study ran its code"
