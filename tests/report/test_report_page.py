"""The reports of a game and of a text task, made by the real jobs and opened in Chromium."""

import csv
import shutil
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from runpy import run_path

import pytest
from PIL import Image

from rltrials.errors import UserError
from rltrials.jobs import summaries
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.jobs.replay import replay
from rltrials.report.figures.catalog import study_figures
from rltrials.storage.attempts import read_attempts
from rltrials.storage.plans import RegistrationSummary
from rltrials.storage.runs import EvaluationRecord, ReplayRecord
from rltrials.storage.stats import Stats
from rltrials.study.study import Study

PARROT = Path(__file__).with_name("parrot_study.py")
ODD, TASK, METRIC, TURNS = map(run_path(str(PARROT)).get, ("ODD", "TASK", "METRIC", "TURNS"))
COMMAND = ("rltrials", "run", "my plan.yaml", "--config", "question=<b>")


def replay_file(grid, run):
    return run.paths.replay(grid.evaluation_key)


def finish(lab, to_report, **plan):
    lab.write(hypotheses=[], question=ODD, snapshots=1, **plan)
    return to_report(Study(lab.plan_file, lab.grid(), None, COMMAND))


@pytest.fixture(scope="module")
def text(new_lab, to_report):
    lab = new_lab()
    shutil.copy(PARROT, lab.folder)
    return finish(
        lab,
        to_report,
        environment={"kind": "parrot_study:Cage"},
        learner={"kind": "parrot_study:Parrot"},
        arms={"_polly": {}},
        baselines=[],
        seeds=[7, 3],
        budget=1,
    )


@contextmanager
def opened(study, browse):
    with browse(study.summaries.report) as page:
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("script, b, i, img:not([src^='data:'])").count() == 0
        assert page.locator("figure[id]").count() == len(study_figures(study.grid))
        assert page.text_content("h1") == ODD
        assert (
            page.text_content("#command") == "rltrials run 'my plan.yaml' --config 'question=<b>'"
        )
        for link in page.locator("nav a").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        yield page


@pytest.mark.slow
def test_a_games_report_shows_the_episode_that_was_evaluated(lab, needs, browse, to_report):
    study = finish(
        lab,
        to_report,
        environment={"kind": "gameboy", "max_steps": 40, "observation": "symbolic"},
        arms={"walker": {}},
        seeds=[2, 1],
        budget=32,
        evaluation={"episodes": 2, "actions": "sampled"},
    )
    runs = study.grid.replayed()
    assert [(run.arm.name, run.seed) for run in runs] == [("walker", 1), ("random", 1)]
    for run in runs:
        (entry,) = EvaluationRecord.read(study.grid.evaluation_file(run)).evaluations
        played = ReplayRecord.read(replay_file(study.grid, run)).final
        assert played.metrics == entry.episodes[0].metrics
        with Image.open(study.summaries.folder / f"clips/{run.arm.name}.gif") as clip:
            assert (clip.width, clip.n_frames) == (160, 41)
    with opened(study, browse) as page:
        assert page.locator(".clips img").count() == 2
        assert page.locator("#visited_tiles, #flag_checklist, #milestone_race").count() == 3
        assert "another way" not in page.inner_text(".clips")
        assert page.locator("#seeds td").count() == 2 * 2

    needs(shutil.which("pdffonts"), "pdffonts")
    for figure in study.summaries.figures.glob("*.pdf"):
        fonts = subprocess.check_output(["pdffonts", figure], text=True).splitlines()[2:]
        assert fonts and all("TrueType" in font and font.split()[-5] == "yes" for font in fonts)


@pytest.mark.slow
def test_transcripts_stand_side_by_side_as_text(text, browse):
    with opened(text, browse) as page:
        answers = page.locator(".answer").all_text_contents()
        assert answers == [f"raw {ODD}", f"trained 3 {ODD}"] * 40
        prompts = page.locator(".prompt").all_text_contents()
        assert prompts[:2] == [f"Be {ODD}", f"Ask {ODD}"]
        assert "[2,000 characters left out]" in prompts[2]
        assert page.locator(".invalid").count() == 40
        assert f"cut from {TURNS}" in page.inner_text("main")
        assert f"{ODD} <i>" in page.inner_text("#costs")


@pytest.mark.slow
def test_a_replay_is_an_attempt_and_is_played_once(text):
    (run,) = text.grid.replayed()
    replay(text, run.name, 1, 0)
    (attempt,) = (a for a in read_attempts(text.paths) if a.job == "replay")
    assert (attempt.status, attempt.evaluation_steps) == ("done", 2 * TURNS)
    assert ReplayRecord.read(replay_file(text.grid, run)).seed == 3


@pytest.mark.slow
def test_a_replay_that_departs_from_the_evaluation_says_so(text):
    path = replay_file(text.grid, text.grid.replayed()[0])
    content = ReplayRecord.read(path)
    content.final.metrics["return"] = 44.0
    content.write(path)
    summaries.report(text)
    assert f"44, against {TURNS} there" in text.summaries.report.read_text()


@pytest.fixture
def copy(text, tmp_path):
    """Of the text study, to spoil."""
    shutil.copytree(text.paths.folder, tmp_path / "tiny")
    return Study.thaw(text.freeze(), tmp_path / "tiny")


@pytest.mark.slow
def test_a_failed_replay_costs_only_itself_and_can_be_tried_again(copy):
    (run,) = copy.grid.replayed()
    output = replay_file(copy.grid, run)
    output.unlink()
    away = (output.parent / "snapshots").rename(output.parent / "away")
    replay(copy, run.name, 1, 0)
    summaries.report(copy)
    page = copy.summaries.report.read_text()
    assert "There is no replay" in page and "snapshots/1, is missing" in page
    assert f"{run.name}/{output.name}" in page and "retrain" not in page
    assert read_attempts(copy.paths)[-1].status == "failed"
    away.rename(output.parent / "snapshots")
    replay(copy, run.name, 1, 0)
    assert ReplayRecord.read(output).error is None


@pytest.mark.slow
def test_the_page_holds_no_secret_and_no_folder(copy):
    run = next(iter(copy.grid.runs.values()))
    with suppress(UserError), AttemptRecorder(run.paths, "train", run.key).running() as attempt:
        attempt.inputs = {"model": "/home/ada/model"}
        raise ValueError("s3cret does not open /home/ada/seeds.csv")
    stats = Stats.read(copy.summaries.stats)
    change = {"setting": "arms._polly.environment.api_key", "before": "s3cret", "after": "s3cret2"}
    entry = {
        "time_utc": "2026",
        "results_existed": False,
        "hash": "0",
        "commit": None,
        "dirty": None,
    }
    deviation = entry | {"why": "See /home/ada/notes.txt", "differences": [change]}
    stats.registered = RegistrationSummary(**entry, study="", question="", deviations=[deviation])
    stats.write(copy.summaries.stats)
    summaries.report(replace(copy, command=(*COMMAND, 'environment={"api_key": "s3cret"}')))
    page = copy.summaries.report.read_text()
    assert "s3cret" not in page and "/home/ada" not in page
    assert "(withheld) does not open seeds.csv" in page and "See notes.txt" in page


@pytest.mark.parametrize("name", ["scores.csv", "episodes.csv"])
@pytest.mark.slow
def test_names_are_no_formulas_and_numbers_stay_numbers(text, name):
    with (text.summaries.folder / name).open() as file:
        row = next(csv.DictReader(file))
    assert (row["arm"], row["task"], row[METRIC]) == ("_polly", f"'{TASK}", "-1.5")
    assert Stats.read(text.summaries.stats).tasks == [TASK]


@pytest.mark.slow
def test_the_page_says_once_why_there_is_no_clip(lab, to_report):
    shutil.copy(Path(__file__).parents[2] / "examples/gymnasium/docking.py", lab.folder)
    environment = {"kind": "gymnasium", "id": "docking:Docking", "max_episode_steps": 5}
    study = finish(lab, to_report, environment=environment, arms={"a": {}}, seeds=[1], budget=32)
    page = study.summaries.report.read_text()
    assert page.count("There is no clip. docking:Docking draws no pictures") == 1
    assert {attempt.job for attempt in read_attempts(study.paths)} == {"train", "evaluate"}
