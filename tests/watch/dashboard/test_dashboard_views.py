"""Studies that have ended, failed or been edited, as `rltrials watch .` shows them in Chromium."""

import errno
import os
import re
import signal
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from rltrials.errors import UserError
from rltrials.jobs.attempt import AttemptRecorder, save_attempt
from rltrials.jobs.train import train
from rltrials.storage import records
from rltrials.storage.attempts import read_attempts
from rltrials.storage.curves import CurveWriter
from rltrials.storage.locks import lock
from rltrials.storage.runs import LiveState, write_live_state
from rltrials.study.registration import amend, register

pytestmark = pytest.mark.slow

GAME = {"kind": "gameboy", "game": "lantern", "observation": "symbolic", "max_steps": 64}


@pytest.fixture(scope="module")
def lab(new_lab):
    """One folder, and one server, for all the studies here."""
    yield (lab := new_lab())
    lab.kill()


@pytest.fixture(scope="module")
def address(lab, play_out, watching):
    # Each run ends just as an episode does.
    lab.write(study="game", environment=GAME, metric="progress", budget=64, baselines=[])
    lab.edit(snapshots=1, evaluation={"episodes": 1}, environment={"start": "post_companion"})
    lab.study().freeze()
    play_out(lab.study())

    lab.write_dial({"a": {}, "b": {"mean": 1}}, study="edited")
    lab.study().freeze()
    play_out(lab.study())
    with (lab.folder / "dial.py").open("a") as source:
        source.write("EDITED = True\n")

    with watching(lab.folder, ".", refresh=3600) as process:
        yield re.search(r"http\S+", process.stdout.readline())[0]


def view(page, name):
    page.get_by_role("radio", name=name).click()
    return page.locator(f".st-key-{name.replace(' ', '-')}")


def pick(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option, exact=True).click()
    page.keyboard.press("Escape")


def refresh(page):
    """This server reads the study only when a control is used."""
    other = "Curves" if page.locator(".st-key-Runs").count() else "Runs"
    expect(view(page, other)).to_be_visible()


def test_failed_jobs_are_started_again_stall_and_are_killed(lab, page, address):
    seeds = list(range(1, 8))
    lab.write_dial({"a": {"crashes": seeds}}, study="failed", seeds=seeds)
    lab.edit(alerts={"stall_seconds": 1}, resources={"train": {"mem_mb": 200}})
    (study := lab.study()).freeze()
    runs = list(study.grid.runs.values())
    for run in runs:
        with pytest.raises(UserError):
            train(study, run.name, 1, 0)
    page.goto(f"{address}?study=failed")
    failures, main = page.locator(".st-key-failures"), page.get_by_test_id("stMain")
    expect(main).to_contain_text("Runs: 7 failed.")
    pick(page, "Job", f"{runs[-1].name} (train, attempt 1) failed.")
    expect(failures).to_contain_text(f"Log: {runs[-1].paths.folder}/attempts/train-1.log")
    expect(failures.locator("pre")).to_contain_text('raise KeyError("the dial came off")')
    expect(failures.locator("code")).to_have_text("rltrials fail")

    def stalled():
        return [attempt for attempt in read_attempts(study.paths) if attempt.stalled_seconds]

    for seed in seeds:
        (lab.folder / f"hold-{seed}").touch()
    lab.start("results/failed/scores.csv", "--cores", "2")
    lab.wait_for(lambda: len(stalled()) == 2)
    second = max(stalled(), key=lambda attempt: attempt.seed)
    refresh(page)
    expect(main).to_contain_text("Runs: 2 stalled, 5 waiting.")
    expect(main).not_to_contain_text(re.compile(r"attempt 1|no workflow"))

    pick(page, "Job", f"{second.run} (train, attempt 2) has stalled.")
    expect(failures).to_contain_text(advice := f"kill -9 {second.process}")
    with (study.paths.folder / second.log).open("a") as log:
        log.write("Thread 0x1 (most recent call first):\nStill here.\n")
    refresh(page)
    expect(failures.locator("pre")).to_contain_text("Still here.")
    expect(failures.get_by_text(advice)).to_be_visible()

    os.kill(second.process, signal.SIGKILL)
    lab.wait_for(lambda: any(attempt.signal for attempt in read_attempts(study.paths)))
    lab.kill()
    refresh(page)
    pick(page, "Job", f"{second.run} (train, attempt 2) failed.")
    expect(failures).to_contain_text("SIGKILL while it was stalled")
    expect(failures).not_to_contain_text(re.compile("memory|mem_mb"))
    expect(page.locator(".rl-warning")).to_contain_text("no workflow is running. rltrials run PLAN")
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("main => main.scrollWidth <= 390", arg=main.element_handle())


def test_between_short_jobs_the_time_left_counts_the_pauses(lab, page, address, monkeypatch):
    lab.write_dial({"a": {}}, study="short", seeds=list(range(63)), snapshots=1)
    (study := lab.study()).freeze()
    first, second, full, *_ = study.grid.runs.values()
    job = AttemptRecorder(full.paths, "train", full.key)

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError), job.running():
        patch.setattr(records, "write_text", no_room)
        job.save()
    # A job of 2 s has ended each 14 s. The clock has yet to get there, so they stay recent.
    for number, run in enumerate((first, second)):
        attempt = AttemptRecorder(run.paths, "train", run.key).attempt
        attempt.status, attempt.steps, attempt.steps_per_second = "done", 2, 1
        attempt.wall_seconds, attempt.heartbeat = 2, time.time() + 3600 + 14 * number
        save_attempt(attempt, run.paths)

    page.goto(f"{address}?study=short")
    main = page.get_by_test_id("stMain")
    expect(page.locator(".st-key-failures")).to_contain_text("failed. The disk is full.")
    with lock(study.paths.controller_lock):
        refresh(page)
        expect(main).to_contain_text("Runs: 63 waiting. About 8 min left")
        expect(main).not_to_contain_text(re.compile("is running|disk is full"))


def test_a_view_and_its_download_say_what_they_are_of(lab, page, address):
    suite = {name: {"environment": {"max_episode_steps": n}} for name, n in (("S", 1), ("L", 2))}
    lab.write_dial({"a": {}, "b": {}, "c": {"mean": 1}}, study="suite", seeds=[1, 2, 3])
    lab.edit(suite=suite, arms={"b": {"environment": {"options": {"gain": 2}}}})
    register(lab.plan_file, lab.grid())
    (study := lab.study()).freeze()
    for run in study.grid.runs.values():
        if run.seed < 3 and run.arm.name != "c":
            run.paths.folder.mkdir(parents=True)
            with closing(CurveWriter(run.paths.curve, 0)) as curve:
                for step in (1, 2):
                    curve.append({"step": step, "return": step * run.seed})
            reached = {("room", "attic")} if (run.arm.name, run.seed) == ("a", 1) else set()
            write_live_state(run.paths, 2, LiveState({}, reached))
    page.goto(f"{address}?study=suite&suite.task=L&view=Reached")
    expect(page.get_by_role("row", name="attic").get_by_role("cell")).to_have_text(
        ["attic", "room", "1 of 2 first by step 2", "0 of 2", "\N{EN DASH}"]
    )

    lab.edit(seeds=[1, 2, 3, 4])
    amend(lab.plan_file, lab.grid(), "One <b>more</b> seed")
    refresh(page)
    expect(page.locator(".rl-warning")).to_contain_text("amended since this ran: “One <b>more</b>")

    lab.study(exploratory=True).freeze()
    refresh(page)
    expect(page.get_by_role("heading", name="suite (exploratory run)")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download SVG").click()
    assert download.value.suggested_filename == "suite-exploratory-L-return.svg"
    figure = download.value.path().read_text()
    assert "Exploratory run. Task: L." in figure and "these differ" in figure


def test_after_an_edit_of_its_source_a_finished_study_is_shown_as_it_ran(page, address):
    page.goto(f"{address}?study=edited")
    expect(page.get_by_text("100% trained. Runs: 4 done.")).to_be_visible()
    expect(page.locator('.mark-line path[stroke="#D55E00"]').first).to_be_attached()


def test_each_finished_run_shows_where_its_last_episode_ended(page, address):
    page.goto(f"{address}?study=game&view=Screens")
    screens = page.get_by_alt_text("The latest screen")
    expect(screens).to_have_count(4)
    first, second, *_ = (screen.get_attribute("src") for screen in screens.all())
    assert first != second
    expect(page.get_by_role("row", name="flags").first).to_contain_text("got_companion")


def test_a_reload_keeps_the_selection(page, address):
    page.goto(address)
    pick(page, "Study", "game")
    expect(page.get_by_role("heading", name="Quest progress")).to_be_visible()
    pick(page, "Curve", "return")
    expect(page.get_by_role("heading", name="Return")).to_be_visible()
    pick(page, "Hide arms", "fast")
    expect(page.locator(".rl-legend")).to_have_text("slow")
    page.get_by_role("slider", name="Smoothing").press("ArrowRight")
    expect(page.get_by_text("smoothed over 6%")).to_be_visible()
    expect(view(page, "Runs").get_by_role("row")).to_have_count(3)

    page.reload()
    expect(page.locator(".st-key-Runs").get_by_role("row")).to_have_count(3)
    curves = view(page, "Curves")
    expect(curves.get_by_role("heading", name="Return")).to_be_visible()
    expect(curves).to_contain_text("smoothed over 6%")
    expect(curves.locator(".rl-legend")).to_have_text("slow")


def test_with_all_arms_hidden_every_view_says_so(page, address):
    page.goto(f"{address}?study=game&game.hidden=slow&game.hidden=fast")
    expect(page.get_by_role("radio")).to_have_count(7)
    for name in page.get_by_role("radio").all_inner_texts():
        expect(view(page, name)).to_contain_text("All arms are hidden")


def test_on_a_phone_a_chart_has_the_whole_width_and_nothing_sticks_out(page, address):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{address}?study=game")
    for name, content in [("Curves", "svg.marks"), ("Screens", ".rl-cards"), ("Runs", ".rl-table")]:
        box = view(page, name).locator(content).first.bounding_box()
        assert 340 < box["width"] <= 390 - box["x"], name
        assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth") <= 390, name
