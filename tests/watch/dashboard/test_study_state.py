"""What the dashboard makes of a study's folder, and how its command refuses bad input."""

import os
import shutil
import socket
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import rltrials
from rltrials import errors
from rltrials.api.figures.palette import COLOURS
from rltrials.cli import app
from rltrials.cli.watch import _place
from rltrials.errors import UserError
from rltrials.jobs.attempt import AttemptRecorder
from rltrials.storage.curves import CurveWriter
from rltrials.storage.locks import exclusive, lock
from rltrials.storage.paths import RunKey
from rltrials.storage.runs import LiveState, write_live_state
from rltrials.study.registration import binding_registration, register
from rltrials.study.study import Study
from rltrials.watch.dashboard import markup
from rltrials.watch.dashboard.finding import find_studies
from rltrials.watch.dashboard.recorded import columns, first_steps
from rltrials.watch.dashboard.study_state import read_state

GAME = {"kind": "gameboy", "game": "lantern"}


def start(lab, **config):
    study = Study(lab.plan_file, lab.grid(**config), None)
    study.freeze()
    return study


def record(run, **row):
    run.folder.mkdir(parents=True, exist_ok=True)
    with closing(CurveWriter(run.curve, 0)) as curve:
        curve.append({"step": 32, **row})
    return run


def test_studies_are_found_from_any_of_four_places(lab):
    results = lab.results.parent
    assert find_studies(results) == {}
    start(lab)
    os.utime(lab.results / ".plans", (1, 1))
    start(lab, study="a_later_one")
    (results / "notes").mkdir()
    assert list(find_studies(results)) == ["a_later_one", "tiny"]
    assert find_studies(lab.folder) == find_studies(results)
    assert find_studies(lab.results) == {"tiny": lab.results}
    assert find_studies(_place([lab.plan_file], [f"results={results}"])) == {"tiny": lab.results}


def test_a_folder_that_may_not_be_read_hides_no_study(lab):
    start(lab)
    (closed := lab.results.with_name("lost+found")).mkdir(mode=0)
    assert list(find_studies(lab.results.parent)) == ["tiny"]
    closed.rmdir()


def test_a_plan_that_runs_later_takes_over_and_colours_follow_its_order(lab):
    os.utime(start(lab).freeze(), (1, 1))
    assert len(read_state(lab.results).runs) == 4
    start(lab, seeds=[1, 2, 3])
    record(lab.run_paths("fast"), loss=1)
    state = read_state(lab.results)
    assert len(state.runs) == 6
    assert [state.styles[arm].colour for arm in ("slow", "fast")] == list(COLOURS[:2])


def test_a_renamed_copy_shows_its_own_runs(lab):
    start(lab)
    record(lab.run_paths(), loss=1)
    assert list(columns(read_state(lab.results.rename(lab.folder / "copy")))) == ["loss"]


def test_columns_are_named_and_sorted_by_what_the_plan_declares(lab):
    arms = {"slow": {}, "fast": {"environment": {"rewards": {"tile": 9}}}}
    lab.write(environment=GAME, arms=arms, metric="progress")
    start(lab)
    names = ["loss", "reward_sd", "solver_reward", "reward_tile", "return", "progress"]
    record(lab.run_paths(), **dict.fromkeys([*names, "steps_to_badge"], 1))
    found = columns(read_state(lab.results))
    assert list(found)[:2] == ["progress", "return"]
    assert (found["progress"].label, found["progress"].note) == ("Quest progress", "")
    assert "its own environment" in found["return"].note
    assert "Only episodes that got there" in found["steps_to_badge"].note
    assert {name for name in found if found[name].term} == {"reward_tile", "solver_reward"}


def test_a_plan_whose_game_has_gone_is_shown_whole(lab):
    spec = lab.folder / "lantern.yaml"
    shutil.copy(
        Path(rltrials.__file__).parents[1] / "rltrials_studies/gameboy/games/lantern.yaml", spec
    )
    lab.write(environment=GAME | {"game": str(spec)})
    start(lab)
    record(lab.run_paths(), loss=1)
    spec.unlink()
    state = read_state(lab.results)
    assert state.frames()["slow"][1]["loss"].tolist() == [1]
    assert not state.problems and "waiting" in state.summary


def test_runs_of_other_settings_are_not_passed_off_as_the_plan_s(lab):
    record(lab.run_paths(), loss=1)
    start(lab, budget=256)
    state = read_state(lab.results)
    assert columns(state) == {}
    assert "other settings" in state.problems[0]


def test_a_plan_that_has_not_run_as_it_is_gives_way_to_the_one_that_has(lab, play_out):
    lab.write_dial({"a": {}})
    play_out(start(lab))
    lab.edit(learner={"mean": 3})
    state = read_state(_place([lab.plan_file], [f"results={lab.results.parent}"]))
    assert state.summary == "100% trained. Runs: 2 done."


def test_an_edited_study_with_stages_keeps_its_curves(lab, play_out):
    lab.write_two_stages()
    play_out(start(lab))
    with (lab.folder / "dial.py").open("a") as source:
        source.write("EDITED = True\n")
    state = read_state(lab.results)
    assert [len(seeds) for seeds in state.frames().values()] == [4, 4]
    assert state.summary.startswith("Every hypothesis was closed by look 2 of 2.")


@pytest.mark.parametrize("damage", [b"", b"{", b"\xff\n", b'{"format": 1, "step": "x"}\n'])
@pytest.mark.parametrize("name", ["live.json", "screen.png", "train-1.json", ".plans/*.json"])
def test_a_damaged_file_costs_only_its_own_part(lab, name, damage):
    start(lab)
    run = record(lab.run_paths(), loss=1)
    write_live_state(run, 32, LiveState({"money": 1}, set(), np.zeros((4, 4, 3), np.uint8)))
    with AttemptRecorder(run, "train", RunKey("slow", 1)).running():
        pass
    assert read_state(lab.results).problems == []
    for path in lab.results.rglob(name):
        path.write_bytes(damage)
    state = read_state(lab.results)
    (problem,) = state.problems
    assert "cannot be read" in problem
    assert list(columns(state)) == ["loss"]
    assert not (state.failures or state.warnings.get(run.name) or "failed" in state.summary)


def test_status_follows_a_run_and_looking_changes_no_file(lab):
    lab.write_one_run()
    (name,) = (study := start(lab)).grid.runs
    assert "no workflow is running" in read_state(lab.results).caveats[0]
    workflow = lock(study.paths.controller_lock)
    with workflow, pytest.raises(UserError), exclusive(lab.run_paths(), "train"):
        job = AttemptRecorder(lab.run_paths(), "train", RunKey("slow", 1))
        progress = {"first_step": 0, "steps": 32, "steps_per_second": 2.0, "warnings": ["Flat."]}
        job.attempt = job.attempt.model_copy(update=progress)
        with job.running():
            running = read_state(lab.results).summary
            raise UserError("It broke.")
    assert running == "25% trained. Runs: 1 running. About 48 s left, plus evaluation."
    before = lab.ages()
    state = read_state(lab.results)
    (failure,) = state.failures
    assert (failure.headline.split()[0], failure.detail, failure.log) == (
        name,
        "It broke.",
        job.log,
    )
    assert state.warnings == {name: ["Flat."]}
    assert lab.ages() == before


def test_an_input_that_failed_is_shown_until_it_is_made(lab):
    lab.write(environment=GAME)
    study = start(lab)
    (preparation,) = map(study.paths.preparation, study.grid.recipes())
    with pytest.raises(UserError), AttemptRecorder(preparation, "prepare").running():
        raise UserError("No ROM.")
    assert read_state(lab.results).failures[0].detail == "No ROM."
    with AttemptRecorder(preparation, "prepare").running():
        pass
    assert read_state(lab.results).failures == []


def test_the_report_is_named_only_if_it_is_of_this_protocol(lab, monkeypatch, write_stats):
    monkeypatch.chdir(lab.folder)
    register(lab.plan_file, lab.grid())
    study = Study(lab.plan_file, lab.grid(), binding_registration(lab.plan_file, lab.grid()))
    study.freeze()
    (report := lab.results / "report.html").touch()
    assert read_state(lab.results).report is None
    write_stats(study)
    assert read_state(lab.results).report == report
    assert read_state(_place([lab.plan_file], None)).report.samefile(report)
    os.utime(study.frozen_file, (1, 1))
    start(lab, metric="length")
    assert read_state(lab.results).report is None


def test_first_steps_are_counted_by_arm(lab):
    start(lab)
    for arm, seed, step, names in [
        ("slow", 1, 64, "ab"),
        ("slow", 2, 32, "b"),
        ("fast", 1, 9, "b"),
    ]:
        write_live_state(lab.run_paths(arm, seed), step, LiveState({}, {("map", n) for n in names}))
    assert list(first_steps(read_state(lab.results).runs).items()) == [
        (("map", "b"), {"slow": [64, 32], "fast": [9]}),
        (("map", "a"), {"slow": [64]}),
    ]


def test_a_screen_is_shown_under_its_arm(lab):
    start(lab)
    write_live_state(lab.run_paths("fast", 2), 32, LiveState({"money": 7}, set()))
    state = read_state(lab.results)
    cards = markup.render("screens", state.runs, ["money"], state.styles)
    assert "fast</b>, seed 2 <small>step 32" in cards and "<td>money</td><td>7</td>" in cards


def refusal(*arguments):
    error = CliRunner().invoke(app, ["watch", *map(str, arguments)]).exception
    assert isinstance(error, UserError), error
    return str(error)


def test_the_command_says_what_is_wrong(lab, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is taken" in refusal(lab.plan_file, "--port", port)
        # The port stays taken, so that a check that lets one of these through starts no server.
        assert "does not exist" in refusal(lab.folder / "typo", "--port", port)
        assert "one folder by itself" in refusal(lab.folder, lab.plan_file, "--port", port)
        assert "--host is empty" in refusal("--host", "", "--port", port)
        assert "is not valid" in refusal(lab.plan_file, "--config", "budget=x", "--port", port)
        monkeypatch.setattr(errors.importlib.util, "find_spec", lambda name: None)
        assert "rltrials[streamlit]" in refusal("--port", port)
