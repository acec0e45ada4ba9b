"""The bundled game itself, on the real emulator."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rltrials_studies.gameboy.button_scripts import buttons
from rltrials_studies.gameboy.emulator import Emulator
from rltrials_studies.gameboy.env import ACTIONS
from rltrials_studies.gameboy.spec import load_spec, read_rom

SOURCE = Path(__file__).parents[3] / "games" / "lantern"
SPEC = load_spec("lantern")


def press(env, *names):
    return [env.step(ACTIONS.index(name)) for name in names]


@pytest.mark.slow
def test_the_source_builds_the_committed_rom(tmp_path):
    if not shutil.which("sdcc"):
        assert not os.environ.get("CI"), "CI must install sdcc to check the ROM"
        pytest.skip("sdcc is not installed")
    rom = tmp_path / "lantern.gb"
    subprocess.run(["make", "-sC", SOURCE, f"ROM={rom}", f"BUILD={tmp_path}"], check=True)
    assert rom.read_bytes() == read_rom("lantern", None)


def test_the_header_holds_no_logo():
    assert len(set(read_rom("lantern", None)[0x104:0x134])) == 1


@pytest.mark.parametrize(("frames", "held"), [(12, 4), (12, 8), (17, 5), (24, 8)])
def test_power_on_to_the_badge_sets_every_flag_in_turn(frames, held):
    read = SPEC.reader()
    flags, maps = [], set()
    with contextlib.closing(Emulator(read_rom("lantern", None), frames, held, False)) as emulator:
        for state in SPEC.route("post_badge"):
            for button in buttons(SPEC.states[state], lambda: read(emulator.memory)):
                emulator.press(button)
                now = read(emulator.memory)
                if now["playing"]:
                    flags += [name for name in SPEC.flags if now[name] and name not in flags]
                    maps.add(now["map"])
        assert int.from_bytes(emulator.memory[0xD747:0xD887]).bit_count() == len(flags)
    assert flags == list(SPEC.flags)
    assert maps == set(SPEC.maps)
    assert (now["badges"], now["money"]) == (1, 3800)


@pytest.mark.parametrize("start", ["post_intro", "post_companion", "post_errand", "pre_keeper"])
def test_every_press_is_settled_after_twelve_frames(make, start):
    env = make(start=start, frames_per_action=12)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(7, size=150):
        env.step(action)
        values, screen = env.values(), env.emulator.screen().copy()
        env.emulator.wait(12)
        assert env.values() == values
        assert np.array_equal(env.emulator.screen(), screen)


@pytest.mark.parametrize(("frames", "held"), [(12, 4), (12, 8), (24, 4), (24, 8)])
def test_one_press_is_one_move(make, frames, held):
    env = make(frames_per_action=frames, frames_held=held)
    env.reset(seed=0)
    path = []
    for button in ["right", "right", "down", "right", "right", "right", "left"]:
        press(env, button)
        path.append((env.values()["x"], env.values()["y"]))
    assert path == [(4, 3), (5, 3), (5, 4), (6, 4), (7, 4), (7, 4), (6, 4)]


def test_a_held_direction_keeps_walking(make):
    env = make(frames_per_action=24, frames_held=16)
    env.reset(seed=0)
    press(env, "right")
    assert env.values()["x"] == 5


def test_memory_is_laid_out_as_in_pokemon_red(make):
    env = make(start="post_companion")
    env.reset(seed=0)
    memory = env.emulator.memory
    assert memory[0xD16C:0xD16E] == memory[0xD18D:0xD18F] == [0x00, 20]
    assert memory[0xD347:0xD34A] == [0x00, 0x30, 0x00]
    assert (memory[0xD35E], memory[0xD361], memory[0xD362]) == (0, 5, 6)

    press(env, "start")
    tiles = np.array(memory[0xC3A0 : 0xC3A0 + 360]).reshape(18, 20)
    assert tiles[13, 1:6].tolist() == [0xED, *(0x80 + ord(c) - ord("A") for c in "BACK")]
    assert np.array_equal(tiles, np.array(memory[0x9800:0x9A40]).reshape(18, 32)[:, :20])


def test_the_warden_lets_nobody_cross_without_oil(make):
    env = make(start="post_companion")
    env.reset(seed=0)
    press(env, *["right", "a"] * 40)
    values = env.values()
    assert (values["map"], values["x"], values["delivered_oil"]) == (3, 5, 0)


def test_encounters_depend_on_timing_alone(make):
    env = make(start="post_companion", observation="symbolic")

    def first_encounter(seed):
        env.reset(seed=seed)
        press(env, *["right"] * 5)
        for step, button in enumerate(["down", "up"] * 30):
            if env.values()["battle"] == 1:
                return step
            press(env, button)
        raise AssertionError("the grass held no encounter")

    steps = [first_encounter(seed) for seed in (0, 0, *range(1, 7))]
    assert steps[0] == steps[1]
    assert len(set(steps)) > 2


def test_fainting_costs_once_halves_the_money_and_leads_home(make):
    env = make(start="pre_keeper")
    env.reset(seed=0)
    press(env, "a", "a")
    steps = []
    while env.values()["hp"]:
        steps += press(env, "down", "down", "a")  # There is no running from a duel.
    assert env.values()["battle"] == 0xFF
    steps += press(env, "left", "left", "a")
    values = env.values()
    assert sum(info["rewards"]["faint"] for *_, info in steps) == -1.0
    assert (values["map"], values["money"], values["beat_keeper"]) == (1, 1800, 0)
    assert values["hp"] == values["max_hp"]
