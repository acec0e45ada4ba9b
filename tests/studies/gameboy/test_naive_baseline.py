"""The baseline of benchmarks/ppo.py reaches into the emulator, so a change there can undo it."""

import runpy
from pathlib import Path

import pytest

from rltrials.api.component import Site
from rltrials_studies.gameboy import emulator
from rltrials_studies.gameboy.env import GameBoyEnv
from rltrials_studies.gameboy.factory import GameBoy

BENCHMARK = Path(__file__).parents[3] / "benchmarks/ppo_measure.py"


def test_the_naive_emulator_has_sound_and_is_refused_without(tmp_path, monkeypatch):
    monkeypatch.setattr(emulator, "PyBoy", emulator.PyBoy)  # The benchmark replaces it for good.
    monkeypatch.setattr(GameBoyEnv, "emulator_class", GameBoyEnv.emulator_class)
    benchmark, game = runpy.run_path(str(BENCHMARK)), GameBoy()
    silent, sounding = Site(tmp_path / "silent"), Site(tmp_path / "sounding")
    for naive, site in ((False, silent), (True, sounding)):
        site.inputs.mkdir()
        benchmark["prepare"](game, site, naive)

    with pytest.raises(RuntimeError, match="no sound"):
        benchmark["require_sound"](game, silent)
