"""Studies that have ended, failed or been edited, as `rltrials watch .` shows them in Chromium."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

GAME = {"kind": "gameboy", "game": "lantern", "observation": "symbolic", "max_steps": 64}


@pytest.fixture(scope="module")
def address(new_lab, play_out, watching):
    lab = new_lab()
    # Each run ends just as an episode does.
    lab.write(study="game", environment=GAME, metric="progress", budget=64, baselines=[])
    lab.edit(snapshots=1, evaluation={"episodes": 1}, environment={"start": "post_companion"})
    lab.study().freeze()
    play_out(lab.study())

    lab.write_dial({"a": {"crashes": [1]}}, study="failed", seeds=[1])
    lab.run("results/failed/scores.csv", succeeds=False)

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


def test_a_failure_shows_the_end_of_its_log(page, address):
    page.goto(f"{address}?study=failed")
    log = page.locator(".rl-error pre")
    expect(log).to_be_visible()
    expect(log).to_contain_text('raise KeyError("the dial came off")')
    expect(page.locator(".rl-error code")).to_have_text("rltrials fail")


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
