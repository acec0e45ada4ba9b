"""`rltrials play` on a real X server, and docs/guides/own-game.md followed to a study's scores."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab

from rltrials.api.settings.yaml_reader import read_yaml
from rltrials.errors import UserError
from rltrials.words import number
from rltrials_studies.gameboy.commands import play
from rltrials_studies.gameboy.inspection import describe
from rltrials_studies.gameboy.spec import load_spec, read_rom
from rltrials_studies.gameboy.window import MirroredEnv, Window

EXAMPLE = Path(__file__).parents[3] / "examples/own-game"
RLTRIALS = Path(sys.executable).with_name("rltrials")


@pytest.fixture
def display(needs, monkeypatch):
    needs(shutil.which("Xvfb") and shutil.which("xdotool"), "Xvfb and xdotool")
    # With no window manager, keys go to the window under the pointer, which is in the middle.
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "480x432x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
        yield
        server.terminate()


@contextmanager
def playing(folder, *arguments, succeeds=True):
    """Yields a function that types keys and returns the next line printed."""
    command = ["timeout", "300", RLTRIALS, "play", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:

        def type_keys(*keys):
            subprocess.run(["xdotool", "key", *keys], check=True)
            return process.stdout.readline()

        try:
            assert "Z saves" in process.stdout.readline() + process.stdout.readline()
            yield type_keys
            assert "To go on from where you stopped" in type_keys("Escape")
            assert (process.wait() == 0) == succeeds
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_users_game_is_played_saved_trained_on_and_watched(display, needs, lab):
    needs(shutil.which("sdcc"), "sdcc")
    shutil.copytree(EXAMPLE, lab.folder, dirs_exist_ok=True)
    subprocess.run(["make", "-sB"], cwd=lab.folder, check=True)
    lab.write(**read_yaml(EXAMPLE / "plan.yaml"), hypotheses=[], snapshots=1)
    lab.edit(study="tiny", seeds=[1], budget=256, baselines=[], evaluation={"episodes": 2})

    arguments = ["catch.yaml", "--save", "first_point", "--from", "power-on", "--speed", "4"]
    with playing(lab.folder, *arguments) as type_keys:
        refusal = "Kept states/catch/saves/1.state, which is not first_point: score is 0"
        assert type_keys("z").startswith(refusal)
        # The first ball falls into the basket, once the game has booted and START has begun it.
        assert any(
            "checks pass" in type_keys("Return", "sleep", "0.3", "key", "z") for _ in range(200)
        )
        assert set(np.unique(ImageGrab.grab())) == {0, 255}
    played = lab.folder / "states/catch/first_point.state"
    assert "add --overwrite" in lab.cli("play", *arguments, succeeds=False)
    assert [path.name for path in lab.folder.glob("catch.gb*")] == ["catch.gb"]

    assert "gain_score" in lab.scores()
    checksum = hashlib.sha256(played.read_bytes()).hexdigest()
    assert checksum in (lab.results / "ledger.md").read_text()

    (evaluation,) = lab.results.glob("runs/ppo/*/evaluation-*.json")
    episodes = json.loads(evaluation.read_text())["evaluations"][-1]["episodes"]
    assert all(each["metrics"]["return"] == each["metrics"]["gain_score"] for each in episodes)
    before = lab.ages()
    shown = lab.cli("play", "--policy", evaluation.parent, "--episodes", "2", "--speed", "1000")
    assert shown.splitlines()[-2:] == [
        f"From first_point: return {number(each['metrics']['return'])} in 64 steps."
        for each in episodes
    ]
    assert lab.ages() == before


@pytest.mark.slow
def test_keys_move_and_go_back_and_a_replaced_state_is_kept(display, lantern, write_spec, tmp_path):
    lantern["states"]["moved"] = {"after": "post_intro", "checks": {"x": 4}}
    game, folder = write_spec(lantern), tmp_path / "states/mine"
    folder.mkdir(parents=True)
    (folder / "moved.state").write_bytes(b"old")
    with playing(tmp_path, game, "--save", "moved") as type_keys:
        assert "x is 3, expected 4" in type_keys("z")
        type_keys("Right", "z")
        assert any("checks pass" in type_keys("z") for _ in range(200))
        # B does nothing here, but each press lasts a frame, so the step to x = 5 ends before X.
        assert "checks pass" in type_keys("Right", *["s"] * 12, "x", "z")
    assert describe(load_spec(game), folder / "moved.state")["x"] == 4
    assert b"old" in [path.read_bytes() for path in folder.glob("saves/*")]


def test_the_window_shows_the_very_episode_that_the_policy_plays(make, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = make(start="post_companion", observation="symbolic", frames_per_action=12)
    with closing(Window(read_rom("lantern", None), 1000, 12, 8)) as window:
        mirrored = MirroredEnv(env, window)
        for seed in (0, 1):
            mirrored.reset(seed=seed)
            for action in np.random.default_rng(seed).integers(7, size=15):
                mirrored.step(action)
            assert window.memory[0xC000:0xE000] == env.emulator.memory[0xC000:0xE000]


def test_without_a_display_play_says_so(tmp_path):
    names = ("DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "SDL_VIDEODRIVER")
    if sys.platform != "linux":
        pytest.skip("Only Linux can be without a display.")
    bare = {name: value for name, value in os.environ.items() if name not in names}
    command = [RLTRIALS, "play", "lantern"]
    done = subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, timeout=300)
    assert b"Error: There is no display" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name a game"),
        ({"game": "pokemon_red"}, "Pokemon Red or Blue, with SHA-1 ea9bcae6.*--rom PATH"),
        ({"game": "lantern", "save": "post_intr"}, "Did you mean 'post_intro'"),
        ({"game": "lantern", "save": "post_intro"}, "add --stand-in"),
        ({"game": "lantern", "speed": 0}, "--speed must be"),
        ({"policy": Path("results"), "save": "post_intro"}, "only watches"),
        ({"policy": Path("a/b/c/d")}, "not the folder of a training run"),
    ],
)
def test_play_refuses_before_it_opens_a_window(options, message):
    with pytest.raises(UserError, match=message):
        play(**options)
