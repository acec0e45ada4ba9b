"""What of a game's spec and of the outside world decides a run."""

import time
from contextlib import closing

import yaml

from rltrials_studies.gameboy.emulator import Emulator
from rltrials_studies.gameboy.factory import GameBoy
from rltrials_studies.gameboy.savefiles import blank_rom
from rltrials_studies.gameboy.spec import locate


def edited(tmp_path, change):
    spec = yaml.safe_load(locate("lantern").read_text())
    change(spec)
    (tmp_path / "game.yaml").write_text(yaml.safe_dump(spec))
    return str(tmp_path / "game.yaml")


def retrains(game, **settings):
    before, after = GameBoy(**settings), GameBoy(game=game, **settings)
    assert before.sources() != after.sources(), "a registration must see every edit"
    return before.identity() != after.identity()


def test_a_state_counts_only_for_the_runs_that_pass_through_it(tmp_path):
    game = edited(tmp_path, lambda spec: spec["states"]["post_companion"]["checks"].pop("hp"))
    assert not retrains(game, start="post_intro")
    assert retrains(game, start="post_errand")


def test_features_count_only_for_the_runs_that_see_them(tmp_path):
    game = edited(tmp_path, lambda spec: spec["symbolic"].pop())
    assert not retrains(game, observation="pixel")
    assert not retrains(game, observation="symbolic", symbols=["tiles"])
    assert retrains(game, observation="hybrid")


def test_a_cartridges_clock_ignores_the_real_time(monkeypatch, capsys):
    def seconds(emulator):
        for address, value in [(0x0000, 0x0A), (0x4000, 0x08), (0x6000, 0), (0x6000, 1)]:
            emulator.memory[address] = value  # Select the seconds, and latch them.
        return emulator.memory[0xA000]

    with closing(Emulator(blank_rom(False, 0x10, 0x03), 1, 0, draw=False)) as emulator:
        emulator.wait(100)
        state, at_first, now = emulator.save(), seconds(emulator), time.time()
        monkeypatch.setattr(time, "time", lambda: now + 30)
        emulator.load(state)
        assert seconds(emulator) == at_first
    assert capsys.readouterr().out == ""
